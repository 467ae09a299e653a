"""Intervals and tests that count both sources of noise: the seeds, and the test rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

LEVEL = 0.05
LEAST_SEEDS = 3
LEAST_P = 1e-12


class Estimate(NamedTuple):
    mean: float
    low: float | None = None
    high: float | None = None
    p_value: float | None = None  # of the true mean being 0


class Noise(NamedTuple):
    """A mean's variance, in independent parts.

    Some have very few degrees of freedom. So each gets its own t quantile, and their half-widths add in quadrature.
    """

    variances: np.ndarray
    degrees: np.ndarray

    @classmethod
    def single(cls, variance: float, degrees: float) -> "Noise":
        return cls(np.array([variance]), np.array([degrees]))

    def plus(self, other: "Noise") -> "Noise":
        return Noise(np.append(self.variances, other.variances), np.append(self.degrees, other.degrees))

    def half_width(self, level: float) -> float:
        return math.sqrt(special.stdtrit(self.degrees, level / 2) ** 2 @ self.variances)

    def p_value(self, mean: float) -> float:
        """The level at which the interval reaches 0."""
        if abs(mean) <= self.half_width(1):
            return 1.0
        if self.half_width(LEAST_P) <= abs(mean):
            return LEAST_P
        log_p = optimize.brentq(lambda log: self.half_width(math.exp(log)) - abs(mean), math.log(LEAST_P), 0, xtol=1e-9)
        return math.exp(log_p)


class Spread(NamedTuple):
    """A two-way analysis of variance, of a [seed, row] table in which seeds and rows are both random samples."""

    mean: float
    between_seeds: float  # the variance of one seed's mean
    by_chance: float  # the part of that which comes from luck on single rows
    of_rows: Noise  # of the mean, and not shrunk by more seeds

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        seeds, rows = values.shape
        mean, of_seeds, of_rows = float(values.mean()), values.mean(1), values.mean(0)
        residual = ((values - of_seeds[:, None] - of_rows + mean) ** 2).sum() / ((seeds - 1) * (rows - 1))
        # Rows that all agree do not show that every row would: the floor is that of one row that differs.
        row_variance = max(of_rows.var(ddof=1) - residual / seeds, 1 / rows) / rows
        return cls(mean, of_seeds.var(ddof=1), residual / rows, Noise.single(row_variance, rows - 1))


def estimate(values: np.ndarray) -> Estimate:
    """The mean of a [seed, row] table, from its own seeds alone."""
    seeds, rows = values.shape
    if seeds < LEAST_SEEDS or rows < 2:
        return Estimate(float(values.mean()))
    mean, between_seeds, _, of_rows = Spread.of(values)
    half_width = Noise.single(between_seeds / seeds, seeds - 1).plus(of_rows).half_width(LEVEL)
    return Estimate(mean, mean - half_width, mean + half_width)


def accuracy(correct: np.ndarray) -> Estimate:
    mean, low, high, _ = estimate(correct)
    return Estimate(mean) if low is None or high is None else Estimate(mean, max(low, 0), min(high, 1))


def one_model(correct: np.ndarray) -> Estimate:
    """Wilson's interval, which covers the rows alone."""
    interval = stats.binomtest(int(correct.sum()), correct.size).proportion_ci(1 - LEVEL, "wilson")
    return Estimate(correct.mean(), interval.low, interval.high)


def rounded(number: float | None) -> float | None:
    """For a CSV file, where further digits would only be noise."""
    return None if number is None else float(f"{number:.6g}")


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false difference stays at the level."""
    order = np.argsort(p_values)
    scaled = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(p) for p in scaled.clip(max=1)[np.argsort(order)]]
