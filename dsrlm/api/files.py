"""The questions of a whole file, for a trained model."""

import contextlib
import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dsrlm.config.sections import Config
from dsrlm.models.base import NO_ANSWER
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Example
from dsrlm.tasks.table.examples import Examples, Finder, matching, relation_of
from dsrlm.tasks.table.files import TableFile, split_named, table_files
from dsrlm.tasks.table.problems import Places, Problems
from dsrlm.tasks.table.rows import Row, RowReader, first_keys, parse_columns
from dsrlm.training.evaluation import BATCH_SIZE
from dsrlm.utils.errors import UserError

ALL = "all"
TABLE_KEYS = ("subject", "object")


class Request(NamedTuple):
    path: Path
    columns: str | None
    split: str | None
    labelled: bool  # whether the answers will be scored


class Questions(NamedTuple):
    batches: Iterator[list[Example]]
    rows: int
    notes: Sequence[str]


@contextlib.contextmanager
def reading(config: Config, program: Program, find: Finder, request: Request) -> Iterator[Questions]:
    """A user's table; or else the test rows of a file or folder in the format of the model's own task.

    Every row is checked before the first is given. A table's rows wait in a nameless file, so that memory stays flat.
    """
    path, split = request.path, split_named(request.split or "")
    if not path.exists():
        raise UserError(f"there is no file or folder {path}")
    if config.data.task != "custom" and not request.columns and not _is_table(path):
        if split not in (None, "test"):
            raise UserError(f"{path} is read as {config.data.task} data, of which only the test rows can be chosen")
        yield _of_task(config, program, path)
        return

    table = _Table(config, program, find, request._replace(split=split))
    with tempfile.TemporaryFile() as waiting:
        sizes = []
        for batch in _batches(table.examples()):
            pickle.dump(batch, waiting)
            sizes.append(len(batch))
        waiting.seek(0)
        yield Questions((pickle.load(waiting) for _ in sizes), sum(sizes), table.notes)


def _of_task(config: Config, program: Program, path: Path) -> Questions:
    rows, metrics, notes = config.task.load_test(config.changed({"data.path": str(path.resolve())}).data)
    if not rows:
        raise UserError(f"{path} has no rows")
    # Another set may have relations that this model has never heard of, and so cannot be asked to extract.
    known = (row._replace(facts=tuple(fact for fact in row.facts if fact[2] in program.numbers)) for row in rows)
    read = f"As {config.data.task} data, with the model's own data settings, it has {len(rows):,} test rows."
    return Questions(_batches(known), len(rows), [read, *notes, *(f"{a} is {b:g}." for a, b in metrics.items())])


def _batches(examples: Iterable[Example]) -> Iterator[list[Example]]:
    remaining = iter(examples)
    while batch := list(itertools.islice(remaining, BATCH_SIZE)):
        yield batch


def _is_table(path: Path) -> bool:
    try:
        return any(first_keys(file.path, TABLE_KEYS).intersection(TABLE_KEYS) for file in table_files(path)[0])
    except UserError:
        return False


class _Table:
    def __init__(self, config: Config, program: Program, find: Finder, request: Request) -> None:
        self.program, self.find, self.request = program, find, request
        self.files, self.notes = table_files(request.path)
        self.columns = parse_columns(request.columns) if request.columns else _inherited_columns(config, self.files)
        self.split = request.split or self._usual_split()
        self._passed_over, self._unknown = 0, Places()
        self._unknown_label = ""

    def examples(self) -> Iterator[Example]:
        """After the last, it refuses a table with problems, and `notes` are whole."""
        answers, problems = self.program.answers, Problems()
        fact_of = partial(relation_of, relations=self.program.extracted_names)
        reader = RowReader(self.columns, problems, self.request.labelled)
        examples = Examples(self.find, lambda word: matching(word, answers) or word, fact_of, problems)
        yield from examples.of(self._chosen(reader.rows(self.files)))
        problems.refuse_any()
        if not examples.count:
            raise UserError(f"{self.request.path} has no row of the split {self.split}")
        examples.check_names()
        self.notes += [*reader.notes, examples.entities_note, *(examples.notes if self.request.labelled else ())]
        if self._passed_over:
            self.notes.append(f"Only the split {self.split} is read. --split all adds {self._passed_over:,} rows.")
        if unknown := self._unknown.count:
            note = f"{unknown:,} rows have a label that the model lacks, such as {self._unknown_label!r:.100}"
            if unknown > examples.count / 2:
                raise UserError(f"{note} ({self._unknown}). It knows {', '.join(answers)}.")
            self.notes.append(f"{note} ({self._unknown}). They count as wrong.")

    def _usual_split(self) -> str:
        """A score is of the test rows, where the data says which those are."""
        rows = RowReader(self.columns, Problems()).rows(self.files) if self.request.labelled else ()
        return "test" if any(row.split == "test" for row in rows) else ALL

    def _chosen(self, rows: Iterable[Row]) -> Iterator[Row]:
        answers = self.program.answers
        for row in rows:
            if self.split not in (ALL, row.split):
                self._passed_over += 1
                continue
            if self.request.labelled and row.label != NO_ANSWER and not matching(row.label, answers):
                self._unknown.add(row.place)
                self._unknown_label = self._unknown_label or row.label
            yield row


def _inherited_columns(config: Config, files: Sequence[TableFile]) -> dict[str, str]:
    """Those of the training's table that this one has too."""
    columns = parse_columns(config.data.columns)
    present = first_keys(files[0].path, list(columns.values()))
    return {ours: theirs for ours, theirs in columns.items() if theirs in present}
