"""A user's table of stories and questions: its files, rows, names and splits."""
