"""The MLflow runs that a record should have, as plain values."""

import hashlib
import json
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dsrlm.utils.redaction import redact
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.tracking.values import REWINDS, ROOT, RULES_TABLE, Point, Run

STATUS = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "KILLED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}
ATTACHED = ("report.html", "best.yaml", "results.csv", "trials.csv", "arms.csv", "effects.csv")
WITH_ARMS = ("ablation", "effects")  # the kinds of study in which each arm has a run


class Wanted(NamedTuple):
    """Most runs are as they were a moment ago, so one is built only when its revision is new."""

    key: str
    parent: str | None
    revision: str  # the status, then something that changes whenever the rest does
    build: Callable[[], Run]


def wanted_runs(record: Record, live: bool) -> list[Wanted]:
    """Parents come before their children."""
    study, arms = record.metadata, list(record.metadata.arms)
    jobs = [job for job in list(record.jobs.values()) if job.kind == "reference" or job.arm in arms]
    jobs = [job for job in jobs if job.kind != "test"]  # its results go to the winner's run
    root = _root(record, jobs, live)
    summaries = [root, *(_published(root, *result) for result in study.published)]
    if study.kind in WITH_ARMS:
        summaries += [_arm(root, arm, jobs) for arm in arms]
    return [*map(_of_summary, summaries), *(_of_job(record, job, live) for job in jobs)]


def _of_summary(run: Run) -> Wanted:
    revision = f"{run.status} {hashlib.sha256(repr(run).encode()).hexdigest()[:16]}"
    return Wanted(run.key, run.parent, revision, partial(replace, run, revision=revision))


def _root(record: Record, jobs: Sequence[Job], live: bool) -> Run:
    study = record.metadata
    status, ended = "RUNNING", study.started
    if not live:
        status = "FINISHED" if study.concluded else "KILLED"
        ended = max([study.started, *(job.updated for job in jobs)])
    tags = {"kind": study.kind, "without_gpu": study.without_gpu, **study.environment}
    # As the first artifact, it also shows early whether the artifact store can be written.
    artifacts = {"command.txt": redact(study.command).encode(errors="replace")}
    if status == "FINISHED":
        files = [record.folder / name for name in ATTACHED]
        artifacts |= {file.name: file.read_bytes() for file in files if file.exists()}
    name = f"{study.name}, effects at {record.folder.name}" if study.kind == "effects" else study.name
    run = Run(ROOT, name, None, status, study.started, ended, tags=tags, summary=None, artifacts=artifacts)

    if study.kind == "final" and not live:
        return _with_mean(run, [job for job in jobs if job.kind == "seed"])
    if study.kind == "sweep" and status == "FINISHED":
        winner = record.jobs.get(record.metadata.winner)
        summary = _points(_without_losses(winner.metrics)) if winner else []
        return replace(run, tags={**tags, "winner": winner.number if winner else None}, summary=summary)
    return run


def _published(root: Run, name: str, metrics: Mapping[str, float], note: str) -> Run:
    return Run(
        key=f"published/{name}",
        name=f"{name} (published)",
        parent=ROOT,
        status="FINISHED",
        started=root.started,
        ended=root.started,
        tags={"kind": "published", "published": True, "mlflow.note.content": note},
        summary=_points(metrics),
    )


def _arm(root: Run, arm: str, jobs: Sequence[Job]) -> Run:
    run = Run(f"arm/{arm}", arm, ROOT, root.status, root.started, root.ended, tags={"kind": "arm"}, summary=None)
    if root.status == "RUNNING":
        return run
    return _with_mean(run, [job for job in jobs if job.kind == "seed" and job.arm == arm])


def _with_mean(run: Run, seeds: Sequence[Job]) -> Run:
    complete = ranked(seeds)
    names = [name for name in complete[0].metrics if all(name in job.metrics for job in complete)] if complete else []
    mean = {name: statistics.fmean(job.metrics[name] for job in complete) for name in names}
    left_out = [f"seed {job.number} ({_state(job, live=False)})" for job in seeds if job.state != "complete"]
    tags = {**run.tags, "seeds": len(complete), "seeds_left_out": ", ".join(left_out) or None}
    return replace(run, tags=tags, summary=_points(_without_losses(mean) if run.key == ROOT else mean))


def _of_job(record: Record, job: Job, live: bool) -> Wanted:
    state = _state(job, live)
    in_arm = record.metadata.kind in WITH_ARMS and job.kind != "reference"
    parent = f"arm/{job.arm}" if in_arm else ROOT
    revision = f"{STATUS[state]} {state} {job.started} {job.updated}"
    return Wanted(job.key, parent, revision, partial(_job_run, record, job, state, parent, revision))


def _job_run(record: Record, job: Job, state: str, parent: str, revision: str) -> Run:
    name = f"{job.kind}-{job.number}" if parent == ROOT else f"{job.arm} {job.kind}-{job.number}"
    if job.of_trial is not None:
        name = f"trial-{job.of_trial} {name}"
    error = redact(job.note).strip() if STATUS[state] == "FAILED" else ""
    tags = {"kind": job.kind, "state": state, "arm": job.arm, "without_gpu": record.metadata.without_gpu}
    tags[REWINDS] = job.rewinds or None
    artifacts = {"error.txt": error.encode(errors="replace")} if error else {}
    if job.reports and (rules := record.rules(job)):
        artifacts[RULES_TABLE] = json.dumps({"columns": ["rule", "weight"], "data": rules}).encode()
    # Params cannot be changed, so they wait until the worker has resolved each `auto`.
    known = job.reports or job.state != "running"
    return Run(
        key=job.key,
        name=job.arm if job.kind == "reference" else name,
        parent=parent,
        status=STATUS[state],
        started=job.started,
        ended=job.updated,
        revision=revision,
        tags={**tags, **job.about, "error": error.splitlines()[-1][:500] if error else None},
        params={key: value for key, value in job.settings.items() if known and value != "auto"},
        history=_history(job),
        artifacts=artifacts,
    )


def _state(job: Job, live: bool) -> str:
    return "interrupted" if job.state == "running" and not live else job.state


def _history(job: Job) -> list[Point]:
    points = [(name, value, report.step) for report in job.reports for name, value in report.metrics.items()]
    if job.state in ("complete", "pruned") and job.best:
        last = job.reports[-1]
        summary = {**job.best.metrics, **job.metrics, "score": job.best.score, "cpu_seconds": last.cpu_seconds}
        points += [point for point in _points(summary, last.step) if point[0] not in last.metrics]
    return points


def _without_losses(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if not name.startswith("loss/")}


def _points(metrics: Mapping[str, float], step: int = 0) -> list[Point]:
    """Accuracy per k comes also as one series with k as its step, which MLflow draws as a curve."""
    per_k = ((re.fullmatch(r"(.*/accuracy)_k(\d+)", name), value) for name, value in metrics.items())
    curves = [(f"{match[1]}_by_k", value, int(match[2])) for match, value in per_k if match]
    return [(name, value, step) for name, value in metrics.items()] + curves
