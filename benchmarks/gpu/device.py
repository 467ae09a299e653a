"""A real GPU or the pretend one, behind one way of counting."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.pretend import pretend_cuda
from benchmarks.pretend.counts import Counts, note


class Gpu:
    def __init__(self, pretend: bool) -> None:
        self.pretend = pretend
        self.mix_ups: Counter[str] = Counter()  # of all its uses. A real one has none, as each raises an error

    @contextlib.contextmanager
    def use(self) -> Iterator[Counts]:
        """All work on the device goes inside. Of a real one, only the syncs are counted."""
        with pretend_cuda() if self.pretend else _real_syncs() as counts:
            try:
                yield counts
            finally:
                self.mix_ups += counts.mix_ups

    def precisions(self) -> list[str]:
        with self.use():
            bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return ["fp32", "bf16", "fp16"] if bf16 else ["fp32", "fp16"]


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
