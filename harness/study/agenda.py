"""Which new jobs a plan still asks for, given the record: each search's trials, then each arm's seeds."""

import itertools

from dsrlm.config.settings import Settings, effective
from dsrlm.training import identity
from dsrlm.utils.errors import UserError
from dsrlm.utils.process import forget_files
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.search.sampler import next_point
from harness.spec.plan import Arm, Plan
from harness.spec.schema import BASE
from harness.spec.space import all_points
from harness.study.comparability import Inputs


class Agenda:
    def __init__(self, plan: Plan, record: Record, inputs: Inputs) -> None:
        self.plan, self.record, self.inputs = plan, record, inputs
        self._budgets = {arm.name: self._budget(arm) for arm in plan.arms}
        self._seed_jobs: dict[str, Job] = {}  # what an arm's seeds share, once its search is over

    def size(self) -> int:
        return sum(self.trials_left(arm) + len(self._seeds_left(arm)) for arm in self.plan.arms)

    def trials_left(self, arm: Arm) -> int:
        return max(0, self._budgets[arm.name] - len(self.record.select("trial", arm.name))) if arm.space else 0

    def next_job(self) -> Job | None:
        """It is `failed` at once if its settings lie between the corners that the plan checked, and cannot be."""
        for arm in self.plan.arms:
            if self.trials_left(arm):
                trials = self.record.select("trial", arm.name)
                params = next_point(arm.space, arm.start_from, trials, self.plan.search)
                if params is not None:
                    return self._with_settings(Job(arm=arm.name, kind="trial", number=len(trials)), arm, params)
                self._budgets[arm.name] = len(trials)
        # Seed by seed, so that a half-finished ablation already compares all its arms.
        seeds_left = {arm.name: self._seeds_left(arm) for arm in self.plan.arms}
        for seed, name in itertools.product(self.plan.seeds, seeds_left):
            if seed in seeds_left[name]:
                job = self._seed_jobs[name]
                return job.changed(number=seed, settings={**job.settings, "train.seed": seed} if job.settings else {})
        return None

    def close_searches(self, unfinished: set[str]) -> None:
        """Fixes the seeds' settings of each arm whose search is over. `unfinished` are the keys of jobs under way."""
        if not self.plan.seeds:
            return
        for arm in self.plan.arms:
            # The base comes first, as each arm is compared with it.
            if arm.name in self._seed_jobs or (arm.name != BASE and BASE not in self._seed_jobs):
                continue
            searched = arm if arm.space else self.plan.arms[0]
            trials = self.record.select("trial", searched.name)
            if self.trials_left(searched) or any(job.key in unfinished for job in trials):
                continue
            if searched.space and not ranked(trials):
                continue
            params = ranked(trials)[0].params if searched.space else {}
            job = self._seed_jobs[arm.name] = self._with_settings(Job(arm=arm.name, kind="seed", number=0), arm, params)
            if arm.name != BASE and job.settings == self._seed_jobs[BASE].settings:
                arms = self.record.metadata.arms
                self.record.update(arms={**arms, arm.name: arms[arm.name].changed(equals_base=True)})

    def _budget(self, arm: Arm) -> int:
        points = all_points(arm.space) if arm.space else None
        different = len({frozenset(point.items()) for point in points}) if points else self.plan.search.trials
        return min(different, self.plan.search.trials)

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
