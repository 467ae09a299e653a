"""How long one whole training of each arm takes, by the study's own measurements."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dsrlm.config.settings import effective
from dsrlm.training.progress import total_steps
from harness.record.types import Job
from harness.spec.plan import Plan
from harness.study.comparability import Inputs
from harness.study.stopwatch import Running

LATEST = 20  # jobs of an arm, as the machine's load changes
MOST_SCALED = 4  # between sizes further apart, validation and test may outweigh the steps


class Size(NamedTuple):
    model: tuple[object, ...]
    rows: int  # that all its steps take in together


def sizes_of(plan: Plan, inputs: Inputs) -> dict[str, Size]:
    sizes = {}
    for arm in plan.arms:
        config = arm.configs[0]
        settings, steps = effective(config), total_steps(config, inputs.training_rows(config))
        model = tuple(map(settings.get, ("model.kind", "model.backbone")))
        sizes[arm.name] = Size(model, max(1, steps * config.train.batch_size))
    return sizes


class Costs:
    def __init__(self, sizes: Mapping[str, Size], jobs: Iterable[Job], running: Sequence[Running]) -> None:
        self.too_low = False  # whether an answer so far has left something out
        self._sizes = sizes
        ended = defaultdict(list)
        for job in jobs:
            if job.arm in sizes and job.state in ("complete", "pruned") and job.timed:
                ended[job.arm].append(job)
        self._measured = {arm: _per_training(own) for arm, own in ended.items()}
        self._under_way = {entry.job.arm: entry.all_steps_seconds for entry in running if entry.all_steps_seconds}
        self.any_known = bool(self._measured or self._under_way)

    def of(self, arm: str) -> float:
        if (seconds := self._scaled(arm, self._measured)) is not None:
            return seconds
        self.too_low = True  # the pace of its steps leaves out validations and the test
        return self._scaled(arm, self._under_way) or 0.0

    def _scaled(self, arm: str, known: Mapping[str, float]) -> float | None:
        """Its own, or else that of the arms with the same model and nearly the same size."""
        if arm in known:
            return known[arm]
        size = self._sizes[arm]
        ratios = {
            other: size.rows / self._sizes[other].rows for other in known if self._sizes[other].model == size.model
        }
        alike = [known[other] * ratio for other, ratio in ratios.items() if 1 / MOST_SCALED <= ratio <= MOST_SCALED]
        return statistics.median_low(alike) if alike else None


def _per_training(jobs: Sequence[Job]) -> float:
    """Once a search is over, its seeds tell more than its trials, whose settings varied."""
    latest = sorted(jobs, key=lambda job: job.updated)[-LATEST:]
    latest = [job for job in latest if job.kind == latest[-1].kind]
    if latest[-1].kind == "seed":  # they are all alike, but for a worker's first
        return statistics.median_low(job.seconds / job.timed for job in latest)
    return sum(job.seconds for job in latest) / sum(job.timed for job in latest)
