"""Two Adam optimisers: one for the networks, one for the rule weights."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from dsrlm.models.base import Model

WARM_UP_SHARE = 0.05
MAX_GRADIENT_NORM = 1.0
# In fp16, small gradients vanish unless the loss is scaled up. A step that overflows is skipped, and halves the scale.
FIRST_SCALE, LEAST_SCALE = 2.0**12, 2.0**-8
STEPS_TO_DOUBLE = 200
STEPS_BETWEEN_CHECKS = 32


class Optimisers:
    """The toggle phase and the learning rates follow from the step, so no checkpoint holds them."""

    def __init__(self, model: Model, steps: int) -> None:
        self.model, self.settings, self.steps = model, model.config.optim, steps
        encoder, head, rules = model.parameter_groups()
        self.network_parameters = encoder + head
        self._parameters = encoder + head + rules
        groups = {
            "networks": [(encoder, self.settings.lm_lr), (head, self.settings.head_lr)],
            "rules": [(rules, self.settings.rule_lr)],
        }
        self.adams = {
            name: torch.optim.Adam([{"params": p, "lr": rate, "peak": rate} for p, rate in parts if p], fused=True)
            for name, parts in groups.items()
            if any(parameters for parameters, _ in parts)
        }
        train = model.config.train
        self.scaler = torch.amp.GradScaler(
            train.device, FIRST_SCALE, growth_interval=STEPS_TO_DOUBLE, enabled=train.precision == "fp16"
        )

    @contextlib.contextmanager
    def turn(self, step: int) -> Iterator[bool]:
        """Around the forward pass. It gives True in the rules' turn, in which the networks take no gradient."""
        resting = self.network_parameters if not self._has_turn("networks", step) else []
        learning = [parameter for parameter in resting if parameter.requires_grad]
        for parameter in learning:
            parameter.requires_grad = False
        try:
            yield bool(learning)
        finally:
            for parameter in learning:
                parameter.requires_grad = True

    def step(self, loss: Tensor, step: int) -> None:
        if loss.requires_grad:
            self.scaler.scale(loss).backward()
        turns = [name for name in self.adams if self._has_turn(name, step) and self._has_gradient(name)]
        for name in turns:
            adam = self.adams[name]
            if name == "networks":
                self.scaler.unscale_(adam)
                nn.utils.clip_grad_norm_(self.network_parameters, MAX_GRADIENT_NORM, foreach=True)
                for group in adam.param_groups:
                    group["lr"] = group["peak"] * self._schedule(step)
            self.scaler.step(adam)
        if turns:
            self.scaler.update()
        for parameter in self._parameters:
            parameter.grad = None
        self.model.after_step()
        is_checked = (step + 1) % STEPS_BETWEEN_CHECKS == 0 or step + 1 == self.steps
        if is_checked and self.scaler.get_scale() < LEAST_SCALE:
            raise FloatingPointError(f"the gradients are not finite in fp16 at any scale, by step {step + 1}")

    def state(self) -> dict[str, Tensor]:
        moments = {
            f"{name}/{number}/{field}": tensor
            for name, adam in self.adams.items()
            for number, fields in adam.state_dict()["state"].items()
            for field, tensor in fields.items()
        }
        scale = {f"scaler/0/{field}": torch.tensor(value) for field, value in self.scaler.state_dict().items()}
        return moments | scale

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states: dict[str, dict[int, dict[str, Tensor]]] = defaultdict(dict)
        for key, tensor in tensors.items():
            name, number, field = key.split("/")
            states[name].setdefault(int(number), {})[field] = tensor
        for name, adam in self.adams.items():
            adam.load_state_dict({**adam.state_dict(), "state": states[name]})
        if self.scaler.is_enabled():
            self.scaler.load_state_dict({field: tensor.item() for field, tensor in states["scaler"][0].items()})

    def _has_gradient(self, name: str) -> bool:
        return any(p.grad is not None for group in self.adams[name].param_groups for p in group["params"])

    def _has_turn(self, name: str, step: int) -> bool:
        """As in the paper, they take turns of `toggle_period` steps. With no period, both always step."""
        period, names = self.settings.toggle_period, list(self.adams)
        return not period or names[step // period % len(names)] == name

    def _schedule(self, step: int) -> float:
        if self.settings.schedule == "constant":
            return 1.0
        warm_up = max(1.0, WARM_UP_SHARE * self.steps)
        return min((step + 1) / warm_up, (self.steps - step) / (self.steps - warm_up + 1))
