"""The Tune trainable. Its process is reused from trial to trial, with its data and pretrained weights."""

import faulthandler
import functools
import os
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import psutil
import ray
from ray import tune

from dsrlm.training.identity import InputsChanged
from dsrlm.training.types import TrialResult
from dsrlm.utils.errors import DamagedCheckpoint, UserError
from dsrlm.utils.process import collect_garbage_seldom
from harness.record.types import WorkerInfo
from harness.tune import usage
from harness.tune.store import Store

LONGEST_CAUSE = 500
POLL_SECONDS = 1.0  # between two questions whether to stop, and between two notes of its steps
_fetch = functools.lru_cache(maxsize=8)(ray.get)


class Worker(tune.Trainable):
    """A trial's first step only says where it runs. Each later one goes up to a validation or a checkpoint."""

    def setup(self, config: dict[str, Any], store: Store, cpus: int, step_seconds: int) -> None:
        # Before torch is imported, and whatever the node's own shell exported.
        if not ray.get_gpu_ids():
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ["OMP_NUM_THREADS"] = str(cpus)
        collect_garbage_seldom()
        node, gpus = ray.get_runtime_context().get_node_id(), ",".join(map(str, ray.get_gpu_ids()))
        self.info = WorkerInfo(node, gpus, os.getpid(), psutil.Process().create_time())
        self.store, self.step_seconds = store, step_seconds
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.results = self._run_training()
        return True

    def step(self) -> dict[str, Any]:
        if self.iteration == 0:
            return {"worker": self.info}
        self._next_poll = 0.0  # the scheduler may just have asked for a pause
        self._next_note = 0.0
        result = self._next_result()
        self.store.put(self.trial_id, result)
        if result.status == "raised":
            # Tune does not reuse a worker that raises, and a CUDA fault lasts until its process exits.
            raise RuntimeError("the training raised")
        if not result.report:
            return {"worker": self.info, "metrics": {}}
        return {"worker": self.info, "metrics": result.report.metrics, "usage": usage.peak()}

    def _run_training(self) -> Iterator[TrialResult]:
        usage.start_afresh()
        training, spec = self.store.pop(self.trial_id)
        spec = replace(spec, dataset=_fetch(spec.dataset), test_set=spec.test_set and _fetch(spec.test_set))
        spec = replace(spec, disk=replace(spec.disk, call=self.store.call_in_driver), must_stop=self._must_stop)
        if self.info.gpus:  # so that a trial that cannot use its GPU raises, and does not take the CPU
            spec = replace(spec, settings=spec.settings | {"train.device": "cuda"})
        yield from _fetch(training)(spec, self._on_step)

    def _must_stop(self) -> bool:
        if time.monotonic() < self._next_poll:
            return False
        self._next_poll = time.monotonic() + POLL_SECONDS
        return self.store.is_asked_to_stop(self.trial_id)

    def _next_result(self) -> TrialResult:
        try:
            return next(self.results)
        except FloatingPointError as error:
            return TrialResult("diverged", note=str(error))
        except DamagedCheckpoint:
            return TrialResult("damaged checkpoint")
        except InputsChanged as error:
            return TrialResult("inputs changed", note=error.change)
        except Exception as error:
            cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            return TrialResult("raised", note=traceback.format_exc() + "\n" + " ".join(cause.split())[:LONGEST_CAUSE])
        finally:
            faulthandler.cancel_dump_traceback_later()

    def _on_step(self, done: int, next_validation: int) -> None:
        self._time_step(done, next_validation)
        if done == next_validation or time.monotonic() >= self._next_note:
            self._next_note = time.monotonic() + POLL_SECONDS
            self.store.note_steps(self.trial_id, done)

    def _time_step(self, done: int, next_validation: int) -> None:
        """Ends the process if the next step never ends, as when it spins on a GPU that hangs."""
        faulthandler.cancel_dump_traceback_later()
        if done < next_validation:  # a validation takes as long as its rows need
            faulthandler.dump_traceback_later(self.step_seconds, exit=True, file=sys.__stderr__ or sys.stderr)
