"""The MLflow runs that a record should have, as plain values."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.record import Job, Record, ranked

STATUS = {"running": "RUNNING", "complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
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
    facts, study = dict(record.facts), record.facts["study"]
    jobs = list(record.jobs.values())
    unfinished = live or any(job.state == "running" for job in jobs) or not facts.get("concluded")
    status = "RUNNING" if live else "KILLED" if unfinished else "FINISHED"
    started = study["started"]
    ended = max([started, *(job.updated for job in jobs)])
    winner = record.jobs.get(facts.get("winner", ""))
    summary = _final(winner) if winner else _mean(record.select("seed")) if study["kind"] == "final" else {}
    yield Run(
        ROOT, study["name"], None, status, status if live else f"{status} {ended} {facts.get('concluded')}", started, ended,
        tags={"kind": study["kind"], "without_gpu": study["without_gpu"], "folder": record.folder.resolve()}
        | ({"winner": winner.number} if winner else {}) | study["environment"],
        metrics=() if unfinished else _points(summary, len(jobs)),
        files=() if unfinished else [path for name in ("report.html", "best.yaml", "trials.csv", "arms.csv") if (path := record.folder / name).exists()],
    )  # fmt: skip

    for name, metrics, note in study["published"]:
        tags = {"kind": "published", "published": True, "mlflow.note.content": note}
        yield Run(f"published/{name}", f"{name} (published)", ROOT, "FINISHED", "FINISHED", started, started, tags, metrics=_points(metrics))

    for arm in facts["arms"] if study["kind"] == "ablation" else ():
        seeds = ranked(record.select("seed", arm))
        yield Run(
            f"arm/{arm}", arm, ROOT, status, f"{status} {len(seeds)}", started, ended,
            tags={"kind": "arm", "seeds": len(seeds)},
            metrics=() if live else _points(_mean(seeds), len(seeds)),
        )  # fmt: skip

    for job in jobs:
        state = "interrupted" if job.state == "running" and not live else job.state
        status = STATUS.get(state, "KILLED")
        revision = f"{status} {state} {job.updated}"
        if mirrored.get(job.key) == revision:
            continue
        parent = f"arm/{job.arm}" if study["kind"] == "ablation" and job.kind != "reference" else ROOT
        name = job.arm if job.kind == "reference" else f"{job.kind}-{job.number}"
        history = [(metric, value, report.step) for report in job.reports for metric, value in report.metrics.items()]
        if job.state in ("complete", "pruned") and job.best:
            last = job.reports[-1]
            history += [point for point in _points(_final(job), last.step) if point[0] not in last.metrics]
            history += [("score", job.best.score, last.step), ("cpu_seconds", last.cpu_seconds, last.step)]
        yield Run(
            job.key, name if parent == ROOT else f"{job.arm} {name}", parent, status, revision, job.started, job.updated,
            tags={"kind": "baseline" if job.kind == "reference" else job.kind, "state": state, "arm": job.arm}
            | {"without_gpu": study["without_gpu"], **job.about},
            # Params cannot be changed, so they wait until the worker has resolved each `auto`.
            params={key: value for key, value in job.settings.items() if job.reports or (job.state != "running" and value != "auto")},
            metrics=history, job=job,
        )  # fmt: skip


def _final(job: Job) -> dict[str, float]:
    return {**(job.best.metrics if job.best else {}), **job.metrics}


def _mean(jobs: Sequence[Job]) -> dict[str, float]:
    complete = ranked(jobs)
    names = [name for name in complete[0].metrics if all(name in job.metrics for job in complete)] if complete else []
    return {name: statistics.fmean(job.metrics[name] for job in complete) for name in names}


def _points(metrics: Mapping[str, float], step: int = 0) -> list[Point]:
    """Accuracy per k comes also as one series with k as its step, which MLflow draws as a curve."""
    per_k = ((re.fullmatch(r"(.*/accuracy)_k(\d+)", name), value) for name, value in metrics.items())
    curves = [(f"{match[1]}_by_k", value, int(match[2])) for match, value in per_k if match]
    return [(name, value, step) for name, value in metrics.items()] + curves
