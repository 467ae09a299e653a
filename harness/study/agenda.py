"""Which new jobs a plan still asks for, given the record: each search's trials, then each arm's seeds."""

import itertools

from dsrlm.config.settings import Settings, effective
from dsrlm.training import identity
from dsrlm.utils.errors import UserError
from dsrlm.utils.process import forget_files
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.spec.plan import Arm, Plan
from harness.spec.schema import BASE
from harness.spec.space import SEED
from harness.study.comparability import Inputs
from harness.study.search import ArmSearch


class Agenda:
    def __init__(self, plan: Plan, record: Record, inputs: Inputs) -> None:
        self.plan, self.record, self.inputs = plan, record, inputs
        self.searches = {arm.name: ArmSearch(plan, arm, record) for arm in plan.arms if arm.space}
        self._seed_jobs: dict[str, Job] = {}  # what an arm's seeds share, once its search is over
        self._tie_breakers: list[Job] = []  # the seeds that a sweep's tied leaders still need

    def size(self) -> int:
        trials = sum(search.trials_left() for search in self.searches.values())
        return trials + len(self._tie_breakers) + sum(len(self._seeds_left(arm)) for arm in self.plan.arms)

    def seeds_to_come(self) -> list[str]:
        """The arm of each seed that has yet to start, in their order. Unlike `size`, it looks past the searches."""
        if self.plan.kind == "sweep":
            return [BASE] * len(self._tie_breakers)
        taken = {(job.arm, job.number) for job in self.record.select("seed")}
        arms = [arm.name for arm in self.plan.arms if not self.record.metadata.arms[arm.name].equals_base]
        return [arm for seed, arm in itertools.product(self.plan.seeds, arms) if (arm, seed) not in taken]

    def next_job(self) -> Job | None:
        """It is `failed` at once if its settings lie between the corners that the plan checked, and cannot be."""
        for name, search in self.searches.items():
            if search.trials_left() and (params := search.next_point()) is not None:
                return self._with_settings(Job(arm=name, kind="trial", number=len(search.trials())), search.arm, params)
        if self._tie_breakers:
            return self._tie_breakers.pop(0)
        # Seed by seed, so that a half-finished ablation already compares all its arms.
        seeds_left = {arm.name: self._seeds_left(arm) for arm in self.plan.arms}
        for seed, name in itertools.product(self.plan.seeds, seeds_left):
            if seed in seeds_left[name]:
                return _with_seed(self._seed_jobs[name], seed)
        return None

    def close_searches(self, unfinished: set[str]) -> None:
        """Fixes the seeds' settings of each arm whose search is over. `unfinished` are the keys of jobs under way."""
        if self.plan.kind == "sweep":
            self._tie_breakers = self._seeds_of_tied_leaders() if self._is_over(self.plan.arms[0], unfinished) else []
        if not self.plan.seeds:
            return
        for arm in self.plan.arms:
            # The base comes first, as each arm is compared with it.
            if arm.name in self._seed_jobs or (arm.name != BASE and BASE not in self._seed_jobs):
                continue
            searched = arm if arm.space else self.plan.arms[0]
            trials = self.record.select("trial", searched.name)
            if not self._is_over(searched, unfinished) or (searched.space and not ranked(trials)):
                continue
            params = ranked(trials)[0].params if searched.space else {}
            job = self._seed_jobs[arm.name] = self._with_settings(Job(arm=arm.name, kind="seed", number=0), arm, params)
            if arm.name != BASE and job.settings == self._seed_jobs[BASE].settings:
                arms = self.record.metadata.arms
                self.record.update(arms={**arms, arm.name: arms[arm.name].changed(equals_base=True)})

    def is_closed(self, arm: str) -> bool:
        """Whether its seeds have their settings, so that its search can never go on."""
        return arm in self._seed_jobs

    def _is_over(self, arm: Arm, unfinished: set[str]) -> bool:
        search = self.searches.get(arm.name)
        return not search or not (search.trials_left() or any(job.key in unfinished for job in search.trials()))

    def _seeds_of_tied_leaders(self) -> list[Job]:
        jobs = []
        for trial, seed in self.searches[BASE].further_seeds():
            job = Job(arm=BASE, kind="seed", number=seed, of_trial=trial.number)
            if job.key not in self.record.jobs:
                jobs.append(_with_seed(self._with_settings(job, self.plan.arms[0], trial.params), seed))
        return jobs

    def _seeds_left(self, arm: Arm) -> list[int]:
        if arm.name not in self._seed_jobs or self.record.metadata.arms[arm.name].equals_base:
            return []
        taken = {job.number for job in self.record.select("seed", arm.name)}
        return [seed for seed in self.plan.seeds if seed not in taken]

    def _with_settings(self, job: Job, arm: Arm, params: Settings) -> Job:
        try:
            config = arm.config(params)
            rows = self.inputs.of(config)[identity.VALIDATION_ROWS] if job.kind == "trial" else None
            if rows not in (None, self.record.metadata.arms[arm.name].identity[identity.VALIDATION_ROWS]):
                raise UserError("it has other validation rows than the other trials, and could not be compared")
        except UserError as error:
            # The cause may instead be a file that was edited a moment ago.
            first = arm.configs[0]
            forget_files()
            identity.check_unchanged(first, self.inputs.load(first).dataset.program, self.inputs.of(first))
            return job.changed(params=params, state="failed", own_fault=True, note=str(error))
        settings = effective(config)
        if not arm.space:  # of the base's result, only what this arm takes
            params = {key: value for key, value in params.items() if settings.get(key) == value}
        return job.changed(params=params, settings=settings)


def _with_seed(job: Job, seed: int) -> Job:
    return job.changed(number=seed, settings={**job.settings, SEED: seed} if job.settings else {})
