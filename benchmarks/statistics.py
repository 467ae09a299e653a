"""Power, false alarms and coverage on simulated ablations, beside a t test of each arm alone, and limma's."""

import argparse
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import digamma, expit, polygamma

from harness.analysis import statistics
from harness.analysis.comparisons import compare
from harness.analysis.moderation import DEGREES, VARIANCES_OF_LOGS
from harness.analysis.statistics import LEVEL, Estimate, Noise, Spread
from harness.analysis.terms import Term, grid_terms
from harness.spec.grid import Design
from harness.spec.schema import BASE

ROW_SPREAD, MEAN_LOGIT, ROWS = 2.0, 1.5, 1146
NORMAL, NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
Tables = dict[str, np.ndarray]  # by arm: [seed, row]
Method = Callable[[Sequence[Term], Tables], list[Estimate]]


class Scenario(NamedTuple):
    """Each row has its own ease and each training its own luck, both in logits."""

    spreads: Sequence[float]  # of each arm's luck. The base comes first, and then the arm that drops
    seeds: int = 3
    shared: float = 0.0  # the spread of the luck that a seed brings to all arms
    of_family: float = 0.0  # of the luck that it brings to every second arm, and of that which it brings to the rest
    shared_rows: float = 0.0  # the share of the rows on which such a family has the same luck too
    is_grid: bool = False  # whose last setting is the family


SCENARIOS = {
    "12 arms": Scenario([0.1] * 13),
    "one arm at 0.4": Scenario([0.1] * 12 + [0.4]),
    "one arm at 1.0": Scenario([0.1] * 12 + [1.0]),
    "the base at 0.3": Scenario([0.3] + [0.1] * 12),
    "the base at 0.6": Scenario([0.6] + [0.1] * 12),
    "three arms at 0.6": Scenario([0.1] * 10 + [0.6] * 3),
    "every arm another, 0.05 to 0.5": Scenario([0.1, 0.1, *np.geomspace(0.05, 0.5, 11)]),
    "seeds lucky for all arms, 0.3": Scenario([0.1] * 13, shared=0.3),
    "two families, 0.3": Scenario([0.05] * 13, of_family=0.3, shared_rows=0.5),
    "all at 0.4": Scenario([0.4] * 13),
    "5 seeds": Scenario([0.1] * 13, seeds=5),
    "1 arm": Scenario([0.1] * 2),
    "4 arms": Scenario([0.1] * 5),
    "100 arms": Scenario([0.1] * 101),
    "2 x 2": Scenario([0.1] * 4, is_grid=True),
    "2 x 2, one at 0.6": Scenario([0.1] * 3 + [0.6], is_grid=True),
    "5 x 2, two families, 0.3": Scenario([0.05] * 10, of_family=0.3, shared_rows=0.5, is_grid=True),
    "the same, 5 seeds": Scenario([0.05] * 10, seeds=5, of_family=0.3, shared_rows=0.5, is_grid=True),
}


class Rates(NamedTuple):
    power: float  # of finding the drop
    false_alarms: float  # of calling any term different where all arms are equal
    coverage: float  # of all terms' intervals
    worst_coverage: float  # of the term that is covered least


def moderated(terms: Sequence[Term], tables: Tables) -> list[Estimate]:
    answers = {arm: dict(enumerate(table)) for arm, table in tables.items()}
    return [comparison.difference for comparison in compare(terms, answers) if comparison.difference]


def each_alone(terms: Sequence[Term], tables: Tables) -> list[Estimate]:
    """The variance of each term from its own seeds, with Holm's correction."""
    spreads, seeds = _spreads(terms, tables), len(tables[BASE])
    return _tested(spreads, [spread.between_seeds / seeds for spread in spreads], seeds - 1)


def as_limma(terms: Sequence[Term], tables: Tables) -> list[Estimate]:
    """The terms' variances drawn towards one prior, which is fitted by moments (Smyth, 2004). It knows no outliers."""
    if len(terms) == 1:
        return each_alone(terms, tables)
    spreads, seeds = _spreads(terms, tables), len(tables[BASE])
    variances, degrees = np.array([max(spread.between_seeds, 1e-8) for spread in spreads]), seeds - 1
    logs = np.log(variances) - digamma(degrees / 2) + np.log(degrees / 2)
    excess = np.mean((logs - logs.mean()) ** 2) * len(logs) / (len(logs) - 1) - polygamma(1, degrees / 2)
    prior_degrees = np.interp(excess, VARIANCES_OF_LOGS, DEGREES)
    prior = np.exp(logs.mean() + digamma(prior_degrees / 2)) / (prior_degrees / 2)
    variances = (prior_degrees * prior + degrees * variances) / (prior_degrees + degrees)
    return _tested(spreads, variances / seeds, min(prior_degrees + degrees, degrees * len(terms)))


def _spreads(terms: Sequence[Term], tables: Tables) -> list[Spread]:
    return [Spread.of(np.sum([weight * tables[arm] for arm, weight in term.weights.items()], 0)) for term in terms]


def _tested(spreads: Sequence[Spread], variances: Iterable[float], degrees: float) -> list[Estimate]:
    noises = [
        Noise.single(variance, degrees).plus(one.of_rows) for one, variance in zip(spreads, variances, strict=True)
    ]
    p_values = statistics.holm([noise.p_value(one.mean) for one, noise in zip(spreads, noises, strict=True)])
    return [
        Estimate(one.mean, one.mean - noise.half_width(LEVEL), one.mean + noise.half_width(LEVEL), p_value)
        for one, noise, p_value in zip(spreads, noises, p_values, strict=True)
    ]


def true_accuracy(logit: float, spread: float) -> float:
    return float(np.average(expit(logit + np.hypot(ROW_SPREAD, spread) * NORMAL), weights=NORMAL_WEIGHTS))


@functools.cache
def logit_for(accuracy: float, spread: float) -> float:
    """A noisier arm needs a higher one for the same accuracy."""
    return float(optimize.brentq(lambda logit: true_accuracy(logit, spread) - accuracy, -20, 20))


def draw(scenario: Scenario, drop: float, rows: int, rng: np.random.Generator) -> Tables:
    """All arms have the same true accuracy, but for the first after the base, which has `drop` less."""
    ease = rng.normal(0, ROW_SPREAD, rows) + rng.normal(0, scenario.shared, (scenario.seeds, 1))
    family_luck = rng.normal(0, scenario.of_family, (2, scenario.seeds, 1))
    family_draws = rng.random((2, scenario.seeds, rows))
    tables = {}
    for place, spread in enumerate(scenario.spreads):
        accuracy = true_accuracy(MEAN_LOGIT, 0) - drop * (place == 1)
        logits = logit_for(accuracy, math.hypot(spread, scenario.shared, scenario.of_family)) + ease
        logits += family_luck[place % 2] + rng.normal(0, spread, (scenario.seeds, 1))
        draws = rng.random(logits.shape)
        if scenario.shared_rows:
            draws = np.where(rng.random(logits.shape) < scenario.shared_rows, family_draws[place % 2], draws)
        tables[f"arm {place}" if place else BASE] = (draws < expit(logits)).astype(float)
    return tables


def terms_for(scenario: Scenario) -> list[Term]:
    arms = [BASE, *(f"arm {place}" for place in range(1, len(scenario.spreads)))]
    design = Design({"a": tuple(range(len(arms) // 2)), "family": (0, 1)}, tuple(arms))
    return [*map(Term.of_arm, arms[1:]), *(grid_terms(design) if scenario.is_grid else ())]


def simulate(scenario: Scenario, method: Method, repeats: int, rows: int = ROWS, drop: float = 0.08) -> Rates:
    """Every method gets the same studies."""
    rng, terms = np.random.default_rng(14), terms_for(scenario)
    found, alarms, covered = [], [], []
    for _ in range(repeats):
        dropped = method(terms, draw(scenario, drop, rows, rng))[0]
        found.append(_is_significant(dropped) and dropped.mean < 0)
        equal = method(terms, draw(scenario, 0, rows, rng))
        alarms.append(any(map(_is_significant, equal)))
        covered.append([(low or 0) <= 0 <= (high or 0) for _, low, high, _ in equal])
    by_term = np.mean(covered, axis=0)
    return Rates(float(np.mean(found)), float(np.mean(alarms)), by_term.mean(), by_term.min())


def accuracy_coverage(seeds: int, spread: float, repeats: int, rows: int = ROWS) -> float:
    rng, truth = np.random.default_rng(14), true_accuracy(MEAN_LOGIT, 0)
    intervals = [statistics.accuracy(draw(Scenario([spread], seeds), 0, rows, rng)[BASE]) for _ in range(repeats)]
    return float(np.mean([(low or 0) <= truth <= (high or 0) for _, low, high, _ in intervals]))


def advice(scenario: Scenario, drop: float, repeats: int) -> tuple[float, float, int, float]:
    """The median detectable difference and the power at it; the median seeds asked for a drop, and the power then."""
    rng, terms = np.random.default_rng(15), terms_for(scenario)
    studies = (draw(scenario, drop, ROWS, rng) for _ in range(repeats))
    firsts = [compare(terms, {arm: dict(enumerate(table)) for arm, table in tables.items()})[0] for tables in studies]
    detectable = float(np.median([first.detectable or 0 for first in firsts]))
    seeds = int(np.median([first.seeds_needed or np.inf for first in firsts if (first.p_value or 0) >= LEVEL]))
    at_detectable = simulate(scenario, moderated, repeats, drop=detectable).power
    return (
        detectable,
        at_detectable,
        seeds,
        simulate(scenario._replace(seeds=seeds), moderated, repeats, drop=drop).power,
    )


def _is_significant(estimate: Estimate) -> bool:
    return estimate.p_value is not None and estimate.p_value < LEVEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--repeats", type=int, default=2000, help="studies of each kind; fewer where there are 100 arms"
    )
    repeats = parser.parse_args().repeats

    print("A true drop of 8 points; 3 seeds and a seed spread of 0.1, unless said. In threes: ours, each alone, limma.")
    print(f"{'':32}{'power':20}{'false alarms':20}{'coverage':20}worst term's coverage")
    for name, scenario in SCENARIOS.items():
        count = min(repeats, 13 * repeats // len(scenario.spreads))
        rates = [simulate(scenario, method, count) for method in (moderated, each_alone, as_limma)]
        print(
            f"{name:32}" + "".join("{:.3f} {:.3f} {:.3f}   ".format(*row) for row in zip(*rates, strict=True)),
            flush=True,
        )

    print("\nCoverage of one arm's accuracy, at seed spreads of 0, 0.1 and 0.4")
    for seeds in (3, 5, 10):
        print(f"{seeds:2} seeds", *(f"{accuracy_coverage(seeds, spread, repeats):.3f}" for spread in (0, 0.1, 0.4)))

    detectable, power, seeds, settled = advice(SCENARIOS["12 arms"], 0.04, repeats // 4)
    print(f"\nWith 12 arms, the report calls {100 * detectable:.1f} points detectable. The power there is {power:.2f}.")
    print(f"For an undecided drop of 4 points it asks for {seeds} seeds. The power with those is {settled:.2f}.")


if __name__ == "__main__":
    main()
