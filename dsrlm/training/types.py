"""What goes into a training and what comes out, as values that can travel between machines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from dsrlm.config.settings import Settings
from dsrlm.plugins.source import PluginSource
from dsrlm.tasks.base import Dataset, TestSet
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
    checkpoint: bytes = b""
    plugins: PluginSource = field(default_factory=PluginSource)


@dataclass(frozen=True)
class TrialResult:
    """What a training gives at each validation, or in place of one."""

    status: Literal["running", "complete", "diverged", "raised", "damaged checkpoint", "inputs changed"]
    report: Report | None = None
    settings: Settings = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    rules: RulesInWords = ()
    checkpoint: bytes = b""
    files: dict[str, bytes] = field(default_factory=dict)
    note: str = ""
