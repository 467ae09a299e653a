"""All of one search's decisions, by whichever sampler and pruner its spec names. The benchmark drives this too."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from dsrlm.config.settings import Settings
from harness.record.types import Job
from harness.search.cube import Cube
from harness.search.forecast import Prior
from harness.search.promotion import Promotions
from harness.search.pruner import should_prune
from harness.search.rungs import rung_of
from harness.search.sampler import next_point
from harness.spec.schema import Search
from harness.spec.space import Space

Method = TypeVar("Method", bound=Callable[..., Any])
# The matrices are small, and the other cores belong to the trainings.
on_one_thread: Callable[[Method], Method] = ThreadpoolController().wrap(limits=1, user_api="blas")


class Decision(Enum):
    """What becomes of a trial after a result."""

    CONTINUE = "continue"
    PAUSE = "pause"  # it gives up its worker, and keeps its checkpoint
    STOP = "stop"


class Strategy:
    """Each method takes all the trials so far. `ending` says that no new one will start."""

    def __init__(self, space: Space, prior: Prior, search: Search) -> None:
        self._cube, self._prior, self._search = Cube(space), prior, search

    @on_one_thread
    def next_point(self, trials: Sequence[Job]) -> Settings | None:
        return next_point(self._cube, self._prior, trials, self._search)

    @on_one_thread
    def judge(self, job: Job, others: Sequence[Job], ending: bool) -> Decision:
        """Of a trial that has just reported, and has further to go."""
        if self._search.pruner != "promotion":
            return Decision.STOP if should_prune(job.reports, others, self._search.pruner) else Decision.CONTINUE
        *_, before, now = [0, *(rung_of(report.progress) for report in job.reports[-2:])]
        if now == before:
            return Decision.CONTINUE
        job = job.changed(awaits_promotion=True)
        trials = sorted([*others, job], key=lambda trial: trial.number)
        promotions = Promotions(self._cube, self._prior, trials, ending)
        if now < promotions.first_rung or promotions.next() is job:
            return Decision.CONTINUE
        return Decision.STOP if job in promotions.surplus() else Decision.PAUSE

    @on_one_thread
    def promoted(self, trials: Sequence[Job], ending: bool) -> Job | None:
        """The paused trial that should go on, ahead of any new one."""
        if not any(job.awaits_promotion for job in trials):  # as with every other pruner
            return None
        return Promotions(self._cube, self._prior, trials, ending).next()

    @on_one_thread
    def surplus(self, trials: Sequence[Job]) -> list[Job]:
        """The paused trials that should be pruned for good."""
        return Promotions(self._cube, self._prior, trials, ending=False).surplus()
