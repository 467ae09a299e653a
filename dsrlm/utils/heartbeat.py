"""A file in which a command keeps saying how far it is, so that others can tell without a lock whether it lives."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import psutil
from pydantic import BaseModel

from dsrlm.utils.background import repeating
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import write_atomically
from dsrlm.utils.redaction import redact

FILE = ".status.json"  # hidden, as it still says "running" after a kill
BEAT_SECONDS, LONGEST_BEAT_SECONDS = 2.0, 10.0
SILENT_SECONDS = 30.0
State = Literal["running", "finished", "interrupted", "failed", "killed", "silent"]


class Beat(BaseModel):
    state: State
    error: str
    at: float
    host: str
    pid: int
    pid_space: str
    content: dict[str, Any]


@contextlib.contextmanager
def beating(folder: Path, describe: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """For the holder of the folder's lock. The last beat says how the work ended."""
    process: dict[str, Any] = {"host": socket.gethostname(), "pid": os.getpid(), "pid_space": _pid_space()}

    def beat(state: State = "running", error: str = "") -> None:
        content = describe()
        text = Beat(state=state, error=redact(error), at=time.time(), content=content, **process).model_dump_json()
        with contextlib.suppress(UserError, OSError):  # the work does not depend on it, and the next beat tries again
            write_atomically(folder / FILE, text)

    try:
        beat()
        with repeating(beat, BEAT_SECONDS, LONGEST_BEAT_SECONDS):
            yield
    except KeyboardInterrupt:
        beat("interrupted")
        raise
    except BaseException as error:
        beat("failed", str(error) or type(error).__name__)
        raise
    beat("finished")


def last_beat(folder: Path) -> Beat | None:
    """Its state is `running` only if all signs agree. None if the file is missing or damaged."""
    beat = _read(folder)
    if not beat or beat.state != "running":
        return beat
    if beat.pid_space == _pid_space() and not _is_alive(beat.pid):
        latest = _read(folder)  # it may have ended well since that beat
        return latest if latest != beat else beat.model_copy(update={"state": "killed"})
    # A beat from the future shows that the clocks differ, and so proves nothing.
    if abs(time.time() - beat.at) > SILENT_SECONDS:
        return beat.model_copy(update={"state": "silent"})
    return beat


def _read(folder: Path) -> Beat | None:
    try:
        return Beat.model_validate_json((folder / FILE).read_bytes())
    except (OSError, ValueError):
        return None


def _pid_space() -> str:
    """Equal for processes that see the same pids. A container may have its host's name, but has pids of its own."""
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:  # it is gone, or it is another user's and hidden
        return psutil.pid_exists(pid)
