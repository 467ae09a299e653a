"""How many training steps each sampler and pruner needs to reach the best score of 60 unpruned random trials.

The trials are real trainings in the graph task's shipped space, on a share of its data, one at a time.
"""

import itertools
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

from dsrlm.config.settings import Settings, parse_assignments
from dsrlm.training import data
from dsrlm.training.progress import Report
from dsrlm.training.trainer import Trainer
from dsrlm.utils.command import Parser, run_command
from harness.record.types import Job, State, ranked
from harness.search.pruner import should_prune
from harness.search.sampler import next_point
from harness.spec.plan import Arm
from harness.spec.planning import plan_sweep, planner
from harness.spec.resources import this_machine
from harness.spec.schema import Search, SweepSpec

RANDOM_TRIALS = 60
GIVE_UP_AT = 0.5  # of the random search's steps
SMALL = {"data.fraction": 0.1, "data.eval_rows": 25}


class Curves:
    """Trains a point only as far as someone asks, and never twice."""

    def __init__(self, arm: Arm) -> None:
        self.arm = arm
        self.trainers: dict[str, Trainer] = {}

    def reports(self, point: Settings) -> Iterator[list[Report]]:
        if str(point) not in self.trainers:
            config = self.arm.config(point)
            self.trainers[str(point)] = Trainer(config, data.load(config).dataset)
        trainer = self.trainers[str(point)]
        for count in range(1, len(trainer.stops) + 1):
            if len(trainer.reports) < count:
                trainer.advance()
            yield trainer.reports[:count]


def run_search(curves: Curves, search: Search) -> Iterator[tuple[int, float]]:
    """After each trial, the steps spent and the best complete score. No starting point helps it."""
    trials: list[Job] = []
    while point := next_point(curves.arm.space, (), trials, search):
        state: State = "complete"
        for reports in curves.reports(point):
            if should_prune(reports, trials, search.pruner):
                state = "pruned"
                break
        trials.append(Job(arm="", kind="trial", number=len(trials), params=point, state=state, reports=tuple(reports)))
        yield sum(job.reports[-1].step for job in trials), ranked(trials)[0].score or 0


def main() -> None:
    parser = Parser("benchmarks.search", __doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_set_option()
    arguments = parser.parse_args()
    make_plan = planner(SweepSpec, Path("clutrr_graph"), {}, plan_sweep, SMALL | parse_assignments(arguments.set))
    plan = make_plan([this_machine()])

    shares: dict[str, list[float]] = {}
    for seed in range(arguments.seeds):
        curves = Curves(plan.arms[0])
        # With the contenders' seed, they would be handed the reference's own best point.
        reference = Search(seed=seed + 1000, sampler="random", pruner="none")
        *_, (budget, target) = itertools.islice(run_search(curves, reference), RANDOM_TRIALS)
        for sampler, pruner in itertools.product(("tpe", "random"), ("halving", "median", "none")):
            progress = run_search(curves, Search.model_validate({"seed": seed, "sampler": sampler, "pruner": pruner}))
            steps, best = next(
                (steps, best) for steps, best in progress if best >= target or steps > GIVE_UP_AT * budget
            )
            shares.setdefault(f"{sampler}, {pruner}", []).append(steps / budget if best >= target else math.inf)
        print(
            f"seed {seed}: {RANDOM_TRIALS} random trials reach {target:.4f} in {budget} steps",
            {k: round(v[-1], 3) for k, v in shares.items()},
            flush=True,
        )
    print(f"share of those steps needed (inf: over {GIVE_UP_AT})")
    for name, values in shares.items():
        print(f"{name:<16} median {statistics.median(values):.2f}  by seed", *(f"{value:.2f}" for value in values))


if __name__ == "__main__":
    run_command(main)
