"""Whose runs these are. A study that was moved keeps its runs, and a copy of it gets its own."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from dsrlm.utils.errors import UserError
from harness.record.storage import Record
from harness.tracking.values import StoredRun


@dataclass(frozen=True)
class Identity:
    """All that a study stores about MLflow."""

    id: str  # the tag `study` of its runs
    folders: Sequence[str] = ()  # where it has been, the latest last
    experiment: str | None = None


def identity_of(record: Record) -> Identity:
    return Identity(**(record.metadata.tracking or {"id": record.metadata.id}))


def claim(record: Record, experiment: str, runs: Sequence[StoredRun]) -> Identity:
    """Takes the runs that carry the study's id, or a new id if they are another folder's."""
    known, here = identity_of(record), str(record.folder)
    parents = sorted(runs, key=lambda run: (run.stale, run.deleted))
    owner = next((run.folder for run in parents if run.folder), known.folders[-1] if known.folders else here)
    # A folder that this study has never been in holds a copy, which took the runs where it could not see this one.
    taken = bool(known.folders) and owner not in known.folders
    if not _same_folder(owner, here) and (taken or _holds(Path(owner), known.id)):
        claimed = Identity(uuid.uuid4().hex, [here], experiment)
    else:
        earlier = [folder for folder in dict.fromkeys([*known.folders, owner]) if folder != here]
        claimed = Identity(known.id, [*earlier, here], experiment)
    if claimed != known:
        record.update(tracking=asdict(claimed))
    return claimed


def _same_folder(one: str, other: str) -> bool:
    """After a move, a link may have been left in the old place."""
    return os.path.exists(one) and os.path.samefile(one, other)


def _holds(folder: Path, study_id: str) -> bool:
    try:
        return identity_of(Record(folder)).id == study_id
    except PermissionError:
        return True  # someone else's, so most likely the original
    except UserError:
        return False
