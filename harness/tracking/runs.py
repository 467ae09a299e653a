"""The MLflow runs that a record should have, as plain values."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.record import Job, Record, ranked

STATUS = {"running": "RUNNING", "complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
ATTACHED = ("report.html", "best.yaml", "trials.csv", "arms.csv")
ROOT = "root"
Point = tuple[str, float, int]  # a metric's name, value and step


@dataclass(frozen=True)
class Run:
    key: str
    name: str
    parent: str | None
    status: str
    revision: str  # the status, then something that changes whenever the rest does
    started: float
    ended: float
    tags: Mapping[str, object] = field(default_factory=dict)
    params: Mapping[str, object] = field(default_factory=dict)
    metrics: Sequence[Point] = ()
    job: Job | None = None
    files: Sequence[Path] = ()


def wanted_runs(record: Record, live: bool, mirrored: Mapping[str, str]) -> Iterator[Run]:
    """Parents come before their children. A job whose revision is already `mirrored` is left out."""
    study, jobs = record.facts["study"], list(record.jobs.values())
    root = _root(record, jobs, live)
    yield root
    child = Run("", "", ROOT, "FINISHED", "FINISHED", root.started, root.started)
    for name, metrics, note in study["published"]:
        tags = {"kind": "published", "published": True, "mlflow.note.content": note}
        yield replace(child, key=f"published/{name}", name=f"{name} (published)", tags=tags, metrics=_points(metrics))
    for arm in record.facts["arms"] if study["kind"] == "ablation" else ():
        seeds = ranked(record.select("seed", arm))
        yield replace(
            root,
            key=f"arm/{arm}",
            name=arm,
            parent=ROOT,
            tags={"kind": "arm", "seeds": len(seeds)},
            metrics=() if live else _points(_mean(seeds)),
            files=(),
        )
    for job in jobs:
        state = "interrupted" if job.state == "running" and not live else job.state
        status = STATUS.get(state, "KILLED")
        revision = f"{status} {state} {job.updated}"
        if mirrored.get(job.key) == revision:
            continue
        reference = job.kind == "reference"
        in_arm = study["kind"] == "ablation" and not reference
        # Params cannot be changed, so they wait until the worker has resolved each `auto`.
        known = job.reports or job.state != "running"
        yield Run(
            key=job.key,
            name=job.arm if reference else f"{job.arm} " * in_arm + f"{job.kind}-{job.number}",
            parent=f"arm/{job.arm}" if in_arm else ROOT,
            status=status,
            revision=revision,
            started=job.started,
            ended=job.updated,
            tags={"kind": job.kind, "state": state, "arm": job.arm, "without_gpu": study["without_gpu"], **job.about},
            params={key: value for key, value in job.settings.items() if known and value != "auto"},
            metrics=_history(job),
            job=job,
        )


def _root(record: Record, jobs: Sequence[Job], live: bool) -> Run:
    study, concluded = record.facts["study"], record.facts.get("concluded")
    status = "RUNNING" if live else "FINISHED" if concluded else "KILLED"
    ended = max([study["started"], *(job.updated for job in jobs)])
    tags = {"kind": study["kind"], "without_gpu": study["without_gpu"], "folder": record.folder, **study["environment"]}
    revision = status if live else f"{status} {ended} {concluded}"
    run = Run(ROOT, study["name"], None, status, revision, study["started"], ended, tags)
    if status != "FINISHED":
        return run
    summary = _mean(record.select("seed")) if study["kind"] == "final" else {}
    if winner := record.jobs.get(record.facts.get("winner", "")):
        summary, tags = winner.metrics, {**tags, "winner": winner.number}
    files = [record.folder / name for name in ATTACHED if (record.folder / name).exists()]
    results = {name: value for name, value in summary.items() if not name.startswith("loss/")}
    return replace(run, tags=tags, metrics=_points(results), files=files)


def _history(job: Job) -> list[Point]:
    points = [(name, value, report.step) for report in job.reports for name, value in report.metrics.items()]
    if job.state in ("complete", "pruned") and job.best:
        last = job.reports[-1]
        summary = {**job.best.metrics, **job.metrics, "score": job.best.score, "cpu_seconds": last.cpu_seconds}
        points += [point for point in _points(summary, last.step) if point[0] not in last.metrics]
    return points


def _mean(jobs: Sequence[Job]) -> dict[str, float]:
    complete = ranked(jobs)
    names = [name for name in complete[0].metrics if all(name in job.metrics for job in complete)] if complete else []
    return {name: statistics.fmean(job.metrics[name] for job in complete) for name in names}


def _points(metrics: Mapping[str, float], step: int = 0) -> list[Point]:
    """Accuracy per k comes also as one series with k as its step, which MLflow draws as a curve."""
    per_k = ((re.fullmatch(r"(.*/accuracy)_k(\d+)", name), value) for name, value in metrics.items())
    curves = [(f"{match[1]}_by_k", value, int(match[2])) for match, value in per_k if match]
    return [(name, value, step) for name, value in metrics.items()] + curves
