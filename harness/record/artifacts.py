"""The files of a study's jobs: which are kept, and whether they are still whole."""

from pathlib import Path

from dsrlm.training import disk, integrity
from harness.record.leaders import MOST_TIED, candidates, winner_key
from harness.record.storage import Record
from harness.record.types import Job

KEPT_WEIGHTS = MOST_TIED  # any of which may win
EFFECTS_FILE = "effects.csv"


def checkpoint_of(record: Record, job: Job) -> Path:
    """Named by its report, so that the record always points at a whole file that matches it."""
    return record.folder_of(job) / f"checkpoint-{len(job.saved_reports)}.safetensors"


def effects_folder(sweep: Record, winner: Job) -> Path:
    """Each winner has its own, so that no effect can pass for another winner's."""
    return effects_folder_of(sweep.folder, winner.number)


def effects_folder_of(sweep: Path, trial: int) -> Path:
    return sweep / "effects" / f"trial-{trial}"


def sweep_of(effects: Record) -> Record:
    return Record(effects.folder.parents[1])


def damage(folder: Path, job: Job, tested: bool, with_weights: bool) -> str:
    """The first fault of a complete job's files, in words; empty if there is none."""
    if not folder.is_dir():
        return "its folder is missing"
    if fault := integrity.damage(folder, tested, with_weights):
        return fault
    # A sweep's winner has its test's metrics too, which its trial's folder lacks.
    if not integrity.read_metrics(folder).items() <= job.metrics.items():
        return "its folder holds another training's files"
    return ""


def tested_winner(record: Record, with_weights: bool = True) -> Job | None:
    """The sweep's leader, if best/ holds it, tested and whole."""
    if not (key := winner_key(record)):
        return None
    best = record.jobs[key]
    return None if damage(record.folder / "best", best, True, with_weights) else best


def drop_old_checkpoints(record: Record, job: Job) -> None:
    """And what a worker has left half written. So it is only for when the job's worker waits, or is gone."""
    for staged in record.folder_of(job).glob(disk.STAGED):
        staged.unlink(missing_ok=True)
    resumable = not job.settled or (job.kind == "seed" and job.state == "failed")
    for checkpoint in record.folder_of(job).glob("checkpoint-*"):
        if not resumable or checkpoint != checkpoint_of(record, job):
            checkpoint.unlink(missing_ok=True)


def drop_unwanted_weights(record: Record, job: Job) -> None:
    """Of the many trainings that measure effects, or break a tie, only the answers count."""
    if record.metadata.kind == "effects" or job.of_trial is not None:
        (record.folder_of(job) / integrity.WEIGHTS).unlink(missing_ok=True)


def drop_beaten_weights(record: Record, arm: str, newest: Job | None = None) -> None:
    """A new result can only unseat itself or the last of the leaders."""
    for place, job in enumerate(candidates(record, arm)[KEPT_WEIGHTS:]):
        if newest is None or place == 0 or job is newest:
            (record.folder_of(job) / integrity.WEIGHTS).unlink(missing_ok=True)
