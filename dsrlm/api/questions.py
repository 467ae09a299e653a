"""From a user's story and question to a row."""

import os
import re
from collections.abc import Sequence
from typing import Any

from dsrlm.tasks.base import Example, Task
from dsrlm.tasks.story import Story
from dsrlm.tasks.table.examples import Finder, bracketed
from dsrlm.tasks.table.names import Names
from dsrlm.utils.errors import UserError

NER_MODEL = "dslim/bert-base-NER"


def as_row(find: Finder, text: str, query: Sequence[str], relation: str | None, rules: Sequence[str]) -> Example:
    names = [" ".join(name.split()).strip("[] ") for name in query]
    if names[0] == names[1] or not all(names):
        raise UserError("a query takes two different names")
    stated = tuple(map(parse_stated_rule, [rules] if isinstance(rules, str) else rules))
    story = bracketed(text, names) or find(text, names)
    return Example("", 0, story, story.pair(*names), "", hypothesis=relation, rules=stated)


class Entities:
    """The ways in which a trained model finds them in a story."""

    def __init__(self, task: Task, names: Names | None) -> None:
        self._task, self._names = task, names
        self._recognisers: dict[str, Any] = {}

    def finder(self, ner_model: str | None) -> Finder:
        if self._names and not ner_model:
            return self._names.find
        return lambda text, known: self._task.find_entities(text) or self.people(text, known, ner_model or NER_MODEL)

    def people(self, text: str, known: Sequence[str], ner_model: str) -> Story:
        """Marks every occurrence of the known names, and of each person whom a NER model finds."""
        if ner_model not in self._recognisers:
            self._recognisers[ner_model] = _recogniser(ner_model)
        text = Story.from_brackets(text).text
        found = self._recognisers[ner_model](text)
        names = {text[span["start"] : span["end"]] for span in found if span["entity_group"].startswith("PER")}
        pattern = "|".join(map(re.escape, sorted({*names, *known}, key=len, reverse=True)))
        return Story.from_spans(text, [match.span() for match in re.finditer(rf"(?<!\w)(?:{pattern})(?!\w)", text)])


def _recogniser(name: str) -> Any:
    from transformers import pipeline

    from dsrlm.models.pretrained import load_pretrained

    tokenizer, model = load_pretrained("--ner-model", os.path.expanduser(name), "AutoModelForTokenClassification")
    return pipeline("token-classification", model, tokenizer=tokenizer, aggregation_strategy="first", stride=64)


def parse_stated_rule(text: str) -> tuple[str, float]:
    match = re.fullmatch(r"\s*(?:(0?\.\d+|1(?:\.0*)?)\s*::)?([^:]+:-[^:]+)", text)
    if not match:
        raise UserError(f"a rule is written as in '0.8 :: spouse(A,B) :- child(A,C), child(B,C)', not {text!r}")
    return match[2], float(match[1] or 1)
