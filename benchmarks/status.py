"""Follows a running study to its end: how long `harness.status` takes, and how far off its time left was."""

import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from dsrlm.utils.command import Parser, run_command, user_path
from dsrlm.utils.errors import UserError


def main() -> None:
    parser = Parser("benchmarks.status", __doc__)
    parser.add_argument("folder", type=user_path, help="the folder of a study that is running")
    parser.add_argument("--every", type=float, default=10, metavar="SECONDS", help="(default: %(default)s)")
    arguments = parser.parse_args()

    samples: list[dict[str, Any]] = []
    walls = []
    while not samples or (samples[-1]["state"] == "running" and samples[-1]["stage"] not in ("testing", "ending")):
        time.sleep(arguments.every if samples else 0)
        started = time.monotonic()
        samples.append(_status(arguments.folder))
        walls.append(time.monotonic() - started)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) / len(walls)
    print(f"{len(walls)} calls: median {statistics.median(walls):.2f} s, most {max(walls):.2f} s, CPU {cpu:.2f} s")

    *running, last = samples
    errors = []
    for status in running:
        true = last["updated"] - status["updated"]
        print(f"{status['done']:>5} done, {true:6.0f} s were left: {status['estimate']} {status['seconds_left']}")
        if status["estimate"] == "about" and true > 3 * arguments.every:  # the end is known only to a sample
            errors.append(abs(status["seconds_left"] / true - 1))
    if errors:
        print(f"{len(errors)} estimates: median error {statistics.median(errors):.0%}, largest {max(errors):.0%}")


def _status(folder: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "harness.status", str(folder), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError(done.stderr.removeprefix("error: ").strip())
    return dict(json.loads(done.stdout))


if __name__ == "__main__":
    run_command(main)
