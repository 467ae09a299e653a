"""The weighted sum of a model's loss terms, their sums over the steps, and the checks that each of them can teach."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from dsrlm.config.effects import active_losses, unused_settings
from dsrlm.config.sections import Config
from dsrlm.training.progress import Report
from dsrlm.utils.device import constant

STEPS_BETWEEN_READS = 32  # each read makes the host wait for the device


class Objective:
    def __init__(self, config: Config) -> None:
        self._model = config.registry.chosen("model", config)
        self._device = config.train.device
        self._losses = {loss.name: loss for loss in active_losses(config, unused_settings(config))}
        self.weights: dict[str, float] = {name: config[part.weight_key] for name, part in self._losses.items()}
        self._with_gradient: set[str] = set()
        self._seen: set[str] = set()
        self._unread: list[tuple[int, list[str], Tensor]] = []  # each step with its terms, still on the device
        self._sums: dict[str, float] = defaultdict(float)

    def total(self, terms: dict[str, Tensor], step: int, networks_rest: bool = False) -> Tensor:
        """A loss that is not finite raises FloatingPointError: at once on a CPU, and within a few steps on a GPU."""
        self._check_terms(terms)
        if not networks_rest:  # or a sound term may have no gradient
            self._seen.update(terms)
        # A plugin may give a constant, as in a warm-up, without a thought for the device.
        values = torch.stack([term.to(self._device, torch.float64) for term in terms.values()])
        weights = tuple(self.weights.get(name, 1.0) for name in terms)
        self._unread.append((step, list(terms), values.detach()))
        if values.device.type == "cpu" or len(self._unread) == STEPS_BETWEEN_READS:
            self._read()
        return values @ constant(weights, torch.float64, values.device)

    def count_from(self, sums: Mapping[str, float]) -> None:
        self._unread, self._sums = [], defaultdict(float, sums)

    def sums(self) -> dict[str, float]:
        """Of each term and their total. They add up step by step, so no stop in between changes their rounding."""
        self._read()
        return dict(self._sums)

    def _read(self) -> None:
        unread, self._unread = self._unread, []
        numbers = iter(torch.cat([values for _, _, values in unread]).tolist() if unread else [])
        for step, names, _ in unread:
            terms = {name: next(numbers) for name in names}
            total = sum(self.weights.get(name, 1.0) * term for name, term in terms.items())
            if not math.isfinite(total):
                causes = [name for name, term in terms.items() if not math.isfinite(term)]
                places = [f", in {name} ({self._losses[name].where})" for name in causes if self._is_plugins(name)]
                raise FloatingPointError(f"the loss is {total} at step {step + 1}{''.join(places)}")
            for name, term in {"total": total, **terms}.items():
                self._sums[name] += term

    def check_gradients(self, reports: Sequence[Report]) -> None:
        """A term may be 0 and constant for a while, as in a warm-up, but not to the end."""
        last = reports[-1]
        for name in self._seen - self._with_gradient:
            part = self._losses.get(name, self._model)
            was_never_used = not any(report.metrics.get(f"loss/{name}") for report in reports)
            is_idle = last.metrics.get(f"loss/{name}") or (last.progress == 1 and last.step > 1 and was_never_used)
            if part.from_plugin and is_idle:
                raise part.mistake(
                    f"gives loss/{name} no gradient, so it would teach nothing. "
                    "Compute it with torch, from something that this config learns."
                )

    def _check_terms(self, terms: dict[str, Tensor]) -> None:
        if not isinstance(terms, dict) or not terms or "total" in terms or self._losses.keys() - terms.keys():
            raise self._model.mistake(
                'must give a dict from losses, as in {"answer": loss}, with each loss that has a weight and no "total"'
            )
        for name, term in terms.items():
            if not isinstance(term, Tensor) or term.dim():
                found = f"the shape {list(term.shape)}" if isinstance(term, Tensor) else f"a {type(term).__name__}"
                part = self._losses.get(name, self._model)
                raise part.mistake(f"gave {found}, but a loss is a tensor of one number, as from .sum() or .mean()")
            if term.requires_grad:
                self._with_gradient.add(name)

    def _is_plugins(self, name: str) -> bool:
        return name in self._losses and self._losses[name].from_plugin
