"""A sweep's winner and its config, from the record alone. Nothing here validates settings, which would run plugins."""

from pathlib import Path

from dsrlm.config.settings import PATH_KEYS, PLUGINS, Settings, dump_settings, relative_paths
from dsrlm.plugins.source import read_source
from dsrlm.training.identity import of_plugins, plugins_differ
from dsrlm.utils.errors import UserError
from harness.record.leaders import leaders
from harness.record.storage import Record
from harness.record.types import Job


def winner(record: Record) -> Job:
    if record.metadata.kind != "sweep":
        raise UserError(f"{record.folder} holds no sweep. Each of its trainings has its own config.yaml.")
    trials = record.select("trial")
    if best := leaders(record):
        return best[0]
    note = next((f" Trial {job.number} is {job.state}: {job.cause}" for job in reversed(trials) if job.note), "")
    raise UserError(f"no trial in {record.folder} is complete, so there is no winner.{note}")


def settings_of(record: Record, job: Job) -> Settings:
    return record.metadata.arms[job.arm].relocated(job)


def exported(record: Record, job: Job, folder: Path | None = None) -> str:
    """The trial's whole config, for any device: bf16 that `auto` chose would crawl on hardware without it.

    For a file in `folder`, the paths within that are relative, so that they can move together.
    """
    settings = {**settings_of(record, job), "train.device": "auto"}
    if record.metadata.arms[job.arm].signature.get("train.precision") == "auto":
        settings["train.precision"] = "auto"
    return dump_settings(relative_paths(settings, folder) if folder else settings)


def edited_plugins(record: Record, job: Job) -> bool:
    """Whether the plugins that its config names are no longer those that trained it. Reading them runs nothing."""
    try:
        source = read_source(settings_of(record, job).get(PLUGINS, ()))
    except UserError:
        return False  # `missing_files` tells, or the next command that runs them
    return any(plugins_differ(record.metadata.codes[code_id], of_plugins(source)) for code_id in job.codes[-1:])


def missing_files(record: Record, job: Job) -> list[Path]:
    settings = settings_of(record, job)
    names = [*map(settings.get, PATH_KEYS), *settings.get(PLUGINS, ())]
    paths = [Path(name) for name in names if name]
    return [path for path in paths if path.is_absolute() and not path.exists()]
