"""Studies of format 1, which had no identity and did not tell one kind of failure from another."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from dsrlm.config.sections import Config
from dsrlm.tasks.base import checksum
from dsrlm.training import data, format_1, identity
from dsrlm.utils.digests import of_file
from harness.record.types import ArmRecord, Job, Metadata
from harness.spec.schema import BASE


def from_format_1(database: sqlite3.Connection, metadata_key: str) -> list[tuple[str, str, str | None]]:
    facts = {key: json.loads(value) for key, value in database.execute("SELECT key, value FROM facts")}
    if "study" not in facts:  # it was stopped before its first trial
        return []
    jobs, rows = [], []
    for key, value, rules in database.execute("SELECT key, value, rules FROM jobs ORDER BY rowid"):
        job = Job.model_validate_json(value)
        if job.note == "search.hours ran out":
            job = job.changed(paused=True, note="")
        if job.reports:
            job = job.changed(codes=(format_1.CODE_ID,))
        jobs.append(job)
        rows.append((key, job.model_dump_json(), rules))
    seeds = {job.arm: {**job.settings, "train.seed": 0} for job in jobs if job.kind == "seed" and job.reports}
    arms = {
        name: ArmRecord(
            signature={key: value for key, value in arm["signature"].items() if "checksum" not in key},
            format_1_checksums={key: value for key, value in arm["signature"].items() if "checksum" in key},
            identity={},
            own=arm["own"],
            space=arm["space"],
            equals_base=name != BASE and name in seeds and seeds[name] == seeds.get(BASE),
        )
        for name, arm in facts["arms"].items()
    }
    metadata = Metadata(
        **facts["study"],
        **{key: facts[key] for key in ("seconds", "winner", "concluded") if key in facts},
        arms=arms,
        code_id=format_1.CODE_ID,
        codes={format_1.CODE_ID: {}},
    )
    return [(metadata_key, metadata.model_dump_json(), None), *rows]


def format_1_changes(stored: ArmRecord, configs: Sequence[Config], folders: Iterable[Path]) -> list[str]:
    """What its checksums can tell. `folders` are those of its trainings."""
    checksums, programs = stored.format_1_checksums, [folder / "program.dsr" for folder in folders]
    changes = []
    for config in {config.data: config for config in configs}.values():
        dataset, test_set, _ = data.load(config)
        if not any(digest[:16] in checksums["data checksum"] for digest in format_1.data_checksums(dataset, programs)):
            changes.append(format_1.DATA_CHANGED)
        if checksum(test_set.rows)[:16] not in checksums["test checksum"]:
            changes.append(f"{identity.TEST_ROWS} changed")
    for path in {Path(path) for config in configs for path in (config.rules.file, config.model.vectors) if path}:
        if checksums.get(f"checksum of {path.name}") != of_file(path):
            changes.append(f"the content of {path} changed")
    return changes
