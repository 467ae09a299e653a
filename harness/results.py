"""The end of a study: references, the winner's one test, and the files that users take away."""

import json
import time

from dsrlm.errors import UserError
from dsrlm.files import dump_csv, write_atomically, write_files
from dsrlm.settings import build, dump_config, effective, validate
from harness import data
from harness.execution.training import Assignment, run_training, test_winner
from harness.plan import Plan
from harness.record import Job, Record, ranked

REFERENCES = {"majority": "majority", "names-only": "names"}


def conclude(plan: Plan, record: Record) -> None:
    from harness.analysis.report import write_report

    if plan.kind == "sweep":
        _write_trials(plan, record)
        _test_winner(record)
    finished = ranked([*record.select("trial"), *record.select("seed", plan.arms[0].name)])
    if finished:
        _run_references(record, record.jobs.get(record.facts.get("winner", ""), finished[0]))
    record.note("concluded", time.time())
    write_report(record)


def check_seeds(record: Record) -> None:
    for arm in record.facts["arms"]:
        if (trials := record.select("trial", arm)) and not ranked(trials):
            raise UserError(f"no trial of the arm {arm} is complete, so it has no seeds:\n{trials[-1].note}")
    if failed := [job for job in record.jobs.values() if job.kind == "seed" and job.state == "failed"]:
        names = ", ".join(f"{job.arm} seed {job.number}" for job in failed)
        raise UserError(f"these trainings failed, and the same command tries them again: {names}\n{failed[-1].note}")


def winner(record: Record) -> Job:
    if record.facts["study"]["kind"] != "sweep":
        raise UserError(f"{record.folder} holds no sweep. Each of its trainings has its own config.yaml.")
    trials = record.select("trial")
    if leaders := ranked(trials):
        return leaders[0]
    note = next((f" Trial {job.number} is {job.state}:\n{job.note}" for job in reversed(trials) if job.note), "")
    raise UserError(f"no trial in {record.folder} is complete, so there is no winner.{note}")


def exported(record: Record, job: Job) -> str:
    """The trial's whole config, for any device: bf16 that `auto` chose would crawl on hardware without it."""
    asked = record.facts["arms"][job.arm]["signature"]
    automatic = {"train.precision": "auto"} if asked.get("train.precision") == "auto" else {}
    return dump_config(validate({**job.settings, **automatic, "train.device": "auto"}))


def _write_trials(plan: Plan, record: Record) -> None:
    keys = list(plan.arms[0].space)
    rows = [(job.number, job.state, job.score, *map(job.params.get, keys)) for job in record.select("trial")]
    write_atomically(record.folder / "trials.csv", dump_csv(("trial", "state", "score", *keys), rows))


def _test_winner(record: Record) -> None:
    best = winner(record)
    if record.facts.get("winner") == best.key and (record.folder / "best" / "metrics.json").exists():
        return
    settings = validate(best.settings).data
    files = test_winner(record.folder_of(best), data.dataset(settings), data.test_set(settings))
    for stale in (record.folder / "best").glob("*"):
        stale.unlink()
    write_files(record.folder / "best", files)
    write_atomically(record.folder / "best.yaml", exported(record, best))
    record.save(best.changed(metrics=json.loads(files["metrics.json"]), updated=time.time()))
    record.note("winner", best.key)


def _run_references(record: Record, beside: Job) -> None:
    """They only count labels, so they run here, on the same data as the job they stand beside."""
    source = validate(beside.settings).data
    for name, kind in REFERENCES.items():
        settings = effective(
            build(
                {"model.kind": kind, "train.device": "cpu"},
                {k: v for k, v in beside.settings.items() if k.startswith("data.")},
            )
        )
        job = Job(arm=name, kind="reference", number=0, started=time.time())
        if job.key not in record.jobs:
            [outcome] = run_training(Assignment(settings, data.dataset(source), data.test_set(source)))
            metrics = json.loads(outcome.files["metrics.json"])
            done = {
                "settings": outcome.settings,
                "about": outcome.about,
                "reports": (outcome.report,),
                "metrics": metrics,
            }
            record.save(job.changed(state="complete", updated=time.time(), **done))
