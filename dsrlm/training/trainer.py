"""One training, advanced from one validation to the next."""

import time
from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor

from dsrlm.config.effects import is_trained, unused_settings
from dsrlm.config.sections import Config
from dsrlm.models.base import Model
from dsrlm.models.encoders import Encoder
from dsrlm.tasks.base import Dataset
from dsrlm.training.batches import Batches, seed_everything
from dsrlm.training.checkpoint import Checkpoint
from dsrlm.training.evaluation import measure
from dsrlm.training.hardware import prepare, resolve
from dsrlm.training.objective import Objective
from dsrlm.training.optimisers import Optimisers
from dsrlm.training.progress import OnStep, Report, Stretch, validation_steps
from dsrlm.training.types import RulesInWords
from dsrlm.utils.errors import DamagedCheckpoint

LOGGED_RULES = 150


def build_model(config: Config, dataset: Dataset) -> Model:
    """On the CPU, and not yet initialised."""
    prepare(config)
    seed_everything(config.train.seed)
    part, unused = config.registry.chosen("model", config), unused_settings(config)
    model: Model = part.load()(config, dataset)
    if not hasattr(model, "config"):
        raise part.mistake("must call super().__init__(config, dataset)")
    encoder, head, rules = model.parameter_groups()
    if part.trains and head and "optim.head_lr" in unused:
        reason = unused["optim.head_lr"]
        raise part.mistake(f"has weights to learn, but optim.head_lr has no effect where {reason}. List it under uses.")
    if not is_trained(config):
        model.requires_grad_(False)  # no step could change anything
    elif not (encoder or head or rules):
        raise part.mistake("has nothing to learn. Register it with trains=False.")
    elif "optim.lm_lr" not in unused and not encoder:
        raise part.mistake("has the settings of a dsrlm.Encoder, but no such module that learns")
    return model


class Trainer:
    """Every random draw is seeded from the seed and the step, so a restored training repeats an undisturbed one."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config = config = resolve(config)
        self.dataset = dataset
        self.model = build_model(config, dataset)
        self.model.initialise()
        self.model.to(config.train.device)
        self.learnt = {name: p for name, p in self.model.named_parameters() if p.requires_grad}

        self.batches = Batches(config, dataset.train)
        self.stops = validation_steps(config.train, len(dataset.train)) if self.learnt else [0]
        self.steps = self.stops[-1]
        self.objective = Objective(config)
        self.optimisers = Optimisers(self.model, self.steps)
        self.reports: list[Report] = []
        self.stretch = Stretch()
        self.best_weights: dict[str, Tensor] = {}
        self.best_rules: RulesInWords = ()

    @property
    def step(self) -> int:
        return (self.reports[-1].step if self.reports else 0) + self.stretch.steps

    @property
    def finished(self) -> bool:
        return len(self.reports) == len(self.stops)

    @property
    def best(self) -> Report:
        """Among equal scores the latest, whose weights have settled further."""
        return max(reversed(self.reports), key=lambda report: report.score)

    def train(self, on_step: OnStep, must_stop: Callable[[], bool] = bool) -> bool:
        """Takes the steps up to the next validation. False if it was stopped before the last."""
        started, first, stop = time.process_time(), self.step, self.stops[len(self.reports)]
        self.objective.count_from(self.stretch.loss_sums)
        on_step(step := first, stop)
        while step < stop and not must_stop():
            self.train_step(step)
            on_step(step := step + 1, stop)
        seconds = self.stretch.cpu_seconds + time.process_time() - started
        self.stretch = Stretch(self.stretch.steps + step - first, seconds, self.objective.sums())
        return step == stop

    def advance(self, on_step: OnStep = lambda done, next_validation: None) -> Report:
        """Trains up to the next validation. A loss or weight that is not finite raises FloatingPointError."""
        self.train(on_step)
        started, step = time.process_time(), self.step
        metrics = {f"loss/{name}": total / self.stretch.steps for name, total in self.stretch.loss_sums.items()}
        self.model.step_number = self.model.steps = 0  # as in a loaded model, which must answer alike
        if not all(parameter.isfinite().all() for parameter in self.learnt.values()):
            raise FloatingPointError(f"a weight is not finite after step {step}")
        metrics.update(measure(self.model, "val", self.dataset.val))
        seconds = time.process_time() - started + (self.reports[-1].cpu_seconds if self.reports else 0)
        seconds += self.stretch.cpu_seconds
        report = Report(step, step / self.steps if self.steps else 1.0, seconds, metrics)
        self.stretch = Stretch()
        self.reports.append(report)
        self.objective.check_gradients(self.reports)
        if self.best is report:
            self.best_rules = self.model.learnt_rules()[:LOGGED_RULES]
            self.best_weights = {}  # first, or there would be two copies
            self.best_weights = {name: tensor.detach().to("cpu", copy=True) for name, tensor in self._state().items()}
        return report

    def train_step(self, step: int) -> dict[str, Tensor]:
        """The loss terms stay on the device, so that the host can go on to the next batch while it works."""
        batch = self.batches.of(step)
        if not self.model.training:
            self.model.train()
        self.model.step_number, self.model.steps = step, self.steps
        with self.optimisers.turn(step) as networks_rest:
            terms = self.model.losses(batch)
        self.optimisers.step(self.objective.total(terms, step, networks_rest), step)
        return {name: term.detach() for name, term in terms.items()}

    def checkpoint(self) -> Checkpoint:
        parts: dict[str, Mapping[str, Tensor]] = {"now": self._state(), "adam": self.optimisers.state()}
        if self.best.step != self.step:
            parts["best"] = self.best_weights
        return Checkpoint(parts, list(self.reports), self.stretch, self.best_rules)

    def restore(self, checkpoint: Checkpoint) -> None:
        """The caller has checked that it has this training's identity. Other code may still have changed its shape."""
        now = checkpoint.parts["now"]
        shapes = {name: tensor.shape for name, tensor in self._state().items()}
        fits = self.learnt.keys() <= now.keys() and all(shapes.get(name) == now[name].shape for name in now)
        steps = [report.step for report in checkpoint.reports]
        if not fits or steps != self.stops[: len(steps)]:
            raise DamagedCheckpoint
        self.reports, self.stretch = list(checkpoint.reports), checkpoint.stretch
        self.best_rules = checkpoint.best_rules
        self.best_weights = dict(checkpoint.parts.get("best", now))
        self.load_weights(now.items())
        self.optimisers.restore(dict(checkpoint.parts["adam"]))

    @torch.no_grad()
    def load_weights(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        state = self._state()
        for name, tensor in weights:
            state[name].copy_(tensor)

    def _state(self) -> dict[str, Tensor]:
        """All that training may change, such as a BatchNorm's running mean or a moving average of weights."""
        encoders = [module for module in self.model.modules() if isinstance(module, Encoder)]
        constants = {tensor for encoder in encoders for tensor in encoder.constants()}
        named = [*self.model.named_parameters(), *self.model.named_buffers()]
        return {name: tensor for name, tensor in named if tensor.requires_grad or tensor not in constants}
