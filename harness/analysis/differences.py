"""A weighted sum of arms' accuracies, and how uncertain it is once all the arms have told how much seeds matter."""

import bisect
import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from harness.analysis.moderation import moderate
from harness.analysis.statistics import LEVEL, Noise, Spread
from harness.spec.schema import BASE

# That an arm's seeds lie far wider apart than the rest's. Every comparison rests on the base, so it is trusted less.
OUTLIER_CHANCE, BASE_OUTLIER_CHANCE = 0.05, 0.17
MARGIN = 1.28  # standard errors above the threshold. With few seeds the threshold is itself a matter of luck
MOST_SEEDS = 100
Weights = Mapping[str, float]  # by arm


class Difference(NamedTuple):
    """It has to stand out twice: from the moderated noise, and from that of its own seeds, as in a paired t test.

    The second holds however unlike the others its arms are. Few are, so it is not corrected for their number.
    """

    mean: float
    seeds: int
    of_own_seeds: Noise
    of_all_seeds: Noise  # moderated
    of_rows: Noise

    @property
    def own(self) -> Noise:
        return self.of_own_seeds.plus(self.of_rows)

    @property
    def moderated(self) -> Noise:
        return self.of_all_seeds.plus(self.of_rows)

    @property
    def half_width(self) -> float:
        return max(self.moderated.half_width(LEVEL), self.own.half_width(LEVEL))

    def detectable(self, tests: int) -> float:
        """The true difference that would usually be found, as one of this many tests."""
        usual_own = Noise.single(self.of_all_seeds.variances.sum(), self.seeds - 1).plus(self.of_rows)
        threshold = max(self.moderated.half_width(LEVEL / tests), usual_own.half_width(LEVEL))
        return threshold + MARGIN * math.sqrt(self.moderated.variances.sum())

    def seeds_needed(self, tests: int) -> int | None:
        """In all, to make a difference of this size detectable. None if MOST_SEEDS would not."""
        counts = range(self.seeds + 1, MOST_SEEDS + 1)
        place = bisect.bisect(counts, False, key=lambda seeds: self._with(seeds).detectable(tests) <= abs(self.mean))
        return counts[place] if place < len(counts) else None

    def _with(self, seeds: int) -> Self:
        def grown(noise: Noise) -> Noise:
            return Noise(noise.variances * self.seeds / seeds, noise.degrees + seeds - self.seeds)

        return self._replace(seeds=seeds, of_all_seeds=grown(self.of_all_seeds))


class Pool:
    """Two arms or more, each a [seed, row] table of right answers, over the same seeds and rows."""

    def __init__(self, tables: Mapping[str, np.ndarray]) -> None:
        self._places = {arm: place for place, arm in enumerate(tables)}
        self._tables = np.stack(list(tables.values()))
        _, self._seeds, rows = self._tables.shape
        least = 1 / (12 * rows**2)  # accuracies come in whole rows, and may tie by that rounding alone

        # A seed may be lucky for all arms, so each is measured against the others' mean. Noisy arms count less in that.
        variances = self._tables.mean(2).var(1) + least
        self._shares = 1 / (variances + np.median(variances))
        self._shares /= self._shares.sum()
        centre = np.tensordot(self._shares, self._tables, 1)
        spreads = [
            Spread.of((table - centre) / (1 - share)) for table, share in zip(self._tables, self._shares, strict=True)
        ]
        self._own = np.array([max(spread.between_seeds, least) for spread in spreads])
        self._by_chance = np.array([max(spread.by_chance, least) for spread in spreads])

        # An arm near 100% is quieter than one near 50%, so what is moderated is the excess over chance on single rows.
        chances = np.array([BASE_OUTLIER_CHANCE if arm == BASE else OUTLIER_CHANCE for arm in tables])
        excess, self._degrees = moderate(self._own / self._by_chance, self._seeds - 1, chances)
        self._moderated = excess * self._by_chance

    def difference(self, weights: Weights) -> Difference:
        arms = [self._places[arm] for arm in weights]
        factors = np.array(list(weights.values()))
        spread = Spread.of(np.tensordot(factors, self._tables[arms], 1))
        counted = factors**2 * (1 - self._shares[arms])  # less the others' mean's own noise

        # Arms that are much alike share luck that the rest do not. It cancels between them, and adds up against others.
        # Rows and seeds both show by how much. The seeds are few, so what they add counts only by its square root.
        by_rows = spread.by_chance / (counted @ self._by_chance[arms])
        by_seeds = spread.between_seeds / (counted @ self._own[arms])
        scale = max(by_rows, min(by_seeds, math.sqrt(by_seeds)))

        variances, degrees = counted * self._moderated[arms] / self._seeds, self._degrees[arms]
        moderated = Noise(scale * variances, degrees)
        if len(arms) > 2:  # no one arm's doubt should rule a mean of many: Satterthwaite's degrees of freedom
            joint = min(variances.sum() ** 2 / (variances**2 / degrees).sum(), degrees.max())
            moderated = Noise.single(scale * variances.sum(), joint)
        own = Noise.single(spread.between_seeds / self._seeds, self._seeds - 1)
        return Difference(round(spread.mean, 12), self._seeds, own, moderated, spread.of_rows)
