"""Intervals and tests that count both sources of noise: the seeds, and the test rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

LEVEL = 0.05
LEAST_SEEDS = 3


class Estimate(NamedTuple):
    mean: float
    low: float | None = None
    high: float | None = None
    p_value: float | None = None  # of the true mean being 0


def estimate(values: np.ndarray) -> Estimate:
    """The mean of a [seed, row] table in which seeds and rows are both random samples.

    A two-way analysis of variance splits the mean's variance into a part that the seeds reveal and a part
    that more seeds would not shrink. Each part gets its own t quantile, as the first has very few degrees of
    freedom, and the two half-widths add in quadrature.
    """
    seeds, rows = values.shape
    mean = float(values.mean())
    if seeds < LEAST_SEEDS or rows < 2:
        return Estimate(mean)
    of_seeds, of_rows = values.mean(1), values.mean(0)
    residual = ((values - of_seeds[:, None] - of_rows + mean) ** 2).sum() / ((seeds - 1) * (rows - 1))
    seed_variance = of_seeds.var(ddof=1) / seeds
    # Rows that all agree do not show that every row would: the floor is that of one row that differs.
    row_variance = max(of_rows.var(ddof=1) - residual / seeds, 1 / rows) / rows

    def half_width(level: float) -> float:
        quantiles = stats.t.isf(level / 2, [seeds - 1, rows - 1])
        return math.sqrt(quantiles[0] ** 2 * seed_variance + quantiles[1] ** 2 * row_variance)

    least_p = 1e-12
    if half_width(least_p) <= abs(mean):
        p_value = least_p
    else:
        p_value = math.exp(optimize.brentq(lambda log_p: half_width(math.exp(log_p)) - abs(mean), math.log(least_p), 0))
    return Estimate(mean, mean - half_width(LEVEL), mean + half_width(LEVEL), p_value)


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
