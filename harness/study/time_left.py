"""How long a study's trainings will still take: the work that is left, dealt out to its workers."""

import heapq
import math
from collections.abc import Iterable, Sequence

from dsrlm.utils.progress_lines import Bound, TimeLeft
from harness.record import leaders
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.spec.schema import BASE
from harness.study.comparability import can_be_pruned
from harness.study.controller import Controller
from harness.study.costs import Costs, sizes_of
from harness.study.search import ArmSearch
from harness.study.stopwatch import Running

LEAST_JUDGED = 4  # trials, before it shows how much a pruner saves
LATEST_TRIALS = 50
# A pruned search spends about this many times its earliest stop on a trial. That counts as much as so many trials.
USUAL_STOPS, USUAL_TRIALS = 3, 10


class Estimator:
    """It changes nothing, and may be asked from any thread."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self._sizes = controller, sizes_of(controller.plan, controller.inputs)
        pruning = controller.plan.search.pruner != "none"
        self._pruned_arms = {arm.name for arm in controller.plan.arms if pruning and arm.space and can_be_pruned(arm)}
        self._most_at_once = 1

    def time_left(self, record: Record, running: Sequence[Running], waiting: Sequence[Job]) -> TimeLeft | None:
        """`record` is a copy that holds still. None while nothing can be said."""
        estimate = self._estimate(record, running, waiting)
        allowed = max(0.0, self._controller.seconds_allowed())
        if estimate and estimate.seconds <= allowed:
            return estimate
        if math.isinf(allowed):
            return None
        return TimeLeft(allowed, "about" if estimate and estimate.bound != "at most" else "at most")

    def _estimate(self, record: Record, running: Sequence[Running], waiting: Sequence[Job]) -> TimeLeft | None:
        plan, agenda = self._controller.plan, self._controller.agenda
        costs = Costs(self._sizes, record.jobs.values(), running)
        if not costs.any_known:
            return None
        begun = [*running, *(Running(job, 0 if job.state == "complete" else job.progress) for job in waiting)]
        searching = {job.arm for job, *_ in begun if job.kind == "trial"}
        searches = {arm: search for arm, search in agenda.searches.items() if arm in searching or search.trials_left()}
        found = {arm: self._share_of_a_trial(record, arm) for arm in searches}
        shares = {arm: share or 1.0 for arm, share in found.items()}

        under_way = [_rest_of(entry, costs, shares.get(entry.job.arm, 1.0)) for entry in begun]
        trials, trainings_spent = [], sum(job.progress for job in record.select("trial"))
        for arm, search in searches.items():
            to_come = [shares[arm]] * search.trials_left() + _last_promotions(record, search)
            trials += [share * costs.of(arm) for share in to_come]
            trainings_spent += sum(to_come)
        arms_of_seeds = agenda.seeds_to_come()
        if plan.kind == "sweep" and searches:
            arms_of_seeds = [BASE] * _tie_breakers(record, searches[BASE], trainings_spent)
        seeds = [costs.of(arm) for arm in arms_of_seeds]
        phases = [under_way + trials, seeds] if searches else [under_way + seeds]  # seeds wait for the searches

        too_high = None in found.values() or bool(plan.search.patience and trials)
        if too_high and costs.too_low:
            return None
        bound: Bound = "at most" if too_high else "at least" if costs.too_low else "about"
        workers = self._workers(running)
        return TimeLeft(sum(_span(phase, workers) for phase in phases), bound)

    def _workers(self, running: Sequence[Running]) -> int:
        """Others may hold part of the cluster, so only as many count as have been seen at work together."""
        self._most_at_once = max(self._most_at_once, len(running))
        packing = self._controller.packing
        shares = [packing.granted[job.key] for job, *_ in running if job.key in packing.granted]
        return min(self._most_at_once, max(map(packing.at_once, shares), default=self._most_at_once))

    def _share_of_a_trial(self, record: Record, arm: str) -> float | None:
        """Of a whole training, on average. None until the pruner has judged a few."""
        if arm not in self._pruned_arms:
            return 1.0
        trials = [job for job in record.select("trial", arm) if job.reports][-LATEST_TRIALS:]
        stops = [job.progress for job in trials if job.state != "running"]
        if len(stops) < LEAST_JUDGED:
            return None
        # Early on, few trials have been let through to their end, and their mean alone would promise too much.
        usual = min(1.0, USUAL_STOPS * min(stops))
        return (sum(job.progress for job in trials) + USUAL_TRIALS * usual) / (len(trials) + USUAL_TRIALS)


def _rest_of(entry: Running, costs: Costs, share: float) -> float:
    job, progress = entry.job, entry.progress
    if job.kind == "test":
        return 0.0
    whole = costs.of(job.arm)
    if job.kind == "trial" and progress < share < 1:
        return (share - progress) * whole
    usual = (1 - min(progress, job.progress)) * whole - entry.stretch_seconds
    return max(usual, (1 - progress) * entry.all_steps_seconds)


def _last_promotions(record: Record, search: ArmSearch) -> list[float]:
    """When no new trial can start, paused ones are finished: about one, or all while they have no rival."""
    trials = record.select("trial", search.arm.name)
    rests = sorted(1 - job.progress for job in trials if job.paused and job.awaits_promotion)
    if ranked(trials):
        return rests[:1] if search.trials_left() else []
    return rests


def _tie_breakers(record: Record, search: ArmSearch, trainings_spent: float) -> int:
    """Until the search is over, a tie is taken to be as likely as not."""
    runs = search.most_further_seeds(trainings_spent) - len(record.select("seed"))
    if runs < 2:
        return 0
    return runs if len(leaders.tied(record)) > 1 else runs // 2


def _span(durations: Iterable[float], workers: int) -> float:
    """Until the last ends, if each starts as soon as a worker is free."""
    free_at = [0.0] * workers
    for seconds in durations:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)
