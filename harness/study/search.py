"""One arm's search within a study: when it starts no more trials, and which further seeds its tied leaders get."""

import math
import statistics

from dsrlm.config.settings import Settings
from harness.record import leaders
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.search.prior import prior_of
from harness.search.strategy import Decision, Strategy
from harness.spec.plan import Arm, Plan
from harness.spec.resources import slots
from harness.spec.space import SEED, SEEDS, all_points

MOST_FURTHER_SEEDS = 4  # of each tied leader
TIME_TO_FINISH = 1.5  # in trainings, for the last promotions


class ArmSearch:
    def __init__(self, plan: Plan, arm: Arm, record: Record) -> None:
        self.plan, self.arm, self.record = plan, arm, record
        self.stopped = ""  # why it starts no more trials, although search.trials would allow them
        self._strategy = Strategy(arm.space, prior_of(arm, plan.search, record.folder), plan.search)
        self._budget = plan.search.trials
        if points := all_points(arm.space):
            outside = sum(not job.lies_in(arm.space) for job in self.trials())
            self._budget = min(self._budget, len({frozenset(point.items()) for point in points}) + outside)

    def trials(self) -> list[Job]:
        return self.record.select("trial", self.arm.name)

    def trials_left(self) -> int:
        return 0 if self.stopped else max(0, self._budget - len(self.trials()))

    def next_point(self) -> Settings | None:
        point = self._strategy.next_point(self.trials())
        if point is None:
            self._budget = len(self.trials())
        elif (earlier := self.arm.earlier_sweep) and str(earlier) not in self.record.metadata.learnt_from:
            self.record.update(learnt_from=[*self.record.metadata.learnt_from, str(earlier)])
        return point

    def judge(self, job: Job) -> Decision:
        others = [other for other in self.trials() if other.key != job.key]
        return self._strategy.judge(job, others, ending=not self.trials_left())

    def promoted(self, owed: set[str]) -> Job | None:
        """`owed` are the keys of the trials that wait for a worker already."""
        trials = [job.resumed() if job.key in owed and job.paused else job for job in self.trials()]
        job = self._strategy.promoted(trials, ending=not self.trials_left())
        return job if job and job.paused else None  # one that is still saving its state has to wait

    def surplus(self) -> list[Job]:
        return [job for job in self._strategy.surplus(self.trials()) if job.paused]

    def review(self, seconds_left: float, latest: Job | None = None) -> None:
        """`latest` is a trial with a report that the record has yet to get."""
        patience, trials = self.plan.search.patience, self.trials()
        if len(trials) >= self._budget:
            self.stopped = ""
        elif patience and self._trials_without_gain() >= patience:
            self.stopped = f"The last {patience} trials have found nothing better. Raise search.patience to go on."
        elif self.plan.search.hours and seconds_left < self._seconds_to_end([*trials, *filter(None, [latest])]):
            self.stopped = "search.hours leaves no time for further trials. Raise it to go on."
        else:
            self.stopped = ""

    def further_seeds(self) -> list[tuple[Job, int]]:
        """The tied leaders, each with a seed that it is to be trained with. All get the same seeds."""
        tied = leaders.tied(self.record)
        # What former leaders were given is spent.
        spent = sum(seed.of_trial not in [job.number for job in tied] for seed in self.record.select("seed"))
        runs = max(0, self._seed_runs_after(sum(job.progress for job in self.trials())) - spent)
        tied = tied[:runs]
        if len(tied) < 2:
            return []
        count = min(runs // len(tied), MOST_FURTHER_SEEDS)
        return [(job, (job.settings[SEED] + more) % SEEDS) for more in range(1, count + 1) for job in tied]

    def most_further_seeds(self, spent: float) -> int:
        """Of all tied leaders together, after trials that add up to `spent` whole trainings."""
        return min(self._seed_runs_after(spent), leaders.MOST_TIED * MOST_FURTHER_SEEDS)

    def _seed_runs_after(self, spent: float) -> int:
        return math.ceil(self.plan.search.seed_share * spent) if self.plan.breaks_ties else 0

    def _trials_without_gain(self) -> int:
        """A change of the space is a fresh start."""
        if not (best := leaders.candidates(self.record, self.arm.name)):
            return 0
        return len(self.trials()) - max(best[0].number + 1, self.record.metadata.arms[self.arm.name].space_since)

    def _seconds_to_end(self, trials: list[Job]) -> float:
        """Or a search that runs out of time might have no complete trial, and would have no further seeds."""
        lengths = [job.reports[-1].cpu_seconds / job.reports[-1].progress for job in trials if job.reports]
        resources = self.plan.resources
        training = statistics.median(lengths or [0]) / (1 if resources.gpus else resources.cpus)  # the busy threads
        runs = self.most_further_seeds(sum(job.progress for job in trials))
        rounds = math.ceil(runs / max(1, slots(resources, self.plan.capacity))) if runs > 1 else 0
        if self.plan.search.pruner != "promotion":
            return training * rounds
        # On a crowded machine CPU time says too little, so half of the hours is kept for a first complete trial.
        reserve = 0 if ranked(trials) else (self.plan.search.hours or 0) * 3600 / 2
        return max(training * (TIME_TO_FINISH + rounds), reserve)
