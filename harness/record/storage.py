"""The one durable record of a study. Pruning, MLflow and the report all derive from it."""

import contextlib
import copy
import json
import re
import sqlite3
import threading
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dsrlm.training.types import RulesInWords
from dsrlm.utils.digests import digest
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import write_atomically
from harness.record import migration
from harness.record.types import ArmRecord, Job, Metadata
from harness.spec.schema import BASE

FORMAT_VERSION = 2
FILE = "record.sqlite"
JOURNAL = "record.jsonl"  # all but the progress of running jobs, to rebuild a damaged record from
METADATA = "metadata"
Row = tuple[str, str, str | None]  # a key, its job or the metadata as JSON, and the job's rules as JSON
UPSERT = (
    "INSERT INTO record VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value, rules = excluded.rules"
)


def folder_name(arm: str) -> str:
    return "".join(
        c if c.isalnum() or c in " _-+,()" else urllib.parse.quote(c, safe="").replace(".", "%2E") for c in arm
    )


def arm_folder(name: str, arm: ArmRecord | None) -> str:
    return (arm and arm.folder) or folder_name(name)


class Record:
    """It is read whole, and changes stay in memory until `start_writing`. After that each is one transaction."""

    def __init__(self, folder: Path, new: Metadata | None = None, locking: bool = True) -> None:
        """`new` stands in if the folder holds no study yet.

        Without `locking` it neither delays a writer nor repairs the file, but may miss part of a write under way.
        """
        self.folder = folder
        self.jobs: dict[str, Job] = {}
        self.rebuilt = False
        self._rules: dict[str, str | None] = {}
        self._lock = threading.RLock()  # the mirror's thread updates the metadata too
        self._database: sqlite3.Connection | None = None
        self._current = False  # whether the file has this format and this content
        try:
            metadata = self._load(self._read_database(locking))
        except (sqlite3.DatabaseError, ValueError, KeyError):
            metadata = None
            if not (folder / JOURNAL).exists():
                raise UserError(f"{folder / FILE} is damaged. Restore it, or choose another --out.") from None
        if metadata is None and (folder / JOURNAL).exists():
            metadata, self.rebuilt, self._current = self._load(self._read_journal()), True, False
        if not (metadata := metadata or new):
            raise UserError(f"{folder} holds no study that has begun: it has no {FILE}, or an empty one")
        self.metadata: Metadata = metadata

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / FILE).exists() or (folder / JOURNAL).exists()

    def copy(self) -> "Record":
        """To read on another thread, as it does not change."""
        twin = copy.copy(self)
        twin.jobs, twin._database = self.jobs.copy(), None
        return twin

    def select(self, kind: str, arm: str | None = None) -> list[Job]:
        """With no arm named, those of removed arms are left out."""
        jobs = [job for job in list(self.jobs.values()) if job.kind == kind]
        if arm is None:
            return [job for job in jobs if kind == "reference" or job.arm not in self.metadata.removed_arms]
        return [job for job in jobs if job.arm == arm]

    def seeds(self) -> list[Job]:
        """In any state. An arm that turned out to equal the base has none."""
        return [job for job in self.select("seed") if not self.metadata.arms[job.arm].equals_base]

    def trainings(self) -> list[Job]:
        return [*self.select("trial"), *self.seeds()]

    def arms_with_results(self) -> set[str]:
        """Those, removed or not, in which a training has come as far as a validation."""
        return {job.arm for job in self.jobs.values() if job.reports and job.kind != "reference"}

    def rules(self, job: Job) -> RulesInWords:
        return list(json.loads(self._rules.get(job.key) or "[]"))

    def folder_of(self, job: Job) -> Path:
        if job.of_trial is not None:
            return self.folder / "seeds" / f"trial-{job.of_trial}" / f"seed-{job.number}"
        if self.metadata.kind == "sweep":
            return self.folder / "trials" / str(job.number)
        if self.metadata.kind == "effects" and job.arm != BASE:  # a term may be of any length, and hold any sign
            readable = re.sub(r"[^\w.=-]", "_", job.arm, flags=re.ASCII)[:60]
            return self.folder / f"{readable}-{digest([job.arm])[:8]}" / f"{job.kind}-{job.number}"
        if self.metadata.kind == "final":
            return self.folder / f"{job.kind}-{job.number}"
        arm = self.metadata.arms.get(job.arm) or self.metadata.removed_arms.get(job.arm)
        return self.folder / arm_folder(job.arm, arm) / f"{job.kind}-{job.number}"

    def start_writing(self) -> None:
        """For the one command that holds the folder's lock."""
        rows = [self._metadata_row(), *map(self._row, self.jobs.values())]
        with self._writing():
            if not self._current:
                with contextlib.closing(sqlite3.connect(":memory:")) as fresh, fresh:
                    fresh.execute("CREATE TABLE record (key TEXT PRIMARY KEY, value TEXT, rules TEXT)")
                    fresh.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                    fresh.executemany(UPSERT, rows)
                    fresh.commit()
                    (self.folder / f"{FILE}-journal").unlink(missing_ok=True)  # SQLite would play it into the new file
                    write_atomically(self.folder / FILE, fresh.serialize())
            self._database = sqlite3.connect(
                self.folder / FILE, timeout=60, isolation_level=None, check_same_thread=False
            )
            self._database.execute(UPSERT, rows[0])
        write_atomically(self.folder / JOURNAL, "".join(json.dumps(row) + "\n" for row in rows))

    def save(self, job: Job, rules: RulesInWords = ()) -> None:
        if job.kind == "test":  # which lasts only as long as its command
            self.jobs[job.key] = job
            return
        if rules or not job.reports:
            self._rules[job.key] = json.dumps(rules) if rules else None
        self._write(self._row(job), journal=job.state != "running" or not job.reports)
        self.jobs[job.key] = job

    def update(self, **fields: Any) -> None:
        with self._lock:
            self.metadata = self.metadata.changed(**fields)
            self._write(self._metadata_row(), journal=set(fields) != {"seconds"})

    def amend(self, job: Job) -> None:
        """Before `start_writing`, as is `forget`."""
        self.jobs[job.key] = job
        self._current = False

    def forget(self, job: Job) -> None:
        del self.jobs[job.key]
        self._current = False

    def rename_arms(self, names: dict[str, str]) -> None:
        """All at once, as two may trade names, and before `start_writing`. Their files stay where they are."""

        def renamed(arms: dict[str, ArmRecord]) -> dict[str, ArmRecord]:
            return {
                names.get(name, name): arm.changed(folder=arm_folder(name, arm)) if name in names else arm
                for name, arm in arms.items()
            }

        # The references go, as they were counted on the base's rows. They take a moment to count again.
        kept = {key: job for key, job in self.jobs.items() if job.kind != "reference"}
        jobs = {key: job.changed(arm=names.get(job.arm, job.arm)) for key, job in kept.items()}
        self._rules = {job.key: self._rules.get(key) for key, job in jobs.items()}
        self.jobs = {job.key: job for job in jobs.values()}
        self.update(arms=renamed(self.metadata.arms), removed_arms=renamed(self.metadata.removed_arms))
        self._current = False

    def _row(self, job: Job) -> Row:
        return job.key, job.model_dump_json(), self._rules.get(job.key)

    def _metadata_row(self) -> Row:
        return METADATA, self.metadata.model_dump_json(), None

    def _write(self, row: Row, journal: bool) -> None:
        if self._database:
            with self._writing():
                self._database.execute(UPSERT, row)
                if journal:
                    with (self.folder / JOURNAL).open("a", encoding="ascii") as file:
                        file.write(json.dumps(row) + "\n")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise UserError(f"{self.folder / FILE}: {error}. Mend that, then run the same command again.") from None

    def _load(self, rows: Iterable[Row]) -> Metadata | None:
        self.jobs, metadata = {}, None
        for key, value, rules in rows:
            if key == METADATA:
                metadata = Metadata.model_validate_json(value)
            else:
                self.jobs[key], self._rules[key] = Job.model_validate_json(value), rules
        return metadata

    def _read_database(self, locking: bool) -> list[Row]:
        if not (self.folder / FILE).is_file():
            return []
        uri = (self.folder / FILE).absolute().as_uri() + ("" if locking else "?immutable=1")
        try:
            with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=60)) as database:
                [(version,)] = database.execute("PRAGMA user_version")
                if version > FORMAT_VERSION:
                    raise UserError(
                        f"{self.folder} has format version {version}; "
                        f"this release reads up to {FORMAT_VERSION}. Upgrade dsrlm."
                    )
                self._current = version == FORMAT_VERSION
                if self._current:
                    return database.execute("SELECT key, value, rules FROM record ORDER BY rowid").fetchall()
                return migration.from_format_1(database, METADATA) if version == 1 else []
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # such as a missing table
                raise
            # Locked or unreadable, which says nothing against its content.
            raise UserError(f"{self.folder / FILE}: {error}. Mend that, then run the same command again.") from None

    def _read_journal(self) -> Iterator[Row]:
        for line in (self.folder / JOURNAL).read_bytes().splitlines():
            with contextlib.suppress(ValueError):  # a kill can cut the last line short
                key, value, rules = json.loads(line)
                yield key, value, rules
