"""From a user's story and question to a row."""

import os
import re
from collections.abc import Sequence

from dsrlm.config.sections import Config
from dsrlm.tasks.base import Example
from dsrlm.tasks.story import Story
from dsrlm.utils.errors import UserError

NER_MODEL = "dslim/bert-base-NER"


def as_row(
    config: Config, text: str, query: Sequence[str], relation: str | None, rules: Sequence[str], ner_model: str
) -> Example:
    names = [name.strip("[] ") for name in query]
    if names[0] == names[1] or not all(names):
        raise UserError("a query takes two different names")
    stated = tuple(map(parse_stated_rule, [rules] if isinstance(rules, str) else rules))
    story = config.task.find_entities(text) or find_people(text, names, ner_model)
    return Example("", 0, story, story.pair(*names), "", hypothesis=relation, rules=stated)


def find_people(text: str, known: list[str], ner_model: str) -> Story:
    """Marks every occurrence of the known names, and of each person whom a NER model finds."""
    from transformers import pipeline

    from dsrlm.models.pretrained import load_pretrained

    text = Story.from_brackets(text).text
    tokenizer, model = load_pretrained("--ner-model", os.path.expanduser(ner_model), "AutoModelForTokenClassification")
    found = pipeline("token-classification", model, tokenizer=tokenizer, aggregation_strategy="first", stride=64)(text)
    names = {text[span["start"] : span["end"]] for span in found if span["entity_group"].startswith("PER")}
    pattern = "|".join(map(re.escape, sorted({*names, *known}, key=len, reverse=True)))
    return Story.from_spans(text, [match.span() for match in re.finditer(rf"(?<!\w)(?:{pattern})(?!\w)", text)])


def parse_stated_rule(text: str) -> tuple[str, float]:
    match = re.fullmatch(r"\s*(?:(0?\.\d+|1(?:\.0*)?)\s*::)?([^:]+:-[^:]+)", text)
    if not match:
        raise UserError(f"a rule is written as in '0.8 :: spouse(A,B) :- child(A,C), child(B,C)', not {text!r}")
    return match[2], float(match[1] or 1)
