"""Given names for renaming people. Every fourth one is kept for validation."""

_NAMES = {
    "male": """
    Aaron Abel Abraham Adam Adolfo Adrian Albert Alberto Alden Alejandro Alexander Alfonso Alonzo Alton Alvin Amos
    Andre Andrew Angelo Antonio Archie Armando Arnold Arthur Arturo August Barney Barry Ben Benito Benjamin Bennie
    Bernard Bert Bill Billy Blake Bob Boris Boyd Brad Bradley Brandon Brent Brett Brian Bruce Bruno Bryan Burton
    Byron Caleb Calvin Carl Carlton Cecil Cedric Cesar Charles Chester Clark Claude Clayton Clifford Clinton Clyde
    Cody Colin Conrad Cornelius Curtis Cyrus Dale Dallas Damon Daniel Danny Darren Darryl Dave Dean Delbert Dennis
    Derek Dewey Diego Dominic Don Douglas Duane Dustin Earl Eddie Edgar Edmund Eduardo Edward Edwin Efrain Eli
    Elmer Elton Emil Emmett Enrique Eric Ernest Ernesto Ervin Ethan Eugene Evan Everett Felipe Felix Fernando
    Fletcher Floyd Forrest Francisco Frank Franklin Fred Frederick Gabriel Garland Gary Gavin Geoffrey George Gerald
    Gilbert Glenn Gordon Graham Grant Gregory Grover Gustavo Harold Harry Harvey Hector Henry Herbert Herman Homer
    Horace Howard Hubert Hugh Ian Ignacio Irving Isaac Ivan Jack Jacob Jared Javier Jay Jerome Jerry Jesse Jim
    Jimmy Joel Johnny Jonathan Jorge Joseph Joshua Juan Julian Julio Justin Karl Keith Kenneth Kent Kurt Lamar Lance
    Larry Lawrence Leland Leo Leon Leonard Leroy Lester Lloyd Lorenzo Louis Lowell Lucas Luis Luther Malcolm Manuel
    Marcus Mario Marshall Martin Marvin Maurice Max Melvin Miguel Mike Milton Mitchell Morris Nathan Neil Nelson
    Nicholas Noah Norman Oliver Omar Orville Oscar Otis Owen Pablo Patrick Pedro Percy Perry Peter Philip Preston
    Quentin Rafael Ralph Ramon Randall Raul Raymond Reginald Ricardo Richard Rick Roberto Rodney Roger Roland Ronald
    Roscoe Ross Roy Ruben Rufus Ryan Salvador Samuel Sean Sergio Seth Sherman Simon Spencer Stephen Steve Steven
    Stuart Sylvester Ted Terrence Theodore Timothy Todd Tom Tony Travis Trevor Troy Tyler Tyrone Ulysses Victor
    Virgil Wade Wallace Walter Warren Wendell Wesley Wilbur Willard Wilson Winston Woodrow Xavier Zachary
    """,
    "female": """
    Abigail Ada Adela Adriana Agnes Alberta Alejandra Alice Alicia Allison Alta Amanda Amber Amelia Amy Ana Andrea
    Angelica Anita Ann Antoinette Arlene Audrey Barbara Beatrice Becky Belinda Bernadette Bernice Bertha Bessie
    Beth Betty Beulah Blanca Blanche Bonnie Brenda Bridget Brittany Camille Candace Carla Carmen Carol Caroline
    Carrie Catherine Celia Charlene Charlotte Cheryl Christina Christine Cindy Claire Clara Claudia Colleen
    Constance Consuelo Cora Cristina Crystal Cynthia Daisy Danielle Darlene Dawn Debra Delia Della Denise Diana
    Diane Dolores Dora Doris Edith Edna Eileen Elaine Eleanor Elena Ella Ellen Eloise Elsie Elvira Emily Emma Erica
    Erin Ernestine Esperanza Estelle Esther Ethel Eula Eva Evelyn Fannie Faye Felicia Flora Florence Frances
    Francisca Gail Geneva Genevieve Georgia Geraldine Gertrude Gina Gladys Glenda Gloria Grace Graciela Gwendolyn
    Hannah Harriet Hattie Hazel Heather Heidi Helen Henrietta Hilda Holly Ida Imelda Inez Irene Iris Irma Isabel
    Jacqueline Jane Janet Janice Jasmine Jeanette Jenny Jessica Jill Joan Joanne Josefina Josephine Joy Joyce
    Juanita Judith Judy Julia Julie June Katherine Kathleen Kathy Katie Kimberly Kristin Latoya Laura Lauren Leah
    Lena Leona Leticia Lillian Linda Lois Lola Loretta Lori Lorraine Louise Lucy Luz Lydia Mabel Madeline Maggie
    Marcia Margaret Margarita Maria Marie Marilyn Marjorie Marlene Martha Mary Maureen Maxine Megan Melanie
    Melinda Melissa Mildred Minnie Miriam Monica Muriel Myrtle Nadine Nancy Naomi Natalie Natasha Nellie Nicole Nina
    Nora Norma Ofelia Olga Olivia Opal Pamela Patricia Pauline Pearl Peggy Penny Phyllis Priscilla Rachel Ramona
    Rebecca Regina Renee Rhonda Rita Roberta Rosa Rose Rosemary Ruby Ruth Sally Samantha Sara Sarah Sharon Shirley
    Sonia Sophia Stella Stephanie Sue Susan Suzanne Sylvia Tamara Tammy Tanya Thelma Tiffany Tina Ursula Velma Vera
    Veronica Victoria Viola Violet Virginia Vivian Wanda Wendy Wilma Winifred Yolanda Yvonne Zelma Zoe
    """,
}

Names = dict[str, list[str]]  # by gender
VALIDATION_NAMES: Names = {gender: text.split()[::4] for gender, text in _NAMES.items()}
TRAINING_NAMES: Names = {
    gender: [name for name in text.split() if name not in VALIDATION_NAMES[gender]] for gender, text in _NAMES.items()
}
