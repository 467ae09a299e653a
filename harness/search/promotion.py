"""The default pruner: trials pause early, and those with the best forecast are promoted.

A trial's first stop is its screening. From there a few go on for a second look, at twice that length, and fewer still
to their end. Each of those two steps may spend a fixed share of what the screening has cost.
"""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import special

from harness.record.types import Job, ranked
from harness.search.cube import Cube
from harness.search.forecast import Forecast, Prior
from harness.search.replay import frozen_trials, history
from harness.search.rungs import best_at, first_telling_rung, rung_of, stops_of

SECOND_LOOK_SHARE, FINISH_SHARE = 0.3, 2.0
WARM_UP = 2  # screenings for each setting that earn no finish, as the forecast knows little before
OPTIMISM = 1.5  # in deviations
# Chances of beating the leader: for any promotion, for one at the end, and for a second look beyond its share.
LEAST_CHANCE, LEAST_CHANCE_AT_THE_END, SURE = 0.05, 0.25, 0.8
MOST_PAUSED = 4  # each holds a checkpoint


class Promotions:
    """What the trials' present state calls for. A trial that is still saving its state counts as paused."""

    def __init__(self, cube: Cube, prior: Prior, trials: Sequence[Job], ending: bool) -> None:
        self._cube, self._prior, self._trials, self._ending = cube, prior, trials, ending
        self._known = history(trials)
        self.first_rung = first_telling_rung([job for job in self._known if job.score is not None])
        self._inside = [job for job in trials if job.lies_in(cube.space)]
        self._paused = [job for job in self._inside if job.awaits_promotion]

    def next(self) -> Job | None:
        """The paused trial that should go on now. The furthest come first, so that what was begun gets finished."""
        ready = [job for job in self._paused if job.reports and self._is_due(job)]
        if not ready:
            return None
        # Those that paused where the curves have since proved flat have yet to be screened.
        order = sorted(self._by_promise(ready), key=lambda job: -(len(self._stops(job)) or np.inf))
        least = LEAST_CHANCE_AT_THE_END if self._ending else LEAST_CHANCE
        return next((job for job in order if self._is_ahead(job) or self._chance(job) >= least), None)

    def surplus(self) -> list[Job]:
        """The paused trials that are not worth their disk space."""
        paused = [job for job in self._trials if job.awaits_promotion]
        if len(paused) <= MOST_PAUSED:
            return []
        kept_first = sorted(self._by_promise(self._paused), key=lambda job: not self._is_ahead(job))
        return [*kept_first, *(job for job in paused if job not in self._paused)][MOST_PAUSED:]

    def _is_due(self, job: Job) -> bool:
        """Once no new trial can start, only its chance counts."""
        stops = self._stops(job)
        if self._ending or len(stops) not in (1, 2):
            return True
        gone = self._gone_past[len(stops)] + 1
        if len(stops) == 1:
            return gone <= SECOND_LOOK_SHARE * self._screened or (bool(self._rivals) and self._chance(job) > SURE)
        earned = FINISH_SHARE * (self._screened - WARM_UP * len(self._cube.axes)) * stops[0]
        return gone * (1 - stops[1]) <= earned

    def _is_ahead(self, job: Job) -> bool:
        """Of the best complete trial at the same rung. The forecast is smooth, and can miss a narrow peak."""
        leader = next(iter(ranked(self._rivals)), None)
        if not leader or not job.reports:
            return False
        return (job.score or 0) > (best_at(leader, rung_of(job.reports[-1].progress)) or 0)

    def _chance(self, job: Job) -> float:
        if not self._rivals or not self._forecast:
            return 1.0
        means, deviations = self._predict([job, *self._rivals])
        return float(special.ndtr((means[0] - means[1:].max()) / deviations[0]))

    def _by_promise(self, jobs: list[Job]) -> list[Job]:
        if len(jobs) < 2 or not self._forecast:
            return sorted(jobs, key=lambda job: -(job.score or 0))
        means, deviations = self._predict(jobs)
        return [jobs[place] for place in np.argsort(-(means + OPTIMISM * deviations), kind="stable")]

    def _predict(self, jobs: Sequence[Job]) -> tuple[np.ndarray, np.ndarray]:
        assert self._forecast
        return self._forecast.predict(self._cube.positions([job.params for job in jobs]))

    def _stops(self, job: Job) -> list[float]:
        return stops_of(job, self.first_rung)

    @functools.cached_property
    def _forecast(self) -> Forecast | None:
        trials = frozen_trials(self._cube.space, self._known)
        return Forecast(self._cube, trials, self._prior) if Forecast.can_learn_from(trials) else None

    @functools.cached_property
    def _rivals(self) -> list[Job]:
        """The trials that are complete, or on their way there."""
        return [job for job in self._inside if job.state == "complete" or (_goes_on(job) and len(self._stops(job)) > 1)]

    @functools.cached_property
    def _screened(self) -> int:
        return sum(bool(self._stops(job)) for job in self._trials)

    @functools.cached_property
    def _gone_past(self) -> dict[int, int]:
        """By the number of a stop, how many trials have been promoted from it."""
        passed = [len(self._stops(job)) - (not _goes_on(job)) for job in self._inside]
        return {stop: sum(count >= stop for count in passed) for stop in (1, 2)}


def _goes_on(job: Job) -> bool:
    return job.state == "running" and not job.awaits_promotion
