"""Measures the memory of a worker's trial, and hands it back after it. A trial that needs no torch gets none."""

import contextlib
import gc
import re
import sys
from pathlib import Path
from typing import Any

import psutil

from dsrlm.utils.machine import MIB
from harness.spec.resources import Usage

CUDA_CONTEXT = 600 * MIB  # an estimate of what a process holds on its card beside torch's allocator


def start_afresh() -> None:
    if cuda := _cuda():
        gc.collect()
        cuda.empty_cache()  # or no neighbour on the card could have what the last trial took
        cuda.reset_peak_memory_stats()
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # resets Linux's peak


def peak() -> Usage:
    if cuda := _cuda():
        return Usage(_host_peak(), cuda.max_memory_reserved() + CUDA_CONTEXT, cuda.mem_get_info()[1])
    return Usage(_host_peak())


def _cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _host_peak() -> int:
    """Without mapped files, such as libraries, which all workers share. Outside Linux it is the present size."""
    with contextlib.suppress(OSError, KeyError):
        sizes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
        return (int(sizes["VmHWM"]) - int(sizes["RssFile"])) * 1024
    return int(psutil.Process().memory_info().rss)
