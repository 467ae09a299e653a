"""The one durable record of a sweep or an ablation. Pruning, MLflow and the report all derive from it."""

import json
import sqlite3
import threading
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from dsrlm.errors import UserError
from dsrlm.settings import Settings
from dsrlm.training.progress import Report

FORMAT_VERSION = 1
FILE = "record.sqlite"
State = Literal["running", "complete", "pruned", "diverged", "failed"]
RulesInWords = Sequence[tuple[str, float]]


class Job(BaseModel):
    """A trial of a search, a tested training with one seed, or a reference that needs no training."""

    model_config = ConfigDict(frozen=True)

    arm: str
    kind: Literal["trial", "seed", "reference"]
    number: int
    params: Settings = {}  # what the search chose
    settings: Settings = {}  # all of them; once it has reported, as they ran
    state: State = "running"
    reports: tuple[Report, ...] = ()
    metrics: dict[str, float] = {}  # of the finished training
    note: str = ""  # why it did not complete
    about: dict[str, str] = {}  # its data, code and host
    crashes: int = 0  # of its worker, since it last made progress
    started: float = 0.0
    updated: float = 0.0

    @property
    def key(self) -> str:
        return f"{self.kind}-{self.number}/{self.arm}"

    @property
    def best(self) -> Report | None:
        return max(reversed(self.reports), key=lambda report: report.score, default=None)

    @property
    def score(self) -> float | None:
        return self.best.score if self.best and self.state not in ("diverged", "failed") else None

    def changed(self, **fields: Any) -> "Job":
        return self.model_copy(update=fields)


def ranked(jobs: Sequence[Job]) -> list[Job]:
    """The complete ones, the best first. The earlier trial wins a tie."""
    return sorted((job for job in jobs if job.state == "complete"), key=lambda job: (-(job.score or 0), job.number))


def spell(settings: Settings) -> str:
    return " ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in settings.items()
    )


class Record:
    """Each write is one transaction. Jobs are immutable, so another thread may read them."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder
        if not create and not (folder / FILE).is_file():
            raise UserError(f"{folder} holds no sweep or ablation: it has no {FILE}")
        self._lock = threading.Lock()
        self._database = sqlite3.connect(folder / FILE, timeout=60, isolation_level=None, check_same_thread=False)
        [(version,)] = self._run("PRAGMA user_version")
        if version == 0:
            self._run("CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT)")
            self._run("CREATE TABLE IF NOT EXISTS jobs (key TEXT PRIMARY KEY, value TEXT, rules TEXT)")
            self._run(f"PRAGMA user_version = {FORMAT_VERSION}")
        elif version != FORMAT_VERSION:
            raise UserError(
                f"{folder} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade dsrlm."
            )
        self.facts: dict[str, Any] = {
            key: json.loads(value) for key, value in self._run("SELECT key, value FROM facts")
        }
        self.jobs = {
            key: Job.model_validate_json(value)
            for key, value in self._run("SELECT key, value FROM jobs ORDER BY rowid")
        }
        if not create and "study" not in self.facts:
            raise UserError(f"{folder} was stopped before its first trial. Run its command again.")

    def select(self, kind: str, arm: str | None = None) -> list[Job]:
        return [job for job in list(self.jobs.values()) if job.kind == kind and arm in (None, job.arm)]

    def save(self, job: Job, rules: RulesInWords = ()) -> None:
        self._run(
            "INSERT INTO jobs VALUES (?, ?, ?) "
            "ON CONFLICT (key) DO UPDATE SET value = excluded.value, rules = coalesce(excluded.rules, rules)",
            (job.key, job.model_dump_json(), json.dumps(rules) if rules else None),
        )
        self.jobs[job.key] = job

    def note(self, key: str, value: Any) -> None:
        self._run("INSERT OR REPLACE INTO facts VALUES (?, ?)", (key, json.dumps(value)))
        self.facts[key] = value

    def rules(self, job: Job) -> RulesInWords:
        [(rules,)] = self._run("SELECT rules FROM jobs WHERE key = ?", (job.key,))
        return list(json.loads(rules or "[]"))

    def folder_of(self, job: Job) -> Path:
        kind = self.facts["study"]["kind"]
        if kind == "sweep":
            return self.folder / "trials" / str(job.number)
        name = "".join(
            c if c.isalnum() or c in " _-+,()" else urllib.parse.quote(c, safe="").replace(".", "%2E") for c in job.arm
        )
        return self.folder / ("" if kind == "final" else name) / f"{job.kind}-{job.number}"

    def checkpoint_of(self, job: Job) -> Path:
        """Named by its report, so that the record always points at a whole file that matches it."""
        return self.folder_of(job) / f"checkpoint-{len(job.reports)}.safetensors"

    def _run(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise UserError(f"{self.folder / FILE}: {error}. Mend that, then run the same command again.") from None
