"""The one precision that `auto` comes to in a study, whose machines may differ."""

from collections.abc import Iterable

from dsrlm.config.sections import Config
from dsrlm.utils.errors import UserError

PRECISION = "train.precision"
BY_DEMAND = ("fp32", "fp16", "bf16")  # a GPU that runs one also runs those before it


def common(precisions: Iterable[str]) -> str:
    return min(precisions, key=BY_DEMAND.index)


def of_this_machine(config: Config) -> str:
    """What all its GPUs run, or its CPU if the config uses none."""
    import torch

    first = _automatic(config)
    found = [first.train.precision]
    for number in range(1, torch.cuda.device_count() if first.train.device == "cuda" else 0):
        with torch.cuda.device(number):
            found.append(_automatic(config).train.precision)
    return common(found)


def check_runs_here(config: Config) -> None:
    """A CPU that lacks bf16 emulates it, but a GPU's autocast does not."""
    settled, here = config.train.precision, _automatic(config).train
    runs = settled != "fp16" if here.device == "cpu" else common([settled, here.precision]) == settled
    if not runs:
        raise UserError(
            f"this study trains in {settled}, which this node cannot run. Leave the node out, or start again in "
            f"another --out with {PRECISION}: {here.precision}."
        )


def _automatic(config: Config) -> Config:
    from dsrlm.training.hardware import resolve

    return resolve(config.changed({PRECISION: "auto"}))
