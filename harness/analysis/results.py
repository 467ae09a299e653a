"""results.csv: every accuracy of a study in one long table, with a row for each training, split and k."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dsrlm.utils.errors import UserError
from dsrlm.utils.files import dump_csv, write_atomically
from harness.analysis import counted
from harness.record.storage import Record
from harness.record.types import Job

COLUMNS = ("arm", "kind", "number", "state", "split", "k", "accuracy")
PATIENCE_SECONDS, RETRY_SECONDS = 5.0, 0.2
Cell = str | float | None  # None is an empty cell
Score = tuple[str, int | None, float | None]  # split, k (None for all rows), accuracy
IsTested = Callable[[Record, Job], bool]


def write_results(record: Record, is_tested: IsTested = counted.is_tested, patience: float = PATIENCE_SECONDS) -> Path:
    """On a network drive, a file cannot be replaced while someone reads it. So it tries for `patience` seconds."""
    path, text = record.folder / "results.csv", dump_csv(*results_table(record, is_tested))
    deadline = time.monotonic() + patience
    while True:
        try:
            write_atomically(path, text)
            return path
        except UserError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(RETRY_SECONDS)


def results_table(record: Record, is_tested: IsTested = counted.is_tested) -> tuple[list[str], list[list[Cell]]]:
    """The header and the rows. After COLUMNS comes one for each setting that is searched, or changed by an arm."""
    arms = record.metadata.arms
    varied = list(dict.fromkeys(key for arm in arms.values() for key in (*arm.space, *arm.own)))
    references = record.select("reference")
    tested = counted.tested_keys(record, is_tested)

    rows: list[list[Cell]] = []
    trainings = record.trainings()
    places = {name: place for place, name in enumerate(arms)}
    trainings.sort(key=lambda job: (places[job.arm], job.kind == "seed", job.number))
    for job in (*trainings, *references):
        number = None if job.kind == "reference" else job.number
        settings = job.settings or job.params  # a point that makes no valid config has only its params
        values = [_cell(settings.get(key)) for key in varied]
        scores = _validation_scores(job)
        if job.key in tested:
            scores += _scores("test", job.metrics)
        rows += [[job.arm, job.kind, number, job.state, *score, *values] for score in scores]
    for published in record.metadata.published:
        for score in _scores("test", published.metrics):
            rows.append([published.name, "published", None, None, *score, *[None] * len(varied)])
    return [*COLUMNS, *varied], rows


def per_k(metrics: Mapping[str, float]) -> Iterator[tuple[str, int, float]]:
    """Each accuracy for one chain length, after its split and its k."""
    for name, value in metrics.items():
        if match := re.fullmatch(r"(.*)/accuracy_k(\d+)", name):
            yield match[1], int(match[2]), value


def accuracy_by_k(split: str, metrics: Mapping[str, float]) -> dict[int, float]:
    return dict(sorted((k, value) for name, k, value in per_k(metrics) if name == split))


def _validation_scores(job: Job) -> list[Score]:
    """Those of its best validation. A training with no score keeps an empty row, so that it can be counted."""
    if job.best is None or job.score is None:
        return [("val", None, None)]
    return _scores("val", job.best.metrics)


def _scores(split: str, metrics: Mapping[str, float]) -> list[Score]:
    by_k = [(split, k, accuracy) for k, accuracy in accuracy_by_k(split, metrics).items()]
    return [(split, None, metrics[f"{split}/accuracy"]), *by_k]


def _cell(value: Any) -> Cell:
    return value if isinstance(value, str | int | float | None) else json.dumps(value)
