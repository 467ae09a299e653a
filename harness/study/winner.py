"""The one test of a sweep's winner, as a job for a worker."""

import shutil
import time

from dsrlm.training import disk, integrity
from harness.record.storage import Record
from harness.record.types import Job


def test_of(trial: Job) -> Job:
    """It shares the trial's folder. It is never stored: best/ shows whether it has been done."""
    return Job(
        arm=trial.arm, kind="test", number=trial.number, params=trial.params, settings=trial.settings, codes=trial.codes
    )


def trained_files(record: Record, test: Job) -> disk.Files:
    """All but the weights, which the worker reads in pieces."""
    folder = record.folder_of(test)
    names = {"run.json", *integrity.stored_files(folder)} - {integrity.WEIGHTS}
    return {name: (folder / name).read_bytes() for name in sorted(names)}


def crown(record: Record, test: Job, files: disk.Files) -> None:
    best, trial = record.folder / "best", record.jobs[test.changed(kind="trial").key]
    record.update(winner="")
    for stale in best.glob("*.*"):
        stale.unlink()
    shutil.rmtree(best / integrity.PLUGIN_FOLDER, ignore_errors=True)
    disk.commit(best, files)
    codes = tuple(record.metadata.codes_after(trial))
    record.save(trial.changed(metrics=integrity.read_metrics(best), codes=codes, updated=time.time()))
    record.update(winner=trial.key)
