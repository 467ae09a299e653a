"""A trained model's scores on a file, and the folder that holds them."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from dsrlm.metrics.accuracy import Tally
from dsrlm.models.base import Model, Prediction
from dsrlm.tasks.base import Example
from dsrlm.tasks.overlap import SPLIT_WORDS, Fingerprints, fingerprint
from dsrlm.training.evaluation import measure, predict_all
from dsrlm.training.folder import as_json
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import csv_lines, dump_csv, write_atomically, writing_atomically

METRICS, PREDICTIONS, CONFUSIONS = "metrics.json", "predictions.csv", "confusions.csv"


class Scores(dict[str, float]):
    """The content of metrics.json."""

    confusions: dict[tuple[str, str], int]  # the rows of each label and prediction, the most first
    notes: list[str]


def check_out(out: Path) -> None:
    """A training has files of the same names."""
    if out.is_file():
        raise UserError(f"{out} is a file. --out names a folder.")
    for name in ("run.json", *(() if (out / CONFUSIONS).exists() else (METRICS, PREDICTIONS))):
        if (out / name).exists():
            raise UserError(f"{out} holds other results ({name}). Choose another --out.")


def score(
    model: Model, batches: Iterable[Sequence[Example]], seen: Mapping[str, Fingerprints], out: Path | None
) -> Scores:
    """`seen` has the rows that it was trained and validated on, by their split."""
    tally, repeats = Tally(), Counter[str]()
    keeps_rows = any(part.from_plugin for part in model.config.registry.of("metric"))  # which gets them all at once
    rows: list[Example] = []
    predictions: list[Prediction] = []
    with _writing_answers(out) as write:
        for batch in batches:
            answers = predict_all(model, batch)
            tally.add(batch, answers)
            write((row.id, row.k, row.label, a.label, a.probability) for row, a in zip(batch, answers, strict=True))
            repeats.update(split for key in map(fingerprint, batch) for split in seen if key in seen[split])
            if keeps_rows:
                rows += batch
                predictions += answers
        scores = _scores(tally, {split: repeats[split] for split in seen})
        if keeps_rows:
            scores |= measure(model, "test", rows, predictions)
        if out:
            (out / METRICS).unlink(missing_ok=True)  # it comes last, so that it always belongs to the other two
            cells = [(*pair, count) for pair, count in scores.confusions.items()]
            write_atomically(out / CONFUSIONS, dump_csv(("label", "prediction", "rows"), cells))
    if out:
        write_atomically(out / METRICS, as_json(scores))
    return scores


def _scores(tally: Tally, repeats: Mapping[str, int]) -> Scores:
    rows = tally.confusions.total()
    scores = Scores({"test/accuracy": tally.accuracy, "test/rows": rows})
    scores |= {f"test/accuracy_k{k}": share for k, share in tally.by_k.items()}
    scores |= {f"test/accuracy_label_{label}": share for label, share in tally.by_label.items()}
    if tally.relation_accuracy is not None:
        scores["test/relation_accuracy"] = tally.relation_accuracy
    scores |= {f"test/rows_overlapping_{split}": count for split, count in repeats.items()}
    scores.confusions = dict(sorted(tally.confusions.items(), key=lambda item: (-item[1], item[0])))
    scores.notes = [
        f"{count:,} of the {rows:,} rows are among the model's {SPLIT_WORDS[split]} rows, and flatter its score."
        for split, count in repeats.items()
        if count
    ]
    if not repeats:
        scores.notes.append("The model keeps no record of its training rows, so repeats of them are not counted.")
    return scores


@contextlib.contextmanager
def _writing_answers(out: Path | None) -> Iterator[Callable[[Iterable[Sequence[object]]], object]]:
    if not out:
        yield lambda rows: None
        return
    with writing_atomically(out / PREDICTIONS) as file:
        file.write(csv_lines([("id", "k", "label", "prediction", "probability")]).encode())
        yield lambda rows: file.write(csv_lines(rows).encode())
