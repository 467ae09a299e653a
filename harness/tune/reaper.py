"""A small process that outlives the driver, however that ends, to end the Ray that it started and delete its files.

Ray's workers watch for their parent to become process 1, which never happens under a parent that adopts orphans,
such as systemd, SLURM or a container's shim.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator

import psutil

MARK = "DSRLM_RAY_FOLDER"  # in the environment of that Ray's processes, and of no other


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


def _belongs(process: psutil.Process, folder: str) -> bool:
    if process.environ().get(MARK) == folder:
        return True
    # Ray's agents overwrite their environment with their title, but they log to the folder.
    is_rays = " ".join(process.cmdline()).startswith("ray::")
    return is_rays and any(file.path.startswith(os.path.realpath(folder) + os.sep) for file in process.open_files())


def main(folder: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # SLURM sends it to every process of a job
    sys.stdin.read()  # until the driver closes the pipe, or dies
    for _ in range(3):  # one of them may be starting another
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if _belongs(process, folder):
                    process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
