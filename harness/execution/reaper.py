"""A small process that outlives the driver, however that ends, to end the Ray that it started and delete its files.

Ray's workers watch for their parent to become process 1, which never happens under a parent that adopts orphans,
such as systemd, SLURM or a container's shim.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator

import psutil

MARK = "DSRLM_RAY_FOLDER"  # in the environment of each of that Ray's processes, and of no other


@contextlib.contextmanager
def reaping(folder: str) -> Iterator[None]:
    """Covers the processes that are started inside it."""
    command = [sys.executable, "-P", __file__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        os.environ[MARK] = folder
        try:
            yield
        finally:
            del os.environ[MARK]


def _marked(folder: str) -> list[psutil.Process]:
    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(MARK) == folder]


def main(folder: str) -> None:
    sys.stdin.read()  # until the driver closes the pipe, or dies
    for _ in range(3):  # one of them may be starting another
        for process in _marked(folder):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
