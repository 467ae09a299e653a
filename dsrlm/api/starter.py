"""`dsrlm.init_project`: a program, a config and a sweep for a user's table."""

import json
import math
import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from dsrlm.config.sections import CPU_BACKBONE, Train
from dsrlm.plugins.loading import read_config
from dsrlm.reasoner.names import written
from dsrlm.reasoner.program import MAX_RULES
from dsrlm.tasks.base import Example
from dsrlm.tasks.overlap import SPLIT_WORDS
from dsrlm.tasks.table.examples import label_key
from dsrlm.tasks.table.files import table_files
from dsrlm.tasks.table.rows import Columns, columns_text, parse_columns
from dsrlm.tasks.table.survey import survey
from dsrlm.tasks.table.table import Table, read_table
from dsrlm.training import data
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import AnyPath, read_text, write_atomically
from dsrlm.utils.process import forget_files

FILES = ("program.dsr", "config.yaml", "sweep.yaml")
MOST_LABELS = round(MAX_RULES ** (1 / 3))
# Rule weights take a few hundred steps to settle, however few the rows are.
EPOCHS, FEWEST_STEPS, MOST_STEPS = 5, 400, 3000
FEW_VALIDATION_ROWS = 100
NEARLY_ALL, SOME = 0.95, 0.1  # of the rows


def init_project(table: AnyPath, out: AnyPath, *, columns: Columns | str | None = None) -> str:
    """Writes program.dsr, config.yaml and sweep.yaml in `out`. It gives what it found and assumed, as text."""
    path, folder = Path(table).expanduser(), Path(out).expanduser()
    if folder.is_file():
        raise UserError(f"{folder} is a file. --out names a folder.")
    forget_files()
    columns = columns_text(columns)
    read = read_table(table_files(path)[0], parse_columns(columns), 0, str, str)
    rows = [row for split in read.splits.values() for row in split]
    spellings = _spellings([*(row.label for row in rows), *(fact[2] for row in rows for fact in row.facts)])
    labels = sorted(spellings)
    if not 2 <= len(labels) <= MOST_LABELS:
        raise UserError(
            f"{path} has {len(labels):,} different labels, such as {labels[0][:100]!r}, but 2 to {MOST_LABELS} are "
            "needed. A label says what the object is to the subject."
        )

    choices = _choices(read, labels) | {
        "relations": list(map(written, labels)),
        "name": folder.resolve().name[:100],
        "path": _seen_from(folder, path),
        "columns": columns,
    }
    notes = _write(folder, {name: _render(name, choices) for name in FILES})
    if not read.names:  # a training says nothing of the entities that brackets have marked
        notes.insert(0, read.entities_note)
    notes = [_rows_note(read), *_label_notes(read.splits["train"], spellings), *notes]
    return _render("init.txt", choices | {"notes": notes, "folder": folder, "quote": shlex.quote})


def _spellings(labels: Iterable[str]) -> dict[str, list[str]]:
    """Each label in its commonest spelling, with all of them."""
    alike = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        alike[label_key(label)].append(label)
    return {spellings[0]: spellings for spellings in alike.values()}


def _choices(table: Table, labels: Sequence[str]) -> dict[str, Any]:
    """From the training and validation rows alone."""
    train = table.splits["train"]
    shares = survey(train, labels)
    steps = 50 * math.ceil(EPOCHS * len(train) / Train().batch_size / 50)
    return {
        "backbone": CPU_BACKBONE,
        "shares": shares,
        "steps": min(max(steps, FEWEST_STEPS), MOST_STEPS),
        "by_sentence": shares.linked >= NEARLY_ALL,
        "tries_context": shares.linked >= NEARLY_ALL and shares.with_context >= SOME,
        "has_direct_rows": shares.direct >= SOME,
        "anchors": shares.direct < SOME <= shares.with_label_word,
        # Few rows cannot tell many trials apart.
        "trials": 4 if len(table.splits["val"]) < FEW_VALIDATION_ROWS else 6 if steps <= 2 * FEWEST_STEPS else 12,
    }


def _rows_note(table: Table) -> str:
    sizes = ", ".join(f"{len(rows):,} for {SPLIT_WORDS[split]}" for split, rows in table.splits.items())
    lengths = {row.k for row in table.splits["train"] if row.k is not None}
    of_k = f"Training has k from {min(lengths)} to {max(lengths)}." if lengths else "With no k, accuracy is overall."
    return f"Read {sum(map(len, table.splits.values())):,} rows: {sizes}. {of_k}"


def _label_notes(train: Sequence[Example], spellings: Mapping[str, Sequence[str]]) -> list[str]:
    rows = Counter(row.label for row in train)
    counts = {label: sum(rows[spelling] for spelling in spellings[label]) for label in sorted(spellings)}
    notes = [f"{len(counts)} labels, with their training rows: {', '.join(f'{a} ({n:,})' for a, n in counts.items())}."]
    notes += [f"These are one label: {', '.join(alike)}." for alike in spellings.values() if len(alike) > 1]
    return notes + [f"No training row has the label {label}." for label, count in counts.items() if not count]


def _seen_from(folder: Path, path: Path) -> str:
    """Relative where the two lie side by side, so that they can move together."""
    folder, path = folder.resolve(), path.resolve()
    if not path.is_relative_to(folder.parent):
        return str(path)
    return os.path.join(".", os.path.relpath(path, folder)).replace("./../", "../", 1)


def _render(name: str, values: Mapping[str, Any]) -> str:
    loader = jinja2.PackageLoader("dsrlm.api")
    options: dict[str, Any] = {"trim_blocks": True, "keep_trailing_newline": True, "undefined": jinja2.StrictUndefined}
    environment = jinja2.Environment(loader=loader, **options)
    environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)  # which YAML reads too
    environment.filters["percent"] = lambda share: f"{share:.0%}"
    return environment.get_template(f"{name}.jinja").render(values)


def _write(folder: Path, texts: Mapping[str, str]) -> list[str]:
    """Only if they can be trained as they are. It gives the notes of that training on its data."""
    new = [name for name in texts if not (folder / name).exists()]
    if changed := [name for name in texts if name not in new and read_text(folder / name) != texts[name]]:
        raise UserError(f"{folder} already has another {changed[0]}. Remove it, or choose another --out.")
    try:
        for name in new:
            write_atomically(folder / name, texts[name])
        config = read_config(folder / "config.yaml")
        dataset, test_set, _ = data.load(config)
        data.check_fits(config, dataset, test_set.rows)
    except BaseException:
        for name in new:
            (folder / name).unlink(missing_ok=True)
        raise
    finally:
        forget_files()
    return [*dataset.notes, *test_set.notes]
