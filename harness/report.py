"""Writes the report of a sweep or an ablation, finished or still running."""

import argparse
from pathlib import Path

from dsrlm.errors import run_command


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m harness.report", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of a sweep, an ablation or a final training")
    arguments = parser.parse_args()

    from harness.analysis.report import write_report
    from harness.record import Record

    print(f"Wrote {write_report(Record(arguments.folder))}")


if __name__ == "__main__":
    run_command(main)
