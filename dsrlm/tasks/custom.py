"""A user's own domain: their program, and stories in JSON Lines."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from dsrlm.config import Data
from dsrlm.errors import UserError, parse_as, suggest
from dsrlm.files import json_lines
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Dataset, Example, Task, TestSet
from dsrlm.tasks.story import Story


class Row(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    id: str | None = None
    k: int
    story: str
    query: tuple[str, str]
    label: str
    facts: list[tuple[str, str, str]] = []  # (relation, subject, object)


class Custom(Task):
    defaults = {"model.direct_fact": True}

    def load(self, data: Data) -> Dataset:
        program = self.program(data)
        return Dataset(program, _answers(program), self._read(data, "train"), self._read(data, "val"))

    def load_test(self, data: Data) -> TestSet:
        return TestSet(self._read(data, "test"))

    def unused(self, data: Data) -> dict[str, str]:
        keys = "data.rows data.eval_rows data.validation data.train_depth data.pool data.wording data.clean"
        return {"data.task is custom": f"{keys} augment.rename augment.swap_genders loss.anchor_by_gender"}

    def _read(self, data: Data, split: str) -> list[Example]:
        path = Path(data.path) / f"{split}.jsonl"
        if not path.is_file():
            raise UserError(f"there is no file {path}. data.path must hold train.jsonl, val.jsonl and test.jsonl.")
        program = self.program(data)
        relations, answers = program.relations, _answers(program)
        examples = []
        for number, fields in json_lines(path):
            try:
                row = parse_as(Row, fields)
                story = Story.from_brackets(row.story)
                label = _relation(row.label, answers)
                facts = tuple((story.entity(a), story.entity(b), _relation(r, relations)) for r, a, b in row.facts)
                query = (story.entity(row.query[0]), story.entity(row.query[1]))
            except UserError as error:
                raise UserError(f"{path}, line {number}: {error}") from None
            examples.append(Example(row.id or str(number), row.k, story, query, label, facts))
        if not examples:
            raise UserError(f"{path} has no rows")
        return examples


def _answers(program: Program) -> tuple[str, ...]:
    """A negated relation holds wherever nothing is known, so it answers no question."""
    return tuple(program.relations[number] for number in program.positive_relations)


def _relation(word: str, relations: Sequence[str]) -> str:
    matches = [word] if word in relations else [name for name in relations if name.lower() == word.lower()]
    if len(matches) != 1:
        raise UserError(f"the program has no relation {word!r}. {suggest(word, relations)}")
    return matches[0]


TASK = Custom()
