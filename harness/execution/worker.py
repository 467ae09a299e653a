"""The Tune trainable. Its process is reused from job to job, with its data and pretrained weights."""

import os
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
from ray import tune

from dsrlm.errors import UserError
from harness.execution.training import Assignment, Outcome, Training

CACHED_DATASETS = 4


@dataclass(repr=False)  # Tune formats every result for its debug log, which takes a minute for a large checkpoint
class Parcel:
    """Tune keeps every trial's last result, so the driver takes the outcome, and its weights, out again."""

    outcome: Outcome | None


def _check_gpu() -> None:
    """Otherwise a trial that holds a real GPU would quietly train on the CPU."""
    if ray.get_gpu_ids() and Path("/dev/nvidiactl").exists():
        import torch

        if not torch.cuda.is_available():
            raise UserError("torch cannot use the trial's GPU. Install a CUDA build of torch, or ask for 0 GPUs.")


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        # Before torch is imported, and whatever the node's own shell exported.
        if not ray.get_gpu_ids():
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ["OMP_NUM_THREADS"] = str(config["cpus"])
        self.outcomes: Iterator[Outcome] = iter(())
        self.data: dict[str, Any] = {}

    def assign(self, training: Training, assignment: Assignment) -> None:
        """The assignment's data come as references, which are fetched once."""
        if len(self.data) > CACHED_DATASETS:
            self.data.clear()
        fetched = {name: self._fetch(getattr(assignment, name)) for name in ("dataset", "test_set")}
        self.outcomes = training(replace(assignment, **fetched))

    def step(self) -> dict[str, Any]:
        try:
            _check_gpu()
            outcome = next(self.outcomes, None)
        except FloatingPointError as error:
            outcome = Outcome("diverged", note=str(error))
        except Exception:
            outcome = Outcome("failed", note=traceback.format_exc())
        return {"parcel": Parcel(outcome)}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.outcomes = iter(())
        return True

    def _fetch(self, reference: Any) -> Any:
        if reference is not None and reference.hex() not in self.data:
            self.data[reference.hex()] = ray.get(reference)
        return reference and self.data[reference.hex()]
