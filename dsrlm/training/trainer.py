"""One training, advanced from one validation to the next."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor

from dsrlm.config.sections import Config
from dsrlm.models.base import Model
from dsrlm.models.baselines import build_baseline
from dsrlm.models.dsr.initialisation import initialise
from dsrlm.models.dsr.model import DsrLm
from dsrlm.tasks import get_task
from dsrlm.tasks.base import Dataset
from dsrlm.training.checkpoint import Checkpoint
from dsrlm.training.evaluation import accuracies, predict_all
from dsrlm.training.hardware import prepare, resolve
from dsrlm.training.optimisers import Optimisers
from dsrlm.training.progress import Report, validation_steps
from dsrlm.utils.errors import DamagedCheckpoint


class Trainer:
    """Every random draw is seeded from the seed and the step, so a restored training repeats an undisturbed one."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config = config = resolve(config)
        self.dataset, self.task = dataset, get_task(config.data.task)
        prepare(config)
        torch.manual_seed(config.train.seed)
        self.model: Model = (
            DsrLm(config, dataset.program) if config.model.kind == "dsr" else build_baseline(config, dataset)
        )
        self.first_rules: Tensor | None = None
        if isinstance(self.model, DsrLm):
            initialise(self.model.rules, config)
            self.first_rules = self.model.rules.values.detach().clone()
        self.model.to(config.train.device)
        self.learnt = {name: p for name, p in self.model.named_parameters() if p.requires_grad}

        self.steps_an_epoch = math.ceil(len(dataset.train) / config.train.batch_size)
        self.stops = validation_steps(config.train, len(dataset.train)) if self.learnt else [0]
        self.steps = self.stops[-1]
        self.optimisers = Optimisers(self.model, config.optim, self.steps)
        self.reports: list[Report] = []
        self.best_weights: dict[str, Tensor] = {}
        self._epoch, self._order = -1, list(dataset.train)

    @property
    def step(self) -> int:
        return self.reports[-1].step if self.reports else 0

    @property
    def finished(self) -> bool:
        return len(self.reports) == len(self.stops)

    @property
    def best(self) -> Report:
        """Among equal scores the latest, whose weights have settled further."""
        return max(reversed(self.reports), key=lambda report: report.score)

    def advance(self, on_step: Callable[[int], object] = lambda step: None) -> Report:
        """Trains up to the next validation. A loss or weight that is not finite raises FloatingPointError."""
        started = time.process_time()
        steps = range(self.step, self.stops[len(self.reports)])
        metrics: dict[str, float] = defaultdict(float)
        for step in steps:
            for name, value in self.train_step(step).items():
                metrics[f"loss/{name}"] += value / len(steps)
            on_step(step + 1)
        if not all(parameter.isfinite().all() for parameter in self.learnt.values()):
            raise FloatingPointError(f"a weight is not finite after step {steps.stop}")
        metrics.update(accuracies("val", self.dataset.val, predict_all(self.model, self.dataset.val)))
        seconds = time.process_time() - started + (self.reports[-1].cpu_seconds if self.reports else 0)
        report = Report(steps.stop, steps.stop / self.steps if self.steps else 1.0, seconds, dict(metrics))
        self.reports.append(report)
        if self.best is report:
            self.best_weights = {
                name: parameter.detach().to("cpu", copy=True) for name, parameter in self.learnt.items()
            }
        return report

    def train_step(self, step: int) -> dict[str, float]:
        rng = random.Random(f"{self.config.train.seed}/step/{step}")
        torch.manual_seed(rng.getrandbits(32))
        epoch, place = divmod(step, self.steps_an_epoch)
        size = self.config.train.batch_size
        if epoch != self._epoch:
            rows, shuffler = self.dataset.train, random.Random(f"{self.config.train.seed}/epoch/{epoch}")
            self._epoch, self._order = epoch, shuffler.sample(rows, len(rows))
        batch = self._order[place * size : (place + 1) * size]
        if self.config.model.backbone != "none" and self.config.model.kind != "gat":
            batch = list(self.task.augment(batch, self.config.augment, rng))

        if not self.model.training:
            self.model.train()
        terms = self.model.losses(batch)
        loss = torch.stack([weight * value.double() for weight, value in terms.values()]).sum()
        if not loss.isfinite():
            raise FloatingPointError(f"the loss is {loss.item()} at step {step + 1}")
        self.optimisers.step(loss, step)
        return {"total": loss.item(), **{name: value.item() for name, (_, value) in terms.items()}}

    def checkpoint(self) -> Checkpoint:
        parts: dict[str, Mapping[str, Tensor]] = {"now": self.learnt, "adam": self.optimisers.state()}
        if self.best is not self.reports[-1]:
            parts["best"] = self.best_weights
        return Checkpoint(parts, self.reports)

    def restore(self, checkpoint: Checkpoint) -> None:
        """The caller has checked that it has this training's identity. Other code may still have changed its shape."""
        now = checkpoint.parts["now"]
        shapes = [{name: tensor.shape for name, tensor in weights.items()} for weights in (now, self.learnt)]
        steps = [report.step for report in checkpoint.reports]
        if shapes[0] != shapes[1] or steps != self.stops[: len(steps)]:
            raise DamagedCheckpoint
        self.reports = list(checkpoint.reports)
        self.best_weights = dict(checkpoint.parts.get("best", now))
        self.load_weights(now.items())
        self.optimisers.restore(dict(checkpoint.parts["adam"]))

    @torch.no_grad()
    def load_weights(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        for name, tensor in weights:
            self.learnt[name].copy_(tensor)
