"""What happened on the pretend device, by the line that caused it."""

import functools
import inspect
import sysconfig
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import torch

NOT_CAUSES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]), "<")


@dataclass
class Counts:
    """Each key reads as in "dsrlm/models/base.py:12 item"."""

    syncs: Counter[str] = field(default_factory=Counter)  # the host waited for all the work before it
    mix_ups: Counter[str] = field(default_factory=Counter)  # CUDA would have raised an error
    async_copies: Counter[str] = field(default_factory=Counter)
    kernels: Counter[str] = field(default_factory=Counter)  # torch's operations: CUDA may launch several for one

    def clear(self) -> None:
        """Mix-ups stay, as none may be lost."""
        for counter in (self.syncs, self.async_copies, self.kernels):
            counter.clear()


def note(counter: Counter[str], what: str) -> None:
    """Blames the innermost line outside the libraries and the benchmarks."""
    frame = inspect.currentframe()
    while frame and not _shown_path(frame.f_code.co_filename):
        frame = frame.f_back
    line = f"{_shown_path(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else "a library"
    counter[f"{line} {what} in {node}" if (node := backward_node()) else f"{line} {what}"] += 1


def backward_node() -> str:
    """The name of the gradient that is being computed, if any."""
    node = torch._C._current_autograd_node()
    return node.name() if node else ""


@functools.cache
def _shown_path(file: str) -> str:
    path = Path(file)
    if file.startswith(NOT_CAUSES) or {"site-packages", "dist-packages"} & set(path.parts):
        return ""
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else file
