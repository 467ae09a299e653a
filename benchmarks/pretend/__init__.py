"""A pretend CUDA device, to find without a GPU what would crash on one or make the host wait for it.

    with pretend_cuda() as counts:
        trainer.train_step(0)  # of a trainer that was built under it, with train.device: cuda
    print(counts.syncs, counts.mix_ups)

Its tensors are CPU tensors whose memory carries a label. So it has none of CUDA's speed, memory limit, rounding,
order of summing or choice of kernels. It has no streams, events, generators or memory statistics, its autocast also
acts on the host, and only the thread that entered it sees it.
"""

import contextlib
from collections.abc import Iterator

from benchmarks.pretend.calls import Calls
from benchmarks.pretend.counts import Counts
from benchmarks.pretend.operations import Operations
from benchmarks.pretend.runtime import runtime


@contextlib.contextmanager
def pretend_cuda(bf16: bool = True) -> Iterator[Counts]:
    """One card, with or without bf16. Tensors stay on it from one use to the next."""
    counts = Counts()
    operations = Operations(counts)
    calls = Calls(counts, operations)
    with runtime(calls, operations, bf16), calls, operations:
        yield counts
