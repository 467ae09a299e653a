"""Reads a table of stories, and writes a program, a config and a sweep for it."""

import dsrlm
from dsrlm.utils.command import Parser, run_command, user_path


def main() -> None:
    parser = Parser("dsrlm.init", __doc__)
    parser.add_argument("data", type=user_path, help="a CSV or JSON Lines file, or a folder of them")
    parser.add_argument("--out", type=user_path, required=True, metavar="DIR", help="the folder for the three files")
    parser.add_columns_option()
    arguments = parser.parse_args()
    print(dsrlm.init_project(arguments.data, arguments.out, columns=arguments.columns), end="")


if __name__ == "__main__":
    run_command(main)
