"""All the numbers of a study that the terminal and the report present, gathered from its record."""

import functools
from collections import defaultdict
from pathlib import Path

from dsrlm.config.settings import Settings
from dsrlm.training.integrity import read_run
from harness.analysis import counted, statistics
from harness.analysis.comparisons import Comparison, compare
from harness.analysis.curves import Curve
from harness.analysis.effects import effects_of
from harness.analysis.estimates import Estimates, estimate_effects
from harness.analysis.statistics import Estimate
from harness.analysis.terms import terms_of
from harness.record import artifacts
from harness.record.leaders import leaders, scores_over_seeds
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.spec.schema import BASE


class Findings:
    def __init__(self, record: Record) -> None:
        self.record, self.study, self.kind = record, record.metadata, record.metadata.kind
        self.trials = record.select("trial", BASE) if self.kind == "sweep" else []
        self.space = self.study.arms[BASE].space
        self.winner = counted.winner(record)
        self.leaders = leaders(record) if self.kind == "sweep" else []
        self.over_seeds = scores_over_seeds(record)  # of a sweep's tied leaders
        self.seeds = [] if self.kind == "sweep" else record.seeds()
        self.lost = [job for job in self.seeds if job.state in ("diverged", "failed")]
        self.damaged: list[Job] = []
        self._tested_by_arm: dict[str, list[Job]] = defaultdict(list)
        for job in sorted(ranked(self.seeds), key=lambda job: job.number):
            (self._tested_by_arm[job.arm] if counted.is_tested(record, job) else self.damaged).append(job)

        self.ours = self._our_curves()
        self.references = [Curve.of_metrics(job.arm, job.metrics) for job in record.select("reference")]
        self.published = [Curve.of_metrics(f"{name} (published)", metrics) for name, metrics, _ in self.study.published]
        self._accuracies = {curve.name: curve.overall for curve in self.ours}
        self.steps = {arm: {job.reports[-1].step for job in self._tested(arm)} for arm in self.study.arms}

        comparisons = self._compare() if self.kind == "ablation" else []
        self.of_arms = {one.term.name: one for one in comparisons if one.term.kind == "arm"}  # against the base
        # Those of effects.csv. A grid has its effects there, in place of its arms.
        of_grid = {name for name, arm in self.study.arms.items() if self.study.design.is_named_by(name, arm.own)}
        self.terms = [one for one in comparisons if one.term.kind != "arm" or one.term.name not in of_grid]
        self.effects = effects_of(record)
        # The training whose rules and failures are shown: the sweep's leader, or the base's first seed.
        self.featured = next(iter(self.leaders or self._tested(BASE)), None)

    @functools.cached_property
    def estimates(self) -> Estimates | None:
        return estimate_effects(self.space, self.trials, self.leaders[0]) if self.leaders else None

    def accuracy_at(self, point: Settings) -> Estimate | None:
        """Of a combination of the grid."""
        return self._accuracies.get(self.study.trained_as(self.study.design.arm_at(point)))

    def settings_of(self, arm: str) -> Settings:
        """As they ran, or else as far as they are planned."""
        trained = self._tested(self.study.trained_as(arm))
        return trained[0].settings if trained else self.study.arms[arm].signature

    def featured_folder(self) -> Path | None:
        """None unless its files are whole."""
        if not (job := self.featured):
            return None
        folder, tested = self._folder_of(job), job.kind == "seed" or job == self.winner
        return None if artifacts.damage(folder, job, tested, with_weights=False) else folder

    def results_by_code(self) -> dict[str, list[str]]:
        """By a code's id, the names of the jobs that it has worked on. The earliest code comes first."""
        names = defaultdict(list)
        for job in (*self.record.select("trial"), *self.record.select("seed")):
            for code_id in job.codes:
                names[code_id].append(job.name)
        return {code_id: names[code_id] for code_id in self.study.codes if code_id in names}

    def _folder_of(self, job: Job) -> Path:
        return self.record.folder / "best" if job == self.winner else self.record.folder_of(job)

    def _tested(self, arm: str) -> list[Job]:
        return self._tested_by_arm.get(arm, [])

    def _our_curves(self) -> list[Curve]:
        if self.winner:
            return [Curve.of_jobs(f"trial {self.winner.number}", [self.winner], self._folder_of, statistics.one_model)]
        arms = {arm: self._tested(arm) for arm in self.study.arms}
        if self.kind == "final":
            model = self.study.arms[BASE].signature["model.kind"]
            arms = {f"{'DSR-LM' if model == 'dsr' else model} (ours)": arms[BASE]}
        return [Curve.of_jobs(name, jobs, self._folder_of, statistics.accuracy) for name, jobs in arms.items() if jobs]

    def _compare(self) -> list[Comparison]:
        folders = {curve.name: self._folder_of(self._tested(curve.name)[0]) for curve in self.ours}
        return compare(
            terms_of(self.study, {arm: self.settings_of(arm) for arm in folders}),
            {curve.name: curve.answers for curve in self.ours},
            rows={arm: read_run(folder).get("test_checksum", "") for arm, folder in folders.items()},
            incomplete={job.arm for job in self.lost},
        )
