"""A user's own domain: their program, and stories in JSON Lines."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from dsrlm.config import Data
from dsrlm.errors import UserError, parse_as, suggest
from dsrlm.files import json_lines
from dsrlm.tasks.base import Dataset, Example, Task, TestSet
from dsrlm.tasks.story import Story


class Row(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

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
        return Dataset(program, tuple(program.relations), self._read(data, "train"), self._read(data, "val"))

    def load_test(self, data: Data) -> TestSet:
        return TestSet(self._read(data, "test"))

    def unused(self, data: Data) -> dict[str, str]:
        keys = "data.rows data.eval_rows data.validation data.train_depth data.pool data.wording data.clean"
        return {"data.task is custom": f"{keys} augment.rename augment.swap_genders"}

    def _read(self, data: Data, split: str) -> list[Example]:
        path = Path(data.path) / f"{split}.jsonl"
        if not path.is_file():
            raise UserError(f"there is no file {path}. data.path must hold train.jsonl, val.jsonl and test.jsonl.")
        relations = self.program(data).relations
        examples = []
        for number, fields in json_lines(path):
            try:
                row = parse_as(Row, fields)
                story = Story.from_brackets(row.story)
                for relation in (row.label, *(fact[0] for fact in row.facts)):
                    if relation not in relations:
                        raise UserError(f"the program has no relation {relation}. {suggest(relation, relations)}")
                facts = tuple((story.entity(a), story.entity(b), relation) for relation, a, b in row.facts)
                query = (story.entity(row.query[0]), story.entity(row.query[1]))
            except UserError as error:
                raise UserError(f"{path}, line {number}: {error}") from None
            examples.append(Example(row.id or str(number), row.k, story, query, row.label, facts))
        if not examples:
            raise UserError(f"{path} has no rows")
        return examples


TASK = Custom()
