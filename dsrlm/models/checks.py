"""Checks that several models make of their settings and rows. They import no torch, for dry runs."""

from collections.abc import Iterable, Sequence

from dsrlm.config.effects import unused_settings
from dsrlm.config.sections import Config
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils.errors import UserError


def splits_of(config: Config, dataset: Dataset, test_rows: Sequence[Example]) -> dict[str, Sequence[Example]]:
    """The rows that the model will meet."""
    return {
        "training": () if "train.batch_size" in unused_settings(config) else dataset.train,
        "validation": [*dataset.val, *dataset.random_val],
        "test": test_rows,
    }


def check_true_graphs(config: Config, dataset: Dataset, test_rows: Sequence[Example]) -> None:
    for split, rows in splits_of(config, dataset, test_rows).items():
        check_true_facts(config, rows, f"{split} row")


def check_true_facts(config: Config, rows: Iterable[Example], noun: str = "row") -> None:
    """For a model that reads the true graph. It would take a row without one for a story of strangers."""
    if bare := next((row for row in rows if not row.facts), None):
        setting = "model.backbone none" if config.model.backbone == "none" else f"model.kind {config.model.kind}"
        if not bare.id:  # a user's question
            raise UserError(f"{setting} reads the true facts, and so cannot read a story")
        raise UserError(
            f"{setting} reads the true facts, but {noun} {bare.id} has none. Add its facts, or read the text."
        )
