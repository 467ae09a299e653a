"""Writes the complete config of a sweep's best trial."""

import argparse
from pathlib import Path

from dsrlm.errors import run_command


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m harness.export", description=__doc__)
    parser.add_argument("folder", type=Path, help="a sweep's folder")
    parser.add_argument("-o", "--output", type=Path, default=Path("best.yaml"), help="(default: %(default)s)")
    arguments = parser.parse_args()

    from dsrlm.files import write_atomically
    from harness.record import Record
    from harness.results import exported, winner

    record = Record(arguments.folder)
    best = winner(record)
    write_atomically(arguments.output, exported(record, best))
    print(f"Wrote trial {best.number} (val/accuracy {best.score:.4f}) to {arguments.output}")


if __name__ == "__main__":
    run_command(main)
