"""The default sampler: the point whose forecast, with its doubt counted in its favour, is the highest."""

from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial, TrialState
from scipy.spatial.distance import cdist

from harness.search.cube import Cube
from harness.search.forecast import Forecast, Prior
from harness.search.replay import distributions_of

OPTIMISM = 2.7  # in deviations; a poor guess costs only a trial's first rung
# A point keeps this share of a range from those tried. A smooth model would otherwise try its peak again and again.
ROOM, CROWDING_COST = 0.03, 100
# The search for the best point: random ones, then rounds of steps from the best few, each round's shorter.
RANDOM_POINTS, PARENTS, CHILDREN = 300, 3, 120
STRIDES = (0.5, 0.5, 0.3, 0.2, 0.1)


class ForecastSampler(BaseSampler):
    """It learns from complete, pruned and failed trials, and keeps its distance from running ones."""

    def __init__(self, cube: Cube, prior: Prior, seed: int) -> None:
        self._cube, self._prior = cube, prior
        self._rng, self._random = np.random.default_rng(seed), RandomSampler(seed)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return distributions_of(self._cube.space)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        others = [other for other in study.get_trials(deepcopy=False) if other.number != trial.number]
        if not Forecast.can_learn_from(others):
            return {}
        forecast = Forecast(self._cube, others, self._prior)
        tried = self._cube.positions([other.params for other in others])
        forecast.assume_as_predicted(tried[[other.state == TrialState.RUNNING for other in others]])
        return self._cube.point(self._most_promising(forecast, tried))

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """For the first trials, and for a setting whose condition does not hold."""
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def _most_promising(self, forecast: Forecast, tried: np.ndarray) -> np.ndarray:
        taken = self._cube.features(tried)
        room = min(ROOM, len(tried) ** (-1 / tried.shape[1]) / 4)  # so that a small space does not fill up

        def best_of(candidates: np.ndarray) -> np.ndarray:
            candidates = self._cube.snapped(candidates)
            means, late = forecast.predict(candidates)
            # A screening removes only the early doubt, so the late one alone would draw trials to one place for ever.
            deviations = (late + forecast.predict(candidates, forecast.screening)[1]) / 2
            crowding = (1 - cdist(self._cube.features(candidates), taken).min(1) / room).clip(min=0)
            return np.asarray(candidates[np.argsort(CROWDING_COST * crowding - means - OPTIMISM * deviations)])

        leaders = tried[np.argsort(-forecast.predict(tried)[0])]
        anywhere = self._rng.random((RANDOM_POINTS, tried.shape[1]))
        best = best_of(np.vstack([anywhere, *(self._around(leaders, stride) for stride in STRIDES[-3:])]))
        for stride in STRIDES:
            best = best_of(np.vstack([np.nan_to_num(best[:PARENTS]), self._around(best, stride)]))
        return np.asarray(best[0])

    def _around(self, ranked: np.ndarray, stride: float) -> np.ndarray:
        parents = self._rng.choice(ranked[:PARENTS], CHILDREN)
        children = parents + self._rng.normal(scale=stride, size=parents.shape)
        return np.asarray(np.where(np.isnan(children), self._rng.random(children.shape), children))
