"""Accuracy of the answers, and of the extracted facts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dsrlm.config.registry import register_metric
from dsrlm.config.sections import Config
from dsrlm.tasks.base import Example

if TYPE_CHECKING:
    from dsrlm.models.base import Model, Prediction


@dataclass(frozen=True)
class Evaluation:
    """A metric gives a number, None where it has none, or several numbers by the suffix of their names."""

    config: Config
    model: "Model"
    rows: Sequence[Example]
    predictions: Sequence["Prediction"]  # one for each row


class Tally:
    """Counts that do not grow with the number of rows."""

    def __init__(self) -> None:
        self.confusions: Counter[tuple[str, str]] = Counter()  # by label and prediction
        self._rows_of_k: Counter[int | None] = Counter()
        self._right_of_k: Counter[int | None] = Counter()
        self._facts: Counter[bool] = Counter()  # by whether they were extracted

    def add(self, rows: Sequence[Example], predictions: Sequence["Prediction"]) -> "Tally":
        for row, prediction in zip(rows, predictions, strict=True):
            self.confusions[row.label, prediction.label] += 1
            self._rows_of_k[row.k] += 1
            self._right_of_k[row.k] += prediction.label == row.label
            if prediction.relations_right is not None:
                self._facts[True] += prediction.relations_right
                self._facts[False] += len(row.facts) - prediction.relations_right
        return self

    @property
    def accuracy(self) -> float:
        return self._right_of_k.total() / self._rows_of_k.total()

    @property
    def by_k(self) -> dict[int, float]:
        lengths = sorted(k for k in self._rows_of_k if k is not None)
        return {k: self._right_of_k[k] / self._rows_of_k[k] for k in lengths}

    @property
    def by_label(self) -> dict[str, float]:
        rows: Counter[str] = Counter()
        for (label, _), count in self.confusions.items():
            rows[label] += count
        return {label: self.confusions[label, label] / rows[label] for label in sorted(rows)}

    @property
    def relation_accuracy(self) -> float | None:
        return self._facts[True] / self._facts.total() if self._facts.total() else None


@register_metric("accuracy")
def accuracy(evaluation: Evaluation) -> dict[str, float]:
    """Overall, and for each chain length."""
    tally = Tally().add(evaluation.rows, evaluation.predictions)
    return {"": tally.accuracy} | {f"k{k}": share for k, share in tally.by_k.items()}


@register_metric("relation_accuracy")
def relation_accuracy(evaluation: Evaluation) -> float | None:
    """The share of the stories' true facts that the extractor got right."""
    return Tally().add(evaluation.rows, evaluation.predictions).relation_accuracy
