"""A table's rows as its user wrote them, read one at a time."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dsrlm.tasks.schema import is_slip
from dsrlm.tasks.table.files import TableFile, split_named
from dsrlm.tasks.table.problems import JSON_SUFFIXES, Place, Problems
from dsrlm.utils.errors import UserError, suggest
from dsrlm.utils.files import MissingColumn, column_name, csv_file_rows, json_lines

QUESTION = ("story", "subject", "object")
COLUMNS = (*QUESTION, "label", "id", "k", "split")
JSON_KEYS = (*COLUMNS, "query", "facts")
MAPPING_HINT = "If it has another name, give --columns or data.columns, as in story=text,label=answer."
MOST_UNUSED = 100

Columns = Mapping[str, str]  # ours to the user's


class Row(NamedTuple):
    """A faulty cell is empty here, so that the others can still be checked."""

    place: Place
    id: str
    story: str
    subject: str
    object: str
    label: str
    k: int | None
    split: str | None
    facts: tuple[tuple[str, str, str], ...]  # (relation, subject, object)


def columns_text(columns: Columns | str | None) -> str | None:
    """As `data.columns` has them."""
    return ",".join(f"{ours}={theirs}" for ours, theirs in columns.items()) if isinstance(columns, Mapping) else columns


def parse_columns(text: str | None) -> dict[str, str]:
    """From a text such as story=text,label=answer."""
    columns: dict[str, str] = {}
    for part in text.split(",") if text else ():
        ours, _, theirs = map(column_name, part.partition("="))
        if not theirs:
            raise UserError(f"columns are named as in story=text,label=answer, not {part!r}")
        if ours not in COLUMNS:
            raise UserError(f"there is no column {ours} to name. {suggest(ours, COLUMNS)}")
        if ours in columns or theirs in columns.values():
            raise UserError(f"{text} names a column twice")
        columns[ours] = theirs
    return columns


def first_keys(path: Path, sought: Sequence[str]) -> set[str]:
    """The columns of a file's first row; or none, if it is no table."""
    try:
        rows = json_lines(path) if _is_json(path) else csv_file_rows(path, (), sought=sought)
        return {column_name(key) for _, fields in itertools.islice(rows, 1) for key in fields}
    except UserError:
        return set()


class RowReader:
    def __init__(self, columns: Columns, problems: Problems, labelled: bool = True) -> None:
        self.columns, self.problems = columns, problems
        self.required = (*QUESTION, "label") if labelled else QUESTION
        self._unused: dict[Path, set[str]] = {}

    @property
    def notes(self) -> list[str]:
        unused = {file: ", ".join(sorted(keys))[:200] for file, keys in self._unused.items() if keys}
        return [f"{file}: these columns are not used: {keys}." for file, keys in unused.items()]

    def rows(self, files: Sequence[TableFile]) -> Iterator[Row]:
        """A row with no id has its number in its file."""
        files_of_split = Counter(file.split for file in files)
        for file in files:
            prefix = f"{file.path.stem}-" if files_of_split[file.split] > 1 else ""
            with self.problems.at():
                count, problems_before = 0, self.problems.count
                for count, (number, fields) in enumerate(self._records(file.path), start=1):
                    place = Place(file.path, number)
                    with self.problems.at(place):
                        row = self._row(place, self._ours(file.path, fields), f"{prefix}{count}")
                        # A training file may mark the rows of a split that has no file of its own.
                        is_own = row.split in ("val", "test") and row.split not in files_of_split
                        yield row._replace(split=file.split) if file.split and not is_own else row
                if not count and self.problems.count == problems_before:
                    raise UserError(f"{file.path} has no rows")

    def _records(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        def report(number: int, message: str) -> None:
            self.problems.add(Place(path, number), message)

        needed = [self.columns.get(name, name) for name in dict.fromkeys([*self.required, *self.columns])]
        try:
            yield from json_lines(path, report) if _is_json(path) else csv_file_rows(path, needed, report, COLUMNS)
        except MissingColumn as error:
            raise UserError(f"{error}. {MAPPING_HINT}") from None

    def _ours(self, file: Path, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The cells that we read, under our names. A misspelt column is refused, as its values would be lost."""
        theirs = {column_name(key): value for key, value in fields.items()}
        known = JSON_KEYS if _is_json(file) else COLUMNS
        # A column that stands in for one of ours, as when subject and object are swapped, is not also itself.
        wanted = {name: name for name in known if name not in self.columns.values()} | dict(self.columns)
        keys = Counter(map(column_name, fields))
        if twice := [key for key in wanted.values() if keys[key] > 1]:
            raise UserError(f"the key {twice[0]} stands twice")
        if all(column_name(str(theirs.get(wanted.get(name, name)))) == wanted.get(name) for name in QUESTION):
            raise UserError("it repeats the header")
        cells = {name: theirs.pop(key) for name, key in wanted.items() if key in theirs}
        if "query" in cells and not {"subject", "object"} <= cells.keys():
            if not isinstance(cells["query"], list) or len(cells["query"]) != 2:
                raise UserError('query must be a pair of names, such as ["Ann", "Eve"]')
            cells["subject"], cells["object"] = cells["query"]

        unused = self._unused.setdefault(file, set())
        for key in filter(None, theirs.keys() - unused):
            absent = [name for name in known if name not in cells and name != "query"]
            if meant := [name for name in absent if is_slip(key, name)]:
                raise UserError(f"{key} is not a known column. Did you mean {meant[0]}? If not, rename it.")
            if len(unused) < MOST_UNUSED:
                unused.add(key)
        if missing := [self.columns.get(name, name) for name in (*self.required, *self.columns) if name not in cells]:
            raise UserError(f"{missing[0]} is missing. {MAPPING_HINT}")
        return cells

    def _row(self, place: Place, cells: dict[str, Any], number: str) -> Row:
        texts = dict.fromkeys(COLUMNS, "")
        for name in COLUMNS:
            with self.problems.at(place):
                texts[name] = _text(name, cells.get(name))
                if not texts[name] and name in self.required:
                    raise UserError(f"{name} is empty")
        k, facts = None, ()
        with self.problems.at(place):
            k = _chain_length(texts["k"]) if "label" in self.required else None
        with self.problems.at(place):
            facts = _facts(cells.get("facts"))
        story, subject, obj, label = (texts[name] for name in (*QUESTION, "label"))
        return Row(place, texts["id"] or number, story, subject, obj, label, k, split_named(texts["split"]), facts)


def _is_json(path: Path) -> bool:
    return path.suffix.lower() in JSON_SUFFIXES


def _text(name: str, value: object) -> str:
    if name == "story" and isinstance(value, list) and all(isinstance(sentence, str) for sentence in value):
        # Sentences are told apart by their full stops.
        value = " ".join(re.sub(r"(?<=[\w\]])$", ".", sentence.strip()) for sentence in value)
    if isinstance(value, list | dict):
        raise UserError(f"{name} must be a text or a number")
    text = "" if value is None else " ".join(str(value).split())
    if re.search("[\ud800-\udfff]", text):
        raise UserError(f"{name} holds half of a Unicode character")
    return text.removeprefix("[").removesuffix("]").strip() if name in ("subject", "object") else text


def _chain_length(text: str) -> int | None:
    """pandas writes 2.0 in a column that has gaps."""
    if text and not re.fullmatch(r"[0-9]{1,9}(\.0*)?", text):
        raise UserError(f"k is {text[:100]}, but must be a whole number of 0 or more")
    return int(float(text)) if text else None


def _facts(value: Any) -> Any:
    value = value or []
    if not isinstance(value, list) or not all(isinstance(fact, list) and len(fact) == 3 for fact in value):
        raise UserError('facts must be a list such as [["boss", "Bob", "Eve"]]')
    return tuple(tuple(_text("a part of a fact", part) for part in fact) for fact in value)
