"""The training that a study logs as an MLflow model."""

from dsrlm.training import integrity
from dsrlm.utils.digests import digest
from dsrlm.utils.errors import UserError
from harness.record.storage import Record
from harness.tracking.names import job_key
from harness.tracking.values import Model

DESCRIBING_FILES = ("run.json", "config.yaml", "metrics.json")  # run.json has the checksums of the others
REQUIRED = ("torch", "transformers")


def winning_model(record: Record) -> Model | None:
    """What `dsrlm.load` takes from a finished study's folder, if that is whole and can read a story."""
    study = record.metadata
    if not study.concluded or study.kind not in ("sweep", "final"):
        return None
    from dsrlm.training.loading import find_training  # imports torch

    try:
        folder = find_training(record.folder)
    except UserError:  # the weights were deleted, to make room
        return None
    seeds = [job for job in record.select("seed") if record.folder_of(job) == folder]
    job = seeds[0] if seeds else record.jobs.get(study.winner)
    if not job or job.settings.get("model.backbone") == "none":
        return None
    if integrity.damage(folder, tested=True, with_weights=True):
        return None

    listed = integrity.read_run(folder).get("files", ())  # with the plugins' source
    return Model(
        name=f"{job.kind}-{job.number}",
        run_key=job_key(study, job),
        folder=folder,
        files=sorted({*DESCRIBING_FILES, *integrity.stored_files(folder), *listed}),
        fingerprint=digest((folder / name).read_bytes() for name in DESCRIBING_FILES),
        requirements=[f"{name}=={job.about[name].partition('+')[0]}" for name in REQUIRED if name in job.about],
    )
