"""How a point would rank at the end of its training, learnt from every trial's curve, however short."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from optuna.trial import FrozenTrial, TrialState
from scipy import special

from dsrlm.config.settings import Settings
from harness.search.cube import Cube
from harness.search.gaussian_process import GaussianProcess, Inputs, fit_kernel
from harness.search.replay import STEPS
from harness.search.rungs import RUNGS, rung_of

# The prior deviations of the trend's slope and curvature along each setting, in deviations of the scores.
SLOPE, CURVATURE = 3.0, 3.0
TIME_SPAN = 0.4  # from the first rung to the end, where a setting's range spans 1
NEAR = 0.25  # of each range: how far around a starting point the scores are expected to be better
TRUST = 0.5  # the mean and the deviation of a hint's weight, so the trials can overrule a wrong one
LEAST_TRIALS = 3


class Prior(NamedTuple):
    points: Sequence[Settings] = ()  # tried first, in this order; each may leave settings out
    earlier: "Forecast | None" = None  # of another study, whose scores are never pooled with this one's


class Observation(NamedTuple):
    params: Settings
    progress: float
    score: float


class Forecast:
    """One Gaussian process over the settings and the logarithm of the progress. Its scale is that of `_normalised`."""

    def __init__(self, cube: Cube, trials: Sequence[FrozenTrial], prior: Prior) -> None:
        self.cube, self.prior = cube, prior
        self._starts = cube.positions(prior.points)
        self._observations = observations(trials)
        self.screening = min(one.progress for one in self._observations)  # how far every trial comes

    @staticmethod
    def can_learn_from(trials: Sequence[FrozenTrial]) -> bool:
        scored = [trial for trial in trials if trial.state != TrialState.FAIL]
        return sum(bool(observations([trial])) for trial in scored) >= LEAST_TRIALS

    def predict(self, positions: np.ndarray, progress: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the deviation, by default at the end of a training."""
        inputs, expected = self._inputs(positions, np.full(len(positions), progress))
        means, deviations = self._process.predict(inputs)
        return means + expected, deviations

    def assume_as_predicted(self, positions: np.ndarray) -> None:
        """For running trials: it leaves the means as they are, and takes the doubt from around them."""
        inputs, _ = self._inputs(positions, np.ones(len(positions)))
        self._process = self._process.with_its_means_at(inputs)

    @functools.cached_property
    def _process(self) -> GaussianProcess:
        params, progress, scores = zip(*self._observations, strict=True)
        inputs, expected = self._inputs(self.cube.positions(params), np.array(progress))
        targets = _normalised(np.array(scores)) - (expected - expected.mean())
        owners = np.append(self.cube.owners, len(self.cube.axes))
        return GaussianProcess.given(fit_kernel(inputs, targets, owners), inputs, targets)

    def _inputs(self, positions: np.ndarray, progress: np.ndarray) -> tuple[Inputs, np.ndarray]:
        """And what the prior expects there."""
        features, trend = inputs_of(self.cube.features(positions))
        time, hints = 1 - np.log(progress) / math.log(RUNGS[0]), TRUST * self._hints(positions)
        trend = np.column_stack([trend, time, hints])
        return Inputs(np.column_stack([features, TIME_SPAN * time]), trend), hints.sum(1)

    def _hints(self, positions: np.ndarray) -> np.ndarray:
        """[point, hint]: the nearness to a starting point, and the earlier study's forecast."""
        hints = []
        if len(self._starts):
            gaps = self.cube.gaps(positions, self._starts)
            hints.append(np.exp(-((gaps / NEAR) ** 2) / 2).max(1))
        if self.prior.earlier:
            hints.append(self.prior.earlier.predict(positions)[0])
        return np.array(hints).reshape(len(hints), len(positions)).T


def inputs_of(features: np.ndarray) -> Inputs:
    """With a trend that can slope and bend along each setting."""
    bowl = features**2 - 1 / 12  # which averages 0 over a range
    return Inputs(features, np.column_stack([np.ones(len(features)), SLOPE * features, CURVATURE * bowl]))


def observations(trials: Sequence[FrozenTrial]) -> list[Observation]:
    """Each trial's best score so far at each rung and at its end. A lost one counts as the worst, early and late."""
    found = []
    for trial in trials:
        if trial.state != TrialState.FAIL:
            passed = 0
            for step, score in trial.intermediate_values.items():
                if (rung := rung_of(step / STEPS)) > passed:
                    found.append(Observation(trial.params, step / STEPS, score))
                    passed = rung
    worst = min((one.score for one in found), default=0.0)
    early_and_late = sorted({min((one.progress for one in found), default=1.0), 1.0})
    lost = [trial for trial in trials if trial.state == TrialState.FAIL]
    return found + [Observation(trial.params, progress, worst) for trial in lost for progress in early_and_late]


def _normalised(scores: np.ndarray) -> np.ndarray:
    """Ranks keep the many poor scores from drowning the good ones, and the scores themselves keep the gaps."""
    ordered = np.sort(scores)
    ranks = (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / 2  # ties share one
    by_rank = special.ndtri(ranks / len(scores))
    by_score = (scores - scores.mean()) / (scores.std() or 1)
    return np.asarray((by_rank + by_score) / 2)
