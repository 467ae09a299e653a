"""Writes the report of a sweep or an ablation, finished or still running."""

from dsrlm.utils.command import Parser, run_command, user_path


def main() -> None:
    parser = Parser("harness.report", __doc__)
    parser.add_argument("folder", type=user_path, help="the folder of a sweep, an ablation or a final training")
    arguments = parser.parse_args()

    from harness.record.storage import Record
    from harness.reporting.report import write_report

    print(f"Wrote {write_report(Record(arguments.folder))}")


if __name__ == "__main__":
    run_command(main)
