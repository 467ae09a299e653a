"""Two Adam optimisers: one for the networks, one for the rule weights."""

import torch
from torch import Tensor, nn

from dsrlm.models.base import Model

WARM_UP_SHARE = 0.05
MAX_GRADIENT_NORM = 1.0


class Optimisers:
    """The toggle phase and the learning rates follow from the step, so a checkpoint needs only Adam's moments."""

    def __init__(self, model: Model, steps: int) -> None:
        self.model, self.settings, self.steps = model, model.config.optim, steps
        encoder, head, rules = model.parameter_groups()
        self.network_parameters = encoder + head
        groups = {
            "networks": [(encoder, self.settings.lm_lr), (head, self.settings.head_lr)],
            "rules": [(rules, self.settings.rule_lr)],
        }
        self.adams = {
            name: torch.optim.Adam([{"params": p, "lr": rate, "peak": rate} for p, rate in parts if p], fused=True)
            for name, parts in groups.items()
            if any(parameters for parameters, _ in parts)
        }

    def step(self, loss: Tensor, step: int) -> None:
        if loss.requires_grad:
            loss.backward()
        for name, adam in self.adams.items():
            if self._has_turn(name, step):
                if name == "networks":
                    nn.utils.clip_grad_norm_(self.network_parameters, MAX_GRADIENT_NORM)
                    for group in adam.param_groups:
                        group["lr"] = group["peak"] * self._schedule(step)
                adam.step()
            adam.zero_grad()
        self.model.after_step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}/{number}/{field}": tensor
            for name, adam in self.adams.items()
            for number, fields in adam.state_dict()["state"].items()
            for field, tensor in fields.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states: dict[str, dict[int, dict[str, Tensor]]] = {name: {} for name in self.adams}
        for key, tensor in tensors.items():
            name, number, field = key.split("/")
            states[name].setdefault(int(number), {})[field] = tensor
        for name, adam in self.adams.items():
            adam.load_state_dict({**adam.state_dict(), "state": states[name]})

    def _has_turn(self, name: str, step: int) -> bool:
        """As in the paper, they take turns of `toggle_period` steps. With no period, both always step."""
        period, names = self.settings.toggle_period, list(self.adams)
        return not period or names[step // period % len(names)] == name

    def _schedule(self, step: int) -> float:
        if self.settings.schedule == "constant":
            return 1.0
        warm_up = max(1.0, WARM_UP_SHARE * self.steps)
        return min((step + 1) / warm_up, (self.steps - step) / (self.steps - warm_up + 1))
