"""The plain values that pass between a study and MLflow's process."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = "root"  # the key of a study's parent run
REWINDS = "rewinds"  # a tag: how often the training went back to a checkpoint, and dropped what it had logged since
RULES_TABLE, RULES_TEXT = "rules.json", "rules.txt"
PLACE = "place"  # a tag that only the runs on the leaderboard have, and that sorts them
# The tags that make up the leaderboard. A run loses those that it should no longer have.
BOARD_TAG = re.compile(rf"{PLACE}|(val|test) (score|mean|all|k\d+)|mean of|changes|\.\w[\w.]*")
Point = tuple[str, float, int]  # a metric's name, value and step


@dataclass(frozen=True)
class Run:
    """A run as it should be."""

    key: str
    name: str
    parent: str | None
    status: str
    started: float
    ended: float
    revision: str = ""  # changes whenever the rest does
    tags: Mapping[str, object] = field(default_factory=dict)  # None removes a tag
    params: Mapping[str, object] = field(default_factory=dict)
    history: Sequence[Point] = ()  # of a training; it grows
    summary: Sequence[Point] | None = ()  # of other runs; None leaves what is there, while the result is open
    artifacts: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    """A trained model, by the place of its files, as they may be too large for a message."""

    name: str
    run_key: str
    folder: Path
    files: Sequence[str]
    fingerprint: str  # changes whenever a file does
    requirements: Sequence[str]

    @property
    def megabytes(self) -> float:
        return sum((self.folder / name).stat().st_size for name in self.files) / 1e6


@dataclass(frozen=True)
class StoredRun:
    """A run as the store has it."""

    id: str
    key: str
    parent_id: str | None
    revision: str | None  # None unless all of it has arrived
    deleted: bool = False
    stale: bool = False  # it was replaced, or is no longer part of the study
    folder: str | None = None  # of the study, on its parent run


@dataclass(frozen=True)
class Experiment:
    id: str
    name: str
    in_place_of: str | None = None  # the name that was asked for, if that experiment is deleted


@dataclass(frozen=True)
class UploadProgress:
    stored: int
    waiting: int  # not tried yet, or under way
    failure: str | None  # the cause, while any upload's last try has failed
    seconds: float  # that the upload under way may take, beyond the timeout


class StoreError(Exception):
    """It has a remedy if waiting will not mend it, and is otherwise an outage."""

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy
