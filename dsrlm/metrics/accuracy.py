"""Accuracy of the answers, and of the extracted facts."""

from collections import defaultdict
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


@register_metric("accuracy")
def accuracy(evaluation: Evaluation) -> dict[str, float]:
    """Overall, and for each chain length."""
    by_k = defaultdict(list)
    for row, prediction in zip(evaluation.rows, evaluation.predictions, strict=True):
        by_k[row.k].append(prediction.label == row.label)
    overall = sum(map(sum, by_k.values())) / len(evaluation.rows)
    return {"": overall} | {f"k{k}": sum(right) / len(right) for k, right in sorted(by_k.items())}


@register_metric("relation_accuracy")
def relation_accuracy(evaluation: Evaluation) -> float | None:
    """The share of the stories' true facts that the extractor got right."""
    right = [p.relations_right for p in evaluation.predictions if p.relations_right is not None]
    facts = sum(len(row.facts) for row in evaluation.rows)
    return sum(right) / facts if right and facts else None
