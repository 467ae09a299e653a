"""What a caller asks of a study's process, and what it hears back. This imports little, as the caller needs it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple


class Options(NamedTuple):
    out: Path | None = None
    address: str | None = None
    dry_run: bool = False
    accept_changed_code: bool = False
    callers_ray: bool = False  # `address` is that of a Ray to which the caller is connected
    live_table: bool = False  # in place of a line for each finished job
    command: str = ""  # the caller's, if that is another process


class Request(NamedTuple):
    kind: Literal["sweep", "ablation", "final", "effects"]
    spec: Path | dict[str, Any]  # of a final training, its trainer config; of effects, the sweep's folder
    changes: dict[str, Any]  # to the spec
    settings: dict[str, Any] | list[str]  # over its base; a list is of KEY=VALUE
    options: Options
    arms: Sequence[str] = ()


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str | None = None


class LiveTable(NamedTuple):
    table: Table | None  # replaces the one before; None leaves that standing for good


class ProgressLine(NamedTuple):
    text: str  # replaces the one before; the caller decides when to print it


class Outcome(NamedTuple):
    """The last message. A dry run has neither."""

    folder: Path | None = None
    error: BaseException | None = None


Event = str | Table | LiveTable | ProgressLine
Show = Callable[[Event], object]
