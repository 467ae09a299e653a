"""Tests a study's terms, paired by seed and by row, and corrected for their number."""

import functools
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from harness.analysis.differences import Difference, Pool, Weights
from harness.analysis.statistics import LEAST_SEEDS, LEVEL, Estimate, holm, rounded
from harness.analysis.terms import Term

Answers = Mapping[str, Mapping[int, np.ndarray]]  # by arm and seed, 1 for each row that it got right
EFFECT_COLUMNS = ("term", "difference", "low", "high", "p_value")


class Verdict(Enum):
    BETTER = "higher"
    WORSE = "lower"
    UNCLEAR = "undecided"
    TOO_FEW_SEEDS = "too few seeds"
    LOST_SEED = "a seed was lost"
    UNPAIRED = "not paired"


class Comparison(NamedTuple):
    term: Term
    seeds: int = 0  # that all its arms have
    difference: Estimate | None = None  # with the corrected p-value
    verdict: Verdict | None = None  # none until all its arms have a result
    detectable: float | None = None  # the true difference that the study would usually find
    seeds_needed: int | None = None  # in all, to settle an undecided one; None if no likely number would

    @property
    def p_value(self) -> float | None:
        return self.difference.p_value if self.difference else None

    @property
    def row(self) -> tuple[str, *tuple[float | None, ...]]:
        """Under EFFECT_COLUMNS."""
        return self.term.full_name or self.term.name, *map(rounded, self.difference or [None] * 4)


def compare(
    terms: Sequence[Term], answers: Answers, rows: Mapping[str, str] = {}, incomplete: Collection[str] = ()
) -> list[Comparison]:
    """Holm's correction is over all the terms, with a result yet or not. Unpaired ones and repeats do not count.

    Arms are paired if they have the same checksum in `rows`. Those of `incomplete` have lost a seed.
    """

    def table(arm: str, seeds: Sequence[int]) -> np.ndarray:
        return np.stack([answers[arm][seed] for seed in seeds])

    @functools.cache
    def pool(checksum: str | None, seeds: tuple[int, ...]) -> Pool:
        arms = [arm for arm, own in answers.items() if rows.get(arm) == checksum and own.keys() >= set(seeds)]
        return Pool({arm: table(arm, seeds) for arm in arms})

    def measure(term: Term) -> Comparison | Difference:
        arms = list(term.weights)
        if not arms or not all(arm in answers for arm in arms):
            return Comparison(term)
        seeds = tuple(sorted(set.intersection(*(set(answers[arm]) for arm in arms))))
        if not seeds or len({rows.get(arm) for arm in arms}) > 1:
            return Comparison(term, verdict=Verdict.UNPAIRED)
        total = sum(weight * float(table(arm, seeds).mean()) for arm, weight in term.weights.items())
        mean = Estimate(round(total, 12))
        if any(arm in incomplete for arm in arms):  # seldom by chance, and the missing score could overturn a verdict
            return Comparison(term, len(seeds), mean, Verdict.LOST_SEED)
        if len(seeds) < LEAST_SEEDS or len(answers[arms[0]][seeds[0]]) < 2:
            return Comparison(term, len(seeds), mean, Verdict.TOO_FEW_SEEDS)
        return pool(rows.get(arms[0]), seeds).difference(term.weights)

    measured = [measure(term) for term in terms]
    p_values = {}
    for term, result in zip(terms, measured, strict=True):
        if isinstance(result, Difference):
            p_values[_test(term.weights)] = result.moderated.p_value(result.mean)
        elif term.weights and result.verdict is not Verdict.UNPAIRED:
            p_values[_test(term.weights)] = 1.0
    corrected = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    return [
        _judge(term, result, corrected[_test(term.weights)], len(corrected))
        if isinstance(result, Difference)
        else result
        for term, result in zip(terms, measured, strict=True)
    ]


def _test(weights: Weights) -> frozenset[tuple[str, float]]:
    """The same for terms that differ at most in sign."""
    sign = np.sign(weights[min(weights)])
    return frozenset((arm, sign * weight) for arm, weight in weights.items())


def _judge(term: Term, difference: Difference, corrected: float, tests: int) -> Comparison:
    mean, half_width = difference.mean, difference.half_width
    p_value = max(corrected, difference.own.p_value(mean))
    limit = sum(weight for weight in term.weights.values() if weight > 0)  # as accuracies lie between 0 and 1
    estimate = Estimate(mean, max(mean - half_width, -limit), min(mean + half_width, limit), p_value)
    detectable = min(difference.detectable(tests), limit)
    if p_value < LEVEL:
        return Comparison(term, difference.seeds, estimate, Verdict.BETTER if mean > 0 else Verdict.WORSE, detectable)
    return Comparison(term, difference.seeds, estimate, Verdict.UNCLEAR, detectable, difference.seeds_needed(tests))
