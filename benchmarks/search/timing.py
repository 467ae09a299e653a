"""How long the default search takes for one decision, beside 1,000 trials of 16 validations."""

import statistics
import time
from collections.abc import Callable

import numpy as np

from dsrlm.training.progress import SCORE, Report
from harness.record.types import Job
from harness.search.cube import Cube
from harness.search.forecast import Prior
from harness.search.strategy import Strategy
from harness.spec.schema import BASE, Search
from harness.spec.space import Dimension, Space

TRIALS, VALIDATIONS, RUNNING, REPEATS = 1000, 16, 8, 5


def made_up(space: Space, complete_every: int) -> list[Job]:
    cube, rng, trials = Cube(space), np.random.default_rng(0), []
    for number, position in enumerate(rng.random((TRIALS, len(space)))):
        last = 0.9 - ((position - 0.3) ** 2).mean() + 0.01 * rng.normal()
        running = number >= TRIALS - RUNNING
        done = VALIDATIONS if number % complete_every == 0 and not running else 1
        steps = [step / VALIDATIONS for step in range(1, done + 1)]
        reports = tuple(Report(0, progress, 0, {SCORE: last * progress**0.2}) for progress in steps)
        job = Job(arm=BASE, kind="trial", number=number, params=cube.point(position), reports=reports)
        trials.append(job if running else job.changed(state="complete" if done > 1 else "pruned"))
    return trials


def seconds(decide: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        decide()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def measure(settings: int, complete_every: int) -> str:
    """A third of the settings are choices."""
    kinds = [Dimension(low=1e-3, high=1, log=True), Dimension(low=0, high=1), Dimension(choices=("a", "b", "c"))]
    space = {f"setting {number}": kinds[number % 3] for number in range(settings)}
    strategy, trials = Strategy(space, Prior(), Search()), made_up(space, complete_every)
    suggestion = seconds(lambda: strategy.next_point(trials))
    verdict = seconds(lambda: strategy.judge(trials[-1], trials[:-1], ending=False))
    return f"a suggestion {suggestion:.2f} s, a verdict at a rung {verdict:.2f} s"


if __name__ == "__main__":
    for count in (6, 30):
        for every in (10, 1):
            print(f"{count} settings, 1 trial in {every} complete: {measure(count, every)}")
