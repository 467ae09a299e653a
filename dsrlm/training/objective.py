"""The weighted sum of a model's loss terms, and the checks that each of them can teach."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dsrlm.config.effects import active_losses, unused_settings
from dsrlm.config.sections import Config
from dsrlm.training.progress import Report


class Objective:
    def __init__(self, config: Config) -> None:
        self._model = config.registry.chosen("model", config)
        self._losses = {loss.name: loss for loss in active_losses(config, unused_settings(config))}
        self.weights: dict[str, float] = {name: config[part.weight_key] for name, part in self._losses.items()}
        self._with_gradient: set[str] = set()
        self._seen: set[str] = set()

    def total(self, terms: dict[str, Tensor], step: int) -> Tensor:
        self._check_terms(terms)
        total = torch.stack([self.weights.get(name, 1.0) * term.double() for name, term in terms.items()]).sum()
        if not total.isfinite():
            causes = [name for name, term in terms.items() if not term.isfinite()]
            places = [f", in {name} ({self._losses[name].where})" for name in causes if self._is_plugins(name)]
            raise FloatingPointError(f"the loss is {total.item()} at step {step + 1}{''.join(places)}")
        return total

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
        self._seen.update(terms)

    def _is_plugins(self, name: str) -> bool:
        return name in self._losses and self._losses[name].from_plugin
