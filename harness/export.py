"""Writes the complete config of a sweep's best trial."""

from pathlib import Path

import harness
from dsrlm.utils.command import Parser, run_command, user_path


def main() -> None:
    parser = Parser("harness.export", __doc__)
    parser.add_argument("folder", type=user_path, help="a sweep's folder")
    parser.add_argument("-o", "--output", type=user_path, default=Path("best.yaml"), help="(default: %(default)s)")
    arguments = parser.parse_args()

    study = harness.load_study(arguments.folder)
    best = study.best_trial
    print(f"Wrote trial {best.number} (val/accuracy {best.score:.4f}) to {study.export(arguments.output)}")
    for path in study.missing_files():
        print(f"It names {path}, which is not there. If the project has moved, run the sweep again to update it.")
    if not study.finished:
        print("The sweep is unfinished, so this is only its leader so far. Export again when it has ended.")


if __name__ == "__main__":
    run_command(main)
