"""What each searched setting is worth: each variant against the sweep's winner, paired by seed and validation row."""

from collections import Counter
from typing import NamedTuple

from dsrlm.training.integrity import VAL_PREDICTIONS
from dsrlm.utils.errors import UserError
from harness.analysis import counted, statistics
from harness.analysis.comparisons import Comparison, Verdict, compare
from harness.analysis.curves import Curve
from harness.analysis.statistics import Estimate
from harness.record import artifacts
from harness.record.storage import Record
from harness.record.types import Job
from harness.spec.schema import BASE
from harness.spec.variants import Variant, variants

COLUMNS = ("term", "difference", "low", "high", "p_value")
Row = tuple[str, *tuple[float | None, ...]]


class Effect(NamedTuple):
    term: str
    accuracy: float | None = None  # the mean over its complete seeds
    seeds: int = 0  # that the difference is over
    difference: Estimate | None = None  # from the winner, with the corrected p-value
    verdict: Verdict | None = None
    note: str = ""  # why a number is missing


class Effects:
    """The terms follow from the space as it is now, so one that a change of the space has ended is never shown."""

    def __init__(self, sweep: Record, winner: Job, record: Record) -> None:
        self.record, self.winner = record, winner
        study = record.metadata
        wanted = list(variants(sweep.metadata.arms[BASE].space, winner.params))
        planned = [v.term for v in wanted if v.term in study.arms and study.arms[v.term].own == v.changes]
        self._jobs = {arm: record.select("seed", arm) for arm in (BASE, *planned)}
        self._curves = {arm: curve for arm in self._jobs if (curve := self._curve(arm))}

        equal = [term for term in planned if study.arms[term].equals_base]
        comparisons = compare(
            [curve for arm, curve in self._curves.items() if self._paired_seeds(arm)],
            family=[v.term for v in wanted if v.term not in (*equal, *study.invalid)],
            other_rows=set(),
            incomplete={arm for arm, jobs in self._jobs.items() if any(map(_is_lost, jobs))},
        )
        self._comparisons = {comparison.curve.name: comparison for comparison in comparisons}
        self.base = self._effect(BASE)
        self.terms = [self._of_variant(variant, equal) for variant in wanted]
        self.finished = bool(study.concluded) and all(v.term in (*planned, *study.invalid) for v in wanted)
        self.codes = {code_id for jobs in self._jobs.values() for job in jobs for code_id in job.codes}

    def rows(self) -> list[Row]:
        """Of effects.csv."""
        return [(effect.term, *map(statistics.rounded, effect.difference or [None] * 4)) for effect in self.terms]

    def _curve(self, arm: str) -> Curve | None:
        whole = [job for job in self._jobs[arm] if counted.is_whole(self.record, job)]
        return Curve.of_jobs(arm, whole, self.record.folder_of, statistics.accuracy, VAL_PREDICTIONS) if whole else None

    def _paired_seeds(self, arm: str) -> int:
        if arm not in self._curves or BASE not in self._curves:
            return 0
        return len(self._curves[arm].seeds.keys() & self._curves[BASE].seeds.keys())

    def _of_variant(self, variant: Variant, equal: list[str]) -> Effect:
        if reason := self.record.metadata.invalid.get(variant.term):
            return Effect(variant.term, note=f"cannot be trained: {reason}")
        if variant.term in equal:
            return Effect(variant.term, difference=Estimate(0.0), note="comes to the same config as the winner")
        return self._effect(variant.term)

    def _effect(self, arm: str) -> Effect:
        jobs, curve = self._jobs.get(arm, []), self._curves.get(arm)
        gaps = Counter(
            job.state if _is_lost(job) else "has damaged files"
            for job in jobs
            if job.state != "running" and not (curve and job.number in curve.seeds)
        )
        note = ", ".join(f"{gap} in {count} of {len(jobs)} seeds" for gap, count in gaps.items())
        if not curve:
            return Effect(arm, note=note or "not measured yet")
        _, difference, verdict = self._comparisons.get(arm, Comparison(curve))
        return Effect(arm, curve.overall.mean, self._paired_seeds(arm), difference, verdict, note)


def effects_of(sweep: Record) -> Effects | None:
    """None unless they have been measured, at least in part, at the winner that the sweep has now."""
    if sweep.metadata.kind != "sweep" or not (winner := counted.winner(sweep)):
        return None
    try:
        record = Record(artifacts.effects_folder(sweep, winner))
    except UserError:  # missing or damaged, which must not cost the sweep its report
        return None
    return Effects(sweep, winner, record)


def _is_lost(job: Job) -> bool:
    return job.state in ("diverged", "failed")
