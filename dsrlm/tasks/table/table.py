"""A whole table in memory, as the three splits of a training."""

from collections.abc import Sequence
from typing import NamedTuple

from dsrlm.tasks.base import Example
from dsrlm.tasks.story import BRACKETED, MAX_CHARACTERS
from dsrlm.tasks.table.examples import Examples, Relation, bracketed
from dsrlm.tasks.table.files import TableFile
from dsrlm.tasks.table.names import Names
from dsrlm.tasks.table.problems import Problems
from dsrlm.tasks.table.rows import Columns, Row, RowReader
from dsrlm.tasks.table.splits import check_splits, split_rows
from dsrlm.utils.errors import UserError


class Table(NamedTuple):
    splits: dict[str, list[Example]]
    names: Names | None  # None if every story has brackets
    notes: list[str]
    entities_note: str  # among the notes, unless every story has brackets


def read_table(
    files: Sequence[TableFile],
    columns: Columns,
    seed: int,
    label_of: Relation,
    fact_of: Relation,
) -> Table:
    """Refuses it with all its problems at once."""
    problems = Problems()
    reader = RowReader(columns, problems)
    rows = list(reader.rows(files))
    splits, cuts = {"train": rows}, list[str]()
    check_splits(rows, problems)
    if rows:
        with problems.at():
            splits, cuts = split_rows(rows, seed)

    is_marked = all(map(_is_marked, rows))
    # Only training rows say what a name looks like.
    readable = [row for row in splits["train"] if row.subject and row.object and len(row.story) <= MAX_CHARACTERS]
    questions = [(BRACKETED.sub(r"\1", row.story), row.subject, row.object) for row in readable]
    names = Names.learn([] if is_marked else questions)

    examples = Examples(names.find, label_of, fact_of, problems)
    made = {name: list(examples.of(own)) for name, own in splits.items()}
    problems.refuse_any()
    examples.check_names()
    notes = [*reader.notes, *(() if is_marked else [examples.entities_note]), *examples.notes, *cuts]
    return Table(made, None if is_marked else names, notes, examples.entities_note)


def _is_marked(row: Row) -> bool:
    try:
        return bracketed(row.story, (row.subject, row.object)) is not None
    except UserError:
        return True  # it is too large, which is told with its place when the row is made
