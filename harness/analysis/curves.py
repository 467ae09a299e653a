"""A model's accuracy, overall and for each chain length k."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dsrlm.utils.files import csv_rows, read_text, unguarded
from harness.analysis.results import accuracy_by_k
from harness.analysis.statistics import Estimate
from harness.record.types import Job

RELATION_ACCURACY = "test/relation_accuracy"
NO_K = -1


class Predictions(NamedTuple):
    """The columns of a training's predictions.csv."""

    ks: np.ndarray
    labels: list[str]
    answers: list[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        rows = [row for _, row in csv_rows(read_text(path), path, ("id", "k", "label", "prediction"))]
        ks = np.array([int(row["k"] or NO_K) for row in rows])
        return cls(ks, [unguarded(row["label"]) for row in rows], [unguarded(row["prediction"]) for row in rows])

    @property
    def correct(self) -> np.ndarray:
        return np.array([label == answer for label, answer in zip(self.labels, self.answers, strict=True)], dtype=float)


@dataclass(frozen=True)
class Curve:
    name: str
    overall: Estimate
    per_k: dict[int, Estimate]
    seeds: dict[int, Predictions] = field(default_factory=dict)
    relation_accuracy: float | None = None

    @property
    def answers(self) -> dict[int, np.ndarray]:
        """By seed, 1 for each row that it got right."""
        return {seed: predictions.correct for seed, predictions in self.seeds.items()}

    @classmethod
    def of_metrics(cls, name: str, metrics: Mapping[str, float]) -> Self:
        """With no intervals, which take the predictions."""
        per_k = {k: Estimate(accuracy) for k, accuracy in accuracy_by_k("test", metrics).items()}
        return cls(name, Estimate(metrics["test/accuracy"]), per_k)

    @classmethod
    def of_jobs(
        cls,
        name: str,
        jobs: list[Job],
        folder_of: Callable[[Job], Path],
        measure: Callable[[np.ndarray], Estimate],
        file: str = "predictions.csv",
    ) -> Self:
        """`measure` takes a [seed, row] table in which 1 marks a right answer."""
        seeds = {job.number: Predictions.read(folder_of(job) / file) for job in jobs}
        correct = np.stack([predictions.correct for predictions in seeds.values()])
        ks = seeds[jobs[0].number].ks
        per_k = {int(k): measure(correct[:, ks == k]) for k in np.unique(ks) if k != NO_K}
        relations = [job.metrics[RELATION_ACCURACY] for job in jobs if RELATION_ACCURACY in job.metrics]
        return cls(name, measure(correct), per_k, seeds, float(np.mean(relations)) if relations else None)
