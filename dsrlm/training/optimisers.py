"""Two Adam optimisers: one for the networks, one for the rule weights."""

import torch
from torch import Tensor, nn

from dsrlm.config.sections import Optim
from dsrlm.models.dsr.rules import RuleWeights
from dsrlm.models.encoders import Encoder

WARM_UP_SHARE = 0.05
MAX_GRADIENT_NORM = 1.0


class Optimisers:
    """The toggle phase and the learning rates follow from the step, so a checkpoint needs only Adam's moments."""

    def __init__(self, model: nn.Module, settings: Optim, steps: int) -> None:
        self.settings, self.steps = settings, steps
        self.rule_weights = [module for module in model.modules() if isinstance(module, RuleWeights)]
        rules = [module.values for module in self.rule_weights if module.values.requires_grad]
        encoder = [p for m in model.modules() if isinstance(m, Encoder) for p in m.parameters() if p.requires_grad]
        taken = {id(parameter) for parameter in (*rules, *encoder)}
        head = [p for p in model.parameters() if p.requires_grad and id(p) not in taken]
        self.network_parameters = encoder + head
        groups = {
            "networks": [(encoder, settings.lm_lr), (head, settings.head_lr)],
            "rules": [(rules, settings.rule_lr)],
        }
        self.adams = {
            name: torch.optim.Adam([{"params": p, "lr": rate, "peak": rate} for p, rate in parts if p], fused=True)
            for name, parts in groups.items()
            if any(parameters for parameters, _ in parts)
        }

    def step(self, loss: Tensor, step: int) -> None:
        if loss.requires_grad:
            loss.backward()
        period = self.settings.toggle_period
        for turn, (name, adam) in enumerate(self.adams.items()):
            if not period or step // period % len(self.adams) == turn:
                if name == "networks":
                    nn.utils.clip_grad_norm_(self.network_parameters, MAX_GRADIENT_NORM)
                    for group in adam.param_groups:
                        group["lr"] = group["peak"] * self._schedule(step)
                adam.step()
            adam.zero_grad()
        for module in self.rule_weights if "rules" in self.adams else ():
            module.project()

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

    def _schedule(self, step: int) -> float:
        if self.settings.schedule == "constant":
            return 1.0
        warm_up = max(1.0, WARM_UP_SHARE * self.steps)
        return min((step + 1) / warm_up, (self.steps - step) / (self.steps - warm_up + 1))
