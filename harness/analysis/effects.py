"""What each searched setting is worth: each variant against the sweep's winner, paired by seed and validation row."""

from collections import Counter

from dsrlm.training.integrity import VAL_PREDICTIONS
from dsrlm.utils.errors import UserError
from harness.analysis import counted, statistics
from harness.analysis.comparisons import compare
from harness.analysis.curves import Curve
from harness.analysis.statistics import Estimate
from harness.analysis.terms import Term
from harness.record import artifacts
from harness.record.storage import Record
from harness.record.types import Job
from harness.spec.schema import BASE
from harness.spec.variants import variants

SAME_CONFIG = "comes to the same config as the winner"


class Effects:
    """The terms follow from the space as it is now, so one that a change of the space has ended is never shown."""

    def __init__(self, sweep: Record, winner: Job, record: Record) -> None:
        self.record, self.winner = record, winner
        study = record.metadata
        wanted = list(variants(sweep.metadata.arms[BASE].space, winner.params))
        planned = [v.term for v in wanted if v.term in study.arms and study.arms[v.term].own == v.changes]
        self._jobs = {arm: record.select("seed", arm) for arm in (BASE, *planned)}
        self._curves = {arm: curve for arm in self._jobs if (curve := self._curve(arm))}

        self.accuracies = {arm: curve.overall.mean for arm, curve in self._curves.items()}
        self.seeds = len(self._curves[BASE].seeds) if BASE in self._curves else 0
        self.winners_note = self._note(BASE)

        comparisons = compare(
            [self._term(variant.term) for variant in wanted],
            {arm: curve.answers for arm, curve in self._curves.items()},
            incomplete={arm for arm, jobs in self._jobs.items() if any(map(_is_lost, jobs))},
        )
        self.terms = [
            comparison._replace(difference=Estimate(0.0)) if comparison.term.note == SAME_CONFIG else comparison
            for comparison in comparisons
        ]
        self.finished = bool(study.concluded) and all(v.term in (*planned, *study.invalid) for v in wanted)
        self.codes = {code_id for jobs in self._jobs.values() for job in jobs for code_id in job.codes}

    def _curve(self, arm: str) -> Curve | None:
        whole = [job for job in self._jobs[arm] if counted.is_whole(self.record, job)]
        return Curve.of_jobs(arm, whole, self.record.folder_of, statistics.accuracy, VAL_PREDICTIONS) if whole else None

    def _term(self, arm: str) -> Term:
        study = self.record.metadata
        if reason := study.invalid.get(arm):
            return Term(arm, {}, note=f"cannot be trained: {reason}")
        if arm in self._jobs and study.arms[arm].equals_base:
            return Term(arm, {}, note=SAME_CONFIG)
        return Term.of_arm(arm)._replace(note=self._note(arm))

    def _note(self, arm: str) -> str:
        """Why a number is missing."""
        jobs, curve = self._jobs.get(arm, []), self._curves.get(arm)
        gaps = Counter(
            job.state if _is_lost(job) else "has damaged files"
            for job in jobs
            if job.state != "running" and not (curve and job.number in curve.seeds)
        )
        note = ", ".join(f"{gap} in {count} of {len(jobs)} seeds" for gap, count in gaps.items())
        return note if curve else note or "not measured yet"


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
