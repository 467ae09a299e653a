"""A user's own domain: their program, and stories in JSON Lines."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field

from dsrlm.config.registry import register_task
from dsrlm.config.sections import Data
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Dataset, Example, Task, TestSet
from dsrlm.tasks.listing import list_folder, not_read, unread_rows
from dsrlm.tasks.overlap import check_ids
from dsrlm.tasks.schema import OpenRow
from dsrlm.utils.errors import UserError, in_context, parse_as, suggest
from dsrlm.utils.files import json_lines

NAMES = ("train.jsonl", "val.jsonl", "test.jsonl")
KEYS = re.compile(r"(?=.*\bstory\b)(?=.*\bquery\b)")


class Row(OpenRow):
    model_config = ConfigDict(str_strip_whitespace=True)

    id: str | None = None
    k: Annotated[int, Field(ge=0)]
    story: str
    query: tuple[str, str]
    label: str
    facts: list[tuple[str, str, str]] | None = None  # (relation, subject, object)


@register_task("custom", uses=["data.path"])
class Custom(Task):
    defaults = {"model.direct_fact": True}

    def load(self, data: Data) -> Dataset:
        program = self.program(data)
        (train, train_notes), (val, val_notes) = self._read(data, "train"), self._read(data, "val")
        files = list_folder(Path(data.path), levels=1)
        # The three names are fixed and all are needed, so a further file cannot have been one of them.
        strays, others = unread_rows(files, [file for file in files if file.name in NAMES], KEYS)
        notes = [*not_read(strays + others), *train_notes, *val_notes]
        return Dataset(program, program.answers, train, val, notes=notes)

    def load_test(self, data: Data) -> TestSet:
        rows, notes = self._read(data, "test")
        return TestSet(rows, notes=notes)

    def _read(self, data: Data, split: str) -> tuple[list[Example], list[str]]:
        """A split's rows, and notes on them."""
        path = _find(Path(data.path), f"{split}.jsonl")
        program = self.program(data)
        examples = []
        keys: set[str] = set()
        for number, fields in json_lines(path):
            with in_context(f"{path}, line {number}"):
                examples.append(_example(parse_as(Row, fields), str(number), program))
            keys.update(fields)
        if not examples:
            raise UserError(f"{path} has no rows")
        notes = [] if split == "train" else check_ids(path, examples)
        if further := sorted(key for key in keys if key.strip().lower() not in Row.model_fields):
            notes.append(f"{path}: these keys are not used: {', '.join(further)[:200]}.")
        if 0 < (bare := sum(not row.facts for row in examples)) < len(examples):
            notes.append(f"{path}: {bare} of the {len(examples)} rows have no facts.")
        return examples, notes


def _find(folder: Path, name: str) -> Path:
    paths = [file.path for file in list_folder(folder, levels=1) if file.name == name] if folder.is_dir() else []
    if not paths:
        raise UserError(f"there is no file {folder / name}. data.path must hold {', '.join(NAMES)}.")
    if len(paths) > 1:
        raise UserError(f"{paths[0]} and {paths[1]} are two files for one split. Keep one.")
    return paths[0]


def _example(row: Row, line: str, program: Program) -> Example:
    label = _relation(row.label, program.answers)
    facts = [(_relation(name, program.relations), subject, obj) for name, subject, obj in row.facts or ()]
    return Example.from_text(row.id or line, row.k, row.story, row.query, label, facts)


def _relation(word: str, relations: Sequence[str]) -> str:
    matches = [word] if word in relations else [name for name in relations if name.lower() == word.lower()]
    if len(matches) != 1:
        raise UserError(f"the program has no relation {word!r}. {suggest(word, relations)}")
    return matches[0]
