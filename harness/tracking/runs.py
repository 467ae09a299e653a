"""The MLflow runs that a record should have, as plain values."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dsrlm.utils.digests import digest
from dsrlm.utils.redaction import redact
from harness.analysis.results import per_k
from harness.record.leaders import winner_key
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.spec.schema import BASE
from harness.tracking import names, scores
from harness.tracking.board import Board
from harness.tracking.values import REWINDS, ROOT, RULES_TABLE, RULES_TEXT, Point, Run

STATUS = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "KILLED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}
ATTACHED = ("report.html", "best.yaml", "results.csv", "trials.csv", "arms.csv", "effects.csv")


class Wanted(NamedTuple):
    """Most runs are as they were a moment ago, so one is built only when its revision is new."""

    key: str
    parent: str | None
    revision: str  # the status, then something that changes whenever the rest does
    build: Callable[[], Run]


def wanted_runs(record: Record, board: Board, live: bool) -> list[Wanted]:
    """Parents come before their children."""
    study, arms = record.metadata, list(record.metadata.arms)
    jobs = [job for job in list(record.jobs.values()) if job.kind == "reference" or job.arm in arms]
    jobs = [job for job in jobs if job.kind != "test"]  # its results go to the winner's run
    winner, root = winner_key(record), _root(record, jobs, live)
    # Each with the trainings that it stands for, the best of which lends it its rules.
    summaries = [(root, _behind_root(record, winner))]
    summaries += [(_published(root, *result), []) for result in study.published]
    if study.kind in names.WITH_ARMS:
        for arm in arms:
            seeds = record.select("seed", arm)
            summaries.append((_arm(record, root, arm, seeds), [] if live else seeds))
    return [
        *(_of_summary(record, board, run, behind) for run, behind in summaries),
        *(_of_job(record, board, job, live, is_winner=job.key == winner) for job in jobs),
    ]


def _behind_root(record: Record, winner: str | None) -> list[Job]:
    if record.metadata.kind != "sweep":
        return record.select("seed", BASE)
    return [record.jobs[winner]] if winner else []


def _of_summary(record: Record, board: Board, run: Run, behind: Sequence[Job]) -> Wanted:
    run = replace(run, tags={**run.tags, **board.cells.get(run.key, {})})
    best = next(iter(ranked(behind)), None)
    revision = f"{run.status} {digest([run, best and (best.key, best.updated)])}"
    return Wanted(run.key, run.parent, revision, partial(_with_rules, replace(run, revision=revision), record, best))


def _with_rules(run: Run, record: Record, job: Job | None) -> Run:
    """As text to read, and as a table, which MLflow can set beside those of other runs."""
    if not job or not job.reports or not (rules := record.rules(job)):
        return run
    lines = [
        f"The rules of {job.name}, each after its weight",
        "",
        *(f"{weight:.3f}  {rule}" for rule, weight in rules),
    ]
    files = {
        RULES_TABLE: json.dumps({"columns": ["rule", "weight"], "data": rules}).encode(),
        RULES_TEXT: "".join(f"{line}\n" for line in lines).encode(errors="replace"),
    }
    return replace(run, artifacts={**run.artifacts, **files})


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
        key=names.published_key(name),
        name=names.published_name(name),
        parent=ROOT,
        status="FINISHED",
        started=root.started,
        ended=root.started,
        tags={"kind": "published", "published": True, "mlflow.note.content": note},
        summary=_points(metrics),
    )


def _arm(record: Record, root: Run, arm: str, seeds: Sequence[Job]) -> Run:
    run = Run(
        key=names.arm_key(record.metadata, arm),
        name=names.arm_name(arm),
        parent=ROOT,
        status=root.status,
        started=root.started,
        ended=root.ended,
        tags={"kind": "arm"},
        summary=None,
    )
    return run if root.status == "RUNNING" else _with_mean(run, seeds)


def _with_mean(run: Run, seeds: Sequence[Job]) -> Run:
    mean = scores.mean_metrics(seeds)
    left_out = [f"seed {job.number} ({_state(job, live=False)})" for job in seeds if job.state != "complete"]
    tags = {**run.tags, "seeds": len(ranked(seeds)), "seeds_left_out": ", ".join(left_out) or None}
    return replace(run, tags=tags, summary=_points(_without_losses(mean) if run.key == ROOT else mean))


def _of_job(record: Record, board: Board, job: Job, live: bool, is_winner: bool) -> Wanted:
    study, state = record.metadata, _state(job, live)
    in_arm = study.kind in names.WITH_ARMS and job.kind != "reference"
    key, parent = names.job_key(study, job), names.arm_key(study, job.arm) if in_arm else ROOT
    name = names.job_name(study, job, is_winner)
    tags = {"kind": job.kind, "state": state, "arm": job.arm, **board.cells.get(key, {})}
    revision = f"{STATUS[state]} {digest([job.started, job.updated, name, tags])}"
    outline = Run(key, name, parent, STATUS[state], job.started, job.updated, revision, tags)
    return Wanted(key, parent, revision, partial(_job_run, outline, record, job, is_winner))


def _job_run(outline: Run, record: Record, job: Job, is_winner: bool) -> Run:
    error = redact(job.note).strip() if outline.status == "FAILED" else ""
    tags = {**outline.tags, "without_gpu": record.metadata.without_gpu, REWINDS: job.rewinds or None}
    # Params cannot be changed, so they wait until the worker has resolved each `auto`.
    known = job.reports or job.state != "running"
    run = replace(
        outline,
        tags={**tags, **job.about, "error": error.splitlines()[-1][:500] if error else None},
        params={key: value for key, value in job.settings.items() if known and value != "auto"},
        history=_history(job, is_winner),
        artifacts={"error.txt": error.encode(errors="replace")} if error else {},
    )
    return _with_rules(run, record, job)


def _state(job: Job, live: bool) -> str:
    return "interrupted" if job.state == "running" and not live else job.state


def _history(job: Job, is_winner: bool) -> list[Point]:
    points = [(name, value, report.step) for report in job.reports for name, value in report.metrics.items()]
    if job.state in ("complete", "pruned") and job.best:
        last = job.reports[-1]
        summary = {**scores.final_metrics(job, is_winner), "score": job.best.score, "cpu_seconds": last.cpu_seconds}
        points += [point for point in _points(summary, last.step) if point[0] not in last.metrics]
    return points


def _without_losses(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if not name.startswith("loss/")}


def _points(metrics: Mapping[str, float], step: int = 0) -> list[Point]:
    """Accuracy per k comes also as one series with k as its step, which MLflow draws as a curve."""
    curves = [(f"{split}/accuracy_by_k", value, k) for split, k, value in per_k(metrics)]
    return [(name, value, step) for name, value in metrics.items()] + curves
