"""Writes the complete config of a sweep's best trial."""

from pathlib import Path

from dsrlm.utils.command import Parser, run_command, user_path


def main() -> None:
    parser = Parser("harness.export", __doc__)
    parser.add_argument("folder", type=user_path, help="a sweep's folder")
    parser.add_argument("-o", "--output", type=user_path, default=Path("best.yaml"), help="(default: %(default)s)")
    arguments = parser.parse_args()

    from dsrlm.utils.files import write_atomically
    from harness.driver.results import exported, missing_files, winner
    from harness.record.storage import Record

    record = Record(arguments.folder)
    best = winner(record)
    write_atomically(arguments.output, exported(record, best))
    print(f"Wrote trial {best.number} (val/accuracy {best.score:.4f}) to {arguments.output}")
    for path in missing_files(record, best):
        print(f"It names {path}, which is not there. If the project has moved, run the sweep again to update it.")
    if not record.metadata.concluded:
        print("The sweep is unfinished, so this is only its leader so far. Export again when it has ended.")


if __name__ == "__main__":
    run_command(main)
