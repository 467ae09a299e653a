"""How many whole trainings each search spends until it has finished one that is among the best 1% of random configs.

The last line is JSON: for each search the median, or the budget where half of its runs or more did not get there.
"""

import json
import os
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # before torch, for Optuna's GPSampler: its matrices are tiny

import numpy as np

from benchmarks.search.problems import Problem, lcbench, own_curves, task_numbers
from benchmarks.search.searches import SEARCHES
from benchmarks.search.simulation import Conditions, cost_to_target
from dsrlm.config.settings import Settings
from dsrlm.utils.command import Parser, run_command, user_path
from harness.cli.options import count

STARTS = 3
PRIORS = {"none": None, "good": (0.9, 0.97), "wrong": (0.0, 0.1)}  # between these quantiles of random configs


def starting_points(problem: Problem, prior: str, rng: np.random.Generator) -> Sequence[Settings]:
    if not (quantiles := PRIORS[prior]):
        return ()
    points = problem.random_points
    return [points[int(share * len(points))] for share in rng.uniform(*quantiles, STARTS)]


def costs(name: str, problems: Sequence[Problem], seeds: int, prior: str, conditions: Conditions) -> np.ndarray:
    found = []
    for problem in problems:
        for seed in range(seeds):
            rng = np.random.default_rng([problem.number, seed])
            # Each task has seeds of its own, or a lucky first draw would count once for every task.
            search = SEARCHES[name](problem.space, starting_points(problem, prior, rng), 1000 * seed + problem.number)
            found.append(cost_to_target(search, problem, conditions, rng))
    return np.array(found)


def main() -> None:
    parser = Parser("benchmarks.search", __doc__)
    parser.add_argument("curves", type=user_path, help="the folder of LCBench's surrogate, or own for DSR-LM's curves")
    parser.add_argument(
        "--tasks", type=task_numbers, metavar="1,4,...", help="of LCBench (default: the 22 checking tasks)"
    )
    parser.add_argument("--only", action="append", choices=SEARCHES, metavar="NAME", help=", ".join(SEARCHES))
    parser.add_argument("--seeds", type=count, default=10, help="for each task (default: 10)")
    parser.add_argument("--workers", type=count, default=1)
    parser.add_argument("--noise", type=float, default=0.0, help="of each training and each validation, such as 0.01")
    parser.add_argument("--prior", choices=PRIORS, default="none", help=f"{STARTS} starting points for every search")
    parser.add_argument("--budget", type=count, default=20, help="the trainings after which a search stops")
    parser.add_argument("--repeats", action="store_true", help="let a search get one of DSR-LM's curves again")
    arguments = parser.parse_args()
    own = arguments.curves == Path("own")
    if arguments.tasks if own else arguments.repeats:
        parser.error("--tasks is only for LCBench's curves, and --repeats only for DSR-LM's own")
    problems = [own_curves(arguments.repeats)] if own else lcbench(arguments.curves, arguments.tasks)
    conditions = Conditions(arguments.workers, arguments.noise, arguments.budget)

    warnings.simplefilter("ignore")  # Optuna calls its GPSampler experimental at every run
    medians = {}
    print(f"{'search':<18}{'median':>8}{'quartiles':>16}{'reach it':>10}{'CPU s':>8}")
    for name in arguments.only or SEARCHES:
        started = time.process_time()
        found = costs(name, problems, arguments.seeds, arguments.prior, conditions)
        low, median, high = np.quantile(found.clip(max=conditions.budget), [0.25, 0.5, 0.75])
        medians[name] = round(float(median), 2)
        reached, seconds = np.isfinite(found).mean(), time.process_time() - started
        print(f"{name:<18}{median:>8.2f}{f'{low:.1f} to {high:.1f}':>16}{reached:>10.0%}{seconds:>8.0f}", flush=True)
    print(json.dumps(medians))


if __name__ == "__main__":
    run_command(main)
