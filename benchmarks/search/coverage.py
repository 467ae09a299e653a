"""How often the intervals that a report estimates from the trials alone hold the truth, on LCBench's curves."""

import numpy as np

from benchmarks.search.problems import Problem, lcbench, task_numbers
from benchmarks.search.searches import Ours
from benchmarks.search.simulation import Conditions, play
from dsrlm.utils.command import Parser, run_command, user_path
from harness.analysis.estimates import estimate_effects
from harness.analysis.statistics import Estimate
from harness.record.types import ranked
from harness.spec.variants import variants

TRIALS, SEEDS, NOISE = 40, 3, 0.01


def terms_of(problem: Problem, seed: int) -> list[tuple[float, ...]]:
    """Each has its estimate and interval, and its true difference: where the trials are compared, and at the end."""
    search = Ours(problem.space, (), 1000 * seed + problem.number)
    for _ in play(search, problem, Conditions(noise=NOISE), np.random.default_rng([problem.number, seed])):
        if len(search.trials) > TRIALS and ranked(search.trials):
            break
    winner = ranked(search.trials)[0]
    estimates = estimate_effects(problem.space, search.trials, winner)
    points = [variant.point for variant in variants(problem.space, winner.params)]
    base, *others = np.maximum.accumulate(problem.curves([winner.params, *points]), axis=1)
    compared = round(estimates.progress * len(base)) - 1
    return [
        (estimate.mean, estimate.low or 0, estimate.high or 0, *(curve - base)[[compared, -1]])
        for (_, estimate), curve in zip(estimates.terms, others, strict=True)
        if isinstance(estimate, Estimate)
    ]


def main() -> None:
    parser = Parser("benchmarks.search.coverage", __doc__)
    parser.add_argument("curves", type=user_path, help="the folder of LCBench's surrogate")
    parser.add_argument("--tasks", type=task_numbers, metavar="1,4,...", help="(default: the 22 checking tasks)")
    arguments = parser.parse_args()
    problems = lcbench(arguments.curves, arguments.tasks)
    terms = [term for problem in problems for seed in range(SEEDS) for term in terms_of(problem, seed)]
    mean, low, high, there, at_the_end = np.array(terms).T
    clear = (low > 0) | (high < 0)
    print(f"{len(terms)} terms, of which {clear.mean():.0%} have an interval that leaves out 0")
    for name, truth in (("Where the trials are compared", there), ("At the end", at_the_end)):
        covered, signs = ((low <= truth) & (truth <= high)).mean(), (mean * truth > 0)[clear].mean()
        print(f"{name}: {covered:.0%} of all intervals hold the truth, and {signs:.0%} of those terms have its sign")


if __name__ == "__main__":
    run_command(main)
