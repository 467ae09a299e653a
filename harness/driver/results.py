"""The end of a study: its references, and the files that users take away."""

import time
from dataclasses import replace
from typing import NoReturn

from dsrlm.config.schema import Schema
from dsrlm.config.sections import Config
from dsrlm.config.settings import Settings, effective
from dsrlm.plugins.loading import schema_of
from dsrlm.tasks.base import Published
from dsrlm.training.loop import run_training
from dsrlm.training.types import TrialSpec
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import dump_csv, write_atomically
from harness.driver.export import exported, settings_of, winner
from harness.record import artifacts
from harness.record.leaders import leaders
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.spec.plan import Plan
from harness.spec.schema import BASE
from harness.study.comparability import Inputs

REFERENCES = {"majority": "majority", "names-only": "names"}


def conclude(record: Record, inputs: Inputs, schema: Schema) -> None:
    from harness.reporting.report import write_report  # slow to import, and a dry run has no use for it

    if record.metadata.kind == "sweep":
        _write_trials(record)
        if not artifacts.tested_winner(record):
            _explain_untested(record)
        write_atomically(record.folder / "best.yaml", exported(record, winner(record)))
    seeds = [] if record.metadata.kind == "sweep" else ranked(record.select("seed", BASE))
    best = seeds or leaders(record)
    if best and record.metadata.kind != "effects":  # which are never tested
        _add_references(record, settings_of(record, best[0]), inputs, schema)
    record.update(concluded=time.time())
    write_report(record)


def check_seeds(plan: Plan, record: Record) -> None:
    """Of the arms and seeds that this command asked for."""
    arms = [arm.name for arm in plan.arms]
    for arm in arms:
        trials = record.select("trial", arm)
        if trials and not ranked(trials):
            raise UserError(f"no trial of the arm {arm} is complete, so it has no seeds:\n{trials[-1].cause}")
    asked = [job for job in record.select("seed") if job.arm in arms and job.number in plan.seeds]
    if failed := [job for job in asked if job.state == "failed"]:
        names = "; ".join(job.name for job in failed)
        raise UserError(f"these trainings failed, and the same command tries them again: {names}\n{failed[-1].cause}")
    seeds = [job for job in asked if job.arm == BASE]
    if seeds and all(job.state == "diverged" for job in seeds):
        which = {"ablation": "the base", "effects": "the winner"}.get(record.metadata.kind, "the config")
        raise UserError(f"every training of {which} diverged: {seeds[-1].cause}. Lower its learning rates.")


def published_beside(config: Config) -> list[Published]:
    return config.task.published(config.data, reads_text=effective(config).get("model.backbone", "none") != "none")


def _write_trials(record: Record) -> None:
    keys = list(record.metadata.arms[BASE].space)
    rows = [(job.number, job.state, job.score, *map(job.params.get, keys)) for job in record.select("trial")]
    write_atomically(record.folder / "trials.csv", dump_csv(("trial", "state", "score", *keys), rows))


def _explain_untested(record: Record) -> NoReturn:
    best = winner(record)
    if fault := artifacts.damage(record.folder_of(best), best, tested=False, with_weights=True):
        raise UserError(
            f"{best.name} is the best, but {fault}. The same command trains it again, if search.hours leaves time."
        )
    raise UserError(f"{best.name} is the best, but has not been tested. Run the same command again.")


def _add_references(record: Record, beside: Settings, inputs: Inputs, schema: Schema) -> None:
    """They only count labels, so they run here, on the same rows as the result that they stand beside."""
    from dsrlm.training.folder import read_json  # imports torch

    leader = schema.validate(beside)
    record.update(published=published_beside(leader))
    dataset, test_set, _ = inputs.load(leader)
    plugins = replace(schema.registry.source, with_metrics=False)  # which may ask of a model what these do not have
    inherited = {key: value for key, value in beside.items() if key.startswith("data.")}
    for name, kind in REFERENCES.items():
        config = schema_of(plugins).build({"model.kind": kind, "train.device": "cpu"}, inherited)
        job = Job(arm=name, kind="reference", number=0, started=time.time())
        stored = record.jobs.get(job.key)
        if stored and _same_data(record, stored, inherited):
            continue
        spec = TrialSpec(effective(config), dataset, test_set, plugins=plugins)
        [result] = run_training(spec)
        metrics = read_json(result.files, "metrics.json")
        done = {"settings": result.settings, "about": result.about, "reports": (result.report,), "metrics": metrics}
        record.save(job.changed(state="complete", updated=time.time(), **done))


def _same_data(record: Record, reference: Job, settings: Settings) -> bool:
    """Another winner may have other training rows."""
    stored = record.metadata.arms[BASE].relocated(reference)
    return all(stored.get(key, value) == value for key, value in settings.items())
