"""A real GPU or the pretend one, behind one way of counting."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.pretend import pretend_cuda
from benchmarks.pretend.counts import Counts, note


def counted(pretend: bool) -> contextlib.AbstractContextManager[Counts]:
    """A real GPU gives only its syncs: there a mix-up raises an error."""
    return pretend_cuda() if pretend else _real_syncs()


@contextlib.contextmanager
def _real_syncs() -> Iterator[Counts]:
    counts, show = Counts(), warnings.showwarning

    def count(message: Warning | str, *details: Any) -> None:
        if "synchronizing CUDA operation" in str(message):
            note(counts.syncs, "sync")
        else:
            show(message, *details)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", ".*synchronizing CUDA operation")
        vars(warnings)["showwarning"] = count
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield counts
        finally:
            torch.cuda.set_sync_debug_mode("default")
