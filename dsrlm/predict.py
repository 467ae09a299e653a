"""Answers a question about a story with a trained model, and prints the proof."""

import os
import re

from dsrlm.tasks import get_task
from dsrlm.tasks.base import Example
from dsrlm.tasks.story import Story
from dsrlm.utils.command import Parser, run_command, user_path
from dsrlm.utils.errors import UserError, suggest

NER_MODEL = "dslim/bert-base-NER"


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
        raise UserError(f"--rule takes a rule such as '0.8 :: spouse(A,B) :- child(A,C), child(B,C)', not {text!r}")
    return match[2], float(match[1] or 1)


def main() -> None:
    parser = Parser("dsrlm.predict", __doc__)
    parser.add_argument("folder", type=user_path, help="a training's folder, or a finished sweep's")
    parser.add_argument("story", help="with every name in [brackets], or with none")
    parser.add_argument("--query", nargs=2, metavar=("A", "B"), required=True, help="asks what B is to A")
    parser.add_argument("--relation", help="asks instead whether this relation holds from A to B")
    parser.add_argument("--rule", action="append", default=[], help="a rule that holds in this story; may be repeated")
    parser.add_argument(
        "--ner-model", default=NER_MODEL, help="finds names that have no brackets (default: %(default)s)"
    )
    arguments = parser.parse_args()
    names = [name.strip("[] ") for name in arguments.query]
    if names[0] == names[1] or not all(names):
        raise UserError("--query takes two different names")
    rules = tuple(map(parse_stated_rule, arguments.rule))

    from dsrlm.models.dsr.model import DsrLm
    from dsrlm.models.dsr.proofs import explain
    from dsrlm.training.folder import load_model

    model = load_model(arguments.folder / "best" if (arguments.folder / "best").is_dir() else arguments.folder)
    if not isinstance(model, DsrLm) or model.extractor is None:
        raise UserError(f"{arguments.folder} was trained on true graphs (model.backbone: none) and cannot read a story")
    if arguments.relation and arguments.relation not in model.program.relations:
        raise UserError(
            f"--relation: there is no {arguments.relation}. {suggest(arguments.relation, model.program.relations)}"
        )
    story = get_task(model.config.data.task).find_entities(arguments.story) or find_people(
        arguments.story, names, arguments.ner_model
    )
    query = (story.entity(names[0]), story.entity(names[1]))
    print(explain(model, Example("", 0, story, query, "", hypothesis=arguments.relation, rules=rules)))


if __name__ == "__main__":
    run_command(main)
