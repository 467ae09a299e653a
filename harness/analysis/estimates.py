"""What each searched setting seems to be worth, from a sweep's trials alone and so at no further cost.

Most trials are pruned, and those that went on were chosen for their scores. So all are compared at the furthest point
that all of them reached. A Gaussian process fitted there gives the terms that `harness.effects` would measure.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from harness.analysis.statistics import LEVEL, Estimate
from harness.record.types import Job
from harness.search.cube import Cube
from harness.search.forecast import inputs_of
from harness.search.gaussian_process import GaussianProcess, fit_kernel
from harness.search.rungs import best_at, first_telling_rung, rung_of, stops_of
from harness.spec.space import Space
from harness.spec.variants import Variant, variants

LEAST_TRIALS, TRIALS_A_FEATURE = 8, 2  # a range is one feature, and so is each choice
MOST_UNEVEN = 1.25  # the latest point of comparison, over the earliest
MOST_TRIALS = 400  # spread over the search; the fit's time grows with their cube
# The model takes its fitted lengths and noise for certain, and so is too sure. docs/benchmarks.md has the coverage.
WIDENING = 1.5


class Estimates(NamedTuple):
    trials: int = 0
    progress: float = 0.0  # at which the trials are compared
    terms: Sequence[tuple[str, Estimate | str]] = ()  # a variant minus the winner, or why there is no number
    obstacle: str = ""  # why there are no terms


def estimate_effects(space: Space, trials: Sequence[Job], winner: Job) -> Estimates:
    cube = Cube(space)
    ended = [job for job in trials if (job.settled or job.awaits_promotion) and job.state != "running"]
    first = first_telling_rung([job for job in ended if job.score is not None])
    scored = [job for job in ended if job.score is not None and rung_of(job.reports[-1].progress) >= first]
    lost = [job for job in ended if job.score is None]
    needed = max(LEAST_TRIALS, TRIALS_A_FEATURE * len(cube.owners))
    if len(scored) < needed:
        return Estimates(obstacle=f"they are too few: this space takes {needed}, and there are {len(scored)}")

    rung = min(rung_of(job.reports[-1].progress) for job in scored)
    stops = [stops_of(job, rung)[0] for job in scored]
    if max(stops) > MOST_UNEVEN * min(stops):
        return Estimates(obstacle="they validated at different points, and so cannot all be compared at one")
    scores = np.array([best_at(job, rung) for job in scored])
    # As for the sampler, a trial that diverged or failed counts as the worst.
    counted, scores = scored + lost, np.append(scores, [scores.min()] * len(lost))
    kept = np.linspace(0, len(counted) - 1, min(len(counted), MOST_TRIALS)).astype(int)
    inputs = inputs_of(cube.features(cube.positions([counted[place].params for place in kept])))
    scale = scores.std() or 1.0
    targets = (scores[kept] - scores.mean()) / scale
    process = GaussianProcess.given(fit_kernel(inputs, targets, cube.owners), inputs, targets)
    quantile = WIDENING * stats.t.isf(LEVEL / 2, len(kept) - len(cube.owners))

    def difference(variant: Variant) -> Estimate | str:
        if any(_is_untried(key, value, space, counted) for key, value in variant.changes.items()):
            return "no trial had it"
        pair, signs = inputs_of(cube.features(cube.positions([variant.point, winner.params]))), np.array([1, -1])
        mean = float(scale * signs @ process.predict(pair)[0])
        half_width = float(quantile * scores.std() * np.sqrt(max(0, signs @ process.covariance(pair) @ signs)))
        return Estimate(mean, mean - half_width, mean + half_width)

    terms = [(variant.term, difference(variant)) for variant in variants(space, winner.params)]
    return Estimates(len(counted), float(np.median(stops)), terms)


def _is_untried(key: str, value: object, space: Space, trials: Sequence[Job]) -> bool:
    return not any(key in job.params and (not space[key].choices or job.params[key] == value) for job in trials)
