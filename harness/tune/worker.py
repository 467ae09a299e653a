"""The Tune trainable. Its process is reused from job to job, with its data and pretrained weights."""

import os
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
import ray
from ray import tune

from dsrlm.training.identity import InputsChanged
from dsrlm.training.types import TrialResult, TrialSpec
from dsrlm.utils.errors import DamagedCheckpoint, UserError
from harness.record.types import Training, WorkerInfo

CACHED_DATASETS = 4
IDLE_SECONDS = 0.5
LONGEST_CAUSE = 500


@dataclass(repr=False)  # Tune formats every result for its debug log, which takes a minute for a large checkpoint
class Parcel:
    """Tune keeps every trial's last result, so the driver takes ours, and its weights, out again."""

    worker: WorkerInfo
    key: str = ""  # of the job; empty while the worker has none
    result: TrialResult | None = None


def _check_gpu() -> None:
    """Otherwise a trial that holds a real GPU would quietly train on the CPU."""
    if ray.get_gpu_ids() and Path("/dev/nvidiactl").exists():
        import torch

        if not torch.cuda.is_available():
            raise UserError("torch cannot use the trial's GPU. Install a CUDA build of torch, or ask for 0 GPUs.")


def _describe(error: Exception) -> str:
    """The traceback, and then the cause in one line."""
    cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return traceback.format_exc() + "\n" + " ".join(cause.split())[:LONGEST_CAUSE]


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        # Before torch is imported, and whatever the node's own shell exported.
        if not ray.get_gpu_ids():
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ["OMP_NUM_THREADS"] = str(config["cpus"])
        os.environ["DSRLM_STALL_SECONDS"] = str(config["stall_seconds"])
        node, gpus = ray.get_runtime_context().get_node_id(), ",".join(map(str, ray.get_gpu_ids()))
        self.info = WorkerInfo(node, gpus, os.getpid(), psutil.Process().create_time())
        self.data: dict[str, Any] = {}
        self.introduced, self.key = False, ""
        self.results: Iterator[TrialResult] = iter(())

    def assign(self, training: Training, key: str, spec: TrialSpec) -> None:
        """The spec's data come as references, which are fetched once."""
        if len(self.data) > CACHED_DATASETS:
            self.data.clear()
        fetched = {name: self._fetch(getattr(spec, name)) for name in ("dataset", "test_set")}
        self.key, self.results = key, training(replace(spec, **fetched))

    def step(self) -> dict[str, Any]:
        if not self.key:
            time.sleep(IDLE_SECONDS * self.introduced)
            self.introduced = True
            return {"parcel": Parcel(self.info)}
        try:
            _check_gpu()
            result = next(self.results)
        except FloatingPointError as error:
            result = TrialResult("diverged", note=str(error))
        except DamagedCheckpoint:
            result = TrialResult("damaged checkpoint")
        except InputsChanged as error:
            result = TrialResult("inputs changed", note=error.change)
        except Exception as error:
            result = TrialResult("raised", note=_describe(error))
        return {"parcel": Parcel(self.info, self.key, result)}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.key = ""
        self.results = iter(())
        return True

    def _fetch(self, reference: Any) -> Any:
        if reference is not None and reference.hex() not in self.data:
            self.data[reference.hex()] = ray.get(reference)
        return reference and self.data[reference.hex()]
