"""What goes into a training and what comes out, as values that can travel between machines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dsrlm.config.settings import Settings
from dsrlm.plugins.source import PluginSource
from dsrlm.tasks.base import Dataset, TestSet
from dsrlm.training.disk import Disk, Files
from dsrlm.training.identity import Identity
from dsrlm.training.progress import Report
from dsrlm.utils.digests import Code

RulesInWords = Sequence[tuple[str, float]]


@dataclass(frozen=True)
class TrialSpec:
    """All that a training needs, be it a search's trial or not."""

    settings: Settings
    dataset: Dataset
    test_set: TestSet | None = None  # never given to a search's trial
    identity: Identity = field(default_factory=dict)
    codes: Mapping[str, Code] = field(default_factory=dict)  # that have worked on it; the last is to run now
    reports: Sequence[Report] = ()  # so far
    checkpoint: Path | None = None  # at the last of them, or some steps after it
    plugins: PluginSource = field(default_factory=PluginSource)
    disk: Disk | None = None  # without one it makes no checkpoint, and its weights come as bytes
    checkpoint_seconds: int | None = None  # between two, if the user has chosen that
    must_stop: Callable[[], bool] = bool  # asked before each step; then it saves its state, and ends as `stopped`
    settled_precision: bool = False  # whether its precision is what `auto` came to in its study
    trained: Files = field(default_factory=dict)  # the small files of a finished training, which is only to be tested
    lists_validation: bool = False  # whether its files include the answer to each validation row


@dataclass(frozen=True)
class TrialResult:
    """What a training gives at each validation, or in place of one."""

    status: Literal[
        "running", "complete", "saved", "stopped", "diverged", "raised", "damaged checkpoint", "inputs changed"
    ]
    report: Report | None = None
    settings: Settings = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    rules: RulesInWords = ()
    checkpoint: Path | None = None  # staged; it goes with all the reports so far
    files: Files = field(default_factory=dict)
    note: str = ""
