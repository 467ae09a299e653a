"""Writes the report of a sweep or an ablation, finished or still running."""

import harness
from dsrlm.utils.command import Parser, run_command, user_path


def main() -> None:
    parser = Parser("harness.report", __doc__)
    parser.add_argument("folder", type=user_path, help="the folder of a sweep, an ablation or a final training")
    arguments = parser.parse_args()
    print(f"Wrote {harness.load_study(arguments.folder).write_report()}")


if __name__ == "__main__":
    run_command(main)
