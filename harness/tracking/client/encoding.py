"""A run's values as MLflow accepts them, and whether a stored run can still become that run."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable

from mlflow.entities import Run as MlflowRun

from dsrlm.utils.redaction import redact
from harness.tracking.values import REWINDS, Point, Run

LONGEST_VALUE = 5000


def params_of(run: Run) -> dict[str, str]:
    return {_name(name): _text(value) for name, value in run.params.items()}


def tags_of(run: Run) -> dict[str, str]:
    return {
        _name(name): str(value).lower() if isinstance(value, bool) else _text(value)
        for name, value in run.tags.items()
        if value is not None
    }


def points_of(points: Iterable[Point] | None) -> list[Point]:
    return [(_name(name), value, step) for name, value, step in points or ()]


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def contradicts(stored: MlflowRun, run: Run) -> bool:
    """MLflow can change no param and delete no metric, so a run that holds a wrong one has to be replaced."""
    if (stored.info.start_time or 0) != milliseconds(run.started):
        return True
    if stored.data.tags.get(REWINDS) != tags_of(run).get(REWINDS):
        return True
    if not stored.data.params.items() <= params_of(run).items():
        return True
    if run.summary is None:
        return False
    wanted = defaultdict(list)
    for name, value, _ in points_of([*run.history, *run.summary]):
        wanted[name].append(value)
    return not all(any(_same(latest, value) for value in wanted[name]) for name, latest in stored.data.metrics.items())


def _same(stored: float, value: float) -> bool:
    if math.isinf(value):  # a database holds the largest float in its place
        return abs(stored) >= sys.float_info.max
    return math.isclose(stored, value, rel_tol=1e-12) or (math.isnan(stored) and math.isnan(value))


def _name(name: str) -> str:
    """One name that MLflow refuses, such as hits@1, would cost the run its whole batch."""
    return re.sub(r"[^\w./: -]", "_", name)[:250]


def _text(value: object) -> str:
    return redact(str(value))[:LONGEST_VALUE]
