"""Checks and times trainings on a GPU, with no network, data or pretrained weights. The last line is JSON."""

import json
import sys
import tempfile
from pathlib import Path

from dsrlm.utils.command import Parser, run_command
from dsrlm.utils.errors import UserError
from dsrlm.utils.process import set_environment

PARTS = ("syncs", "checks", "sweep", "speed")


def main() -> None:
    parser = Parser("benchmarks.gpu", __doc__)
    parser.add_argument("--pretend", action="store_true", help="run what can be run on a pretend device, with no GPU")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS, help="run only these parts")
    options = parser.parse_args()
    set_environment()  # before torch is imported

    import torch

    if not (options.pretend or torch.cuda.is_available()):
        raise UserError("torch sees no GPU. Add --pretend to run what can be run on a pretend one.")

    from benchmarks.gpu.run import Run

    with tempfile.TemporaryDirectory() as folder:
        run = Run(options.pretend, Path(folder))
        for part in PARTS:
            if part in options.only:
                print(f"\n{part.capitalize()}")
                run.attempt(part, getattr(run, part))
    print(json.dumps(run.conclude()))
    sys.exit(1 if run.failed else 0)


if __name__ == "__main__":
    run_command(main)
