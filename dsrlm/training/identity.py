"""What a result depends on beside its settings: the rows, the program, the named files and models, and the code.

Two results are ranked, pooled, paired or resumed only if these agree. Each part counts by its content, not its place.
"""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from dsrlm.config.sections import Config
from dsrlm.config.settings import effective
from dsrlm.plugins.source import PluginSource
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Dataset, Example
from dsrlm.tasks.rule_files import read_weights
from dsrlm.utils import hub
from dsrlm.utils.digests import Code, code_changes, digest, of_file, running_code
from dsrlm.utils.errors import UserError
from dsrlm.utils.hub import REVISION, of_model

Identity = dict[str, str]  # a digest for each part

TRAINING_ROWS, VALIDATION_ROWS, TEST_ROWS = "the training rows", "the validation rows", "the test rows"
PROGRAM = "the program"
PLUGIN = "plugin "  # before the name of its file, in a Code
MODEL_KEYS = ("model.backbone", "rules.prompt_model")
NOT_PRETRAINED = ("none", "bilstm")


class InputsChanged(UserError):
    """While a command ran."""

    def __init__(self, change: str) -> None:
        super().__init__(f"while this command ran, {change}. Nothing is lost: run it again to see how to go on.")
        self.change = change


def of_rows(dataset: Dataset, test_rows: Sequence[Example]) -> Identity:
    splits = {TRAINING_ROWS: dataset.train, VALIDATION_ROWS: dataset.val, TEST_ROWS: test_rows}
    return {name: digest(map(_content, rows)) for name, rows in splits.items()}


def of_files(config: Config, program: Program, with_hub: bool = True) -> Identity:
    """Of all that a training opens by itself. `program` is its dataset's, which may add to the file's."""
    settings = effective(config)
    parts = {PROGRAM: digest([meaning(config.program), meaning(program)])}
    for key in MODEL_KEYS:
        name = settings.get(key, "none")
        if name not in NOT_PRETRAINED and (with_hub or Path(name).is_dir()):
            parts[key] = of_model(key, name)
    if path := settings.get("rules.file"):
        parts["rules.file"] = digest(sorted(read_weights(Path(path), program).items()))
    if path := settings.get("model.vectors"):
        parts["model.vectors"] = of_file(Path(path))
    return parts


def meaning(program: Program) -> str:
    """Comments and layout do not count."""
    fields = {field.name: getattr(program, field.name) for field in dataclasses.fields(program)}
    del fields["text"]
    if not program.derived:  # as in the digests that studies have stored
        del fields["derived"]
    return digest([json.dumps(list(fields.values()), default=dataclasses.astuple)])


def pin_revisions(config: Config, identity: Identity) -> None:
    """Makes this process load the hub models that a result was made with."""
    settings = effective(config)
    for key in MODEL_KEYS:
        if key in settings and identity.get(key, "").startswith(REVISION):
            hub.pin(settings[key], identity[key].removeprefix(REVISION))


def check_reader(config: Config, trained_with: Identity) -> None:
    """A trained model has all its own weights, but reads with the tokenizer and config of its backbone."""
    pin_revisions(config, trained_with)
    name, before = config.model.backbone, trained_with.get("model.backbone")
    if not before or before.startswith(REVISION) or not Path(name).is_dir():
        return
    if of_model("model.backbone", name).partition("-")[0] != before.partition("-")[0]:
        raise UserError(f"the tokenizer or config in {name} is not the one that the model was trained with")


def changes(before: Identity, after: Identity) -> list[str]:
    """A line for each part that both have, and that differs."""
    lines = []
    for part in (part for part in before if after.get(part, before[part]) != before[part]):
        if before[part].startswith(REVISION):
            commit = before[part].removeprefix(REVISION)
            lines.append(f"{part} changed: {before[part]} -> {after[part]}. To keep to it, name it as NAME@{commit}")
        else:
            lines.append(f"the content of {part} changed" if "." in part else f"{part} changed")
    return lines


def check_unchanged(config: Config, program: Program, planned: Identity) -> None:
    """Just before a training or a test, which may come hours after its plan, and on another machine."""
    pin_revisions(config, planned)
    if changed := changes(planned, of_files(config, program)):
        raise InputsChanged(changed[0])


def check_same_code(planned: Code, now: Code) -> None:
    if now != planned:
        raise InputsChanged(f"the code was edited ({code_changes(planned, now)})")


def code_of(config: Config) -> Code:
    """Ours, and that of the config's plugins."""
    return running_code() | of_plugins(config.registry.source)


def of_plugins(source: PluginSource) -> Code:
    return {PLUGIN + file.name: digest(file.text.splitlines()) for file in source.files}


def check_code(folder: Path, stored: Code, now: Code, accepted: bool) -> None:
    """Before results are added to the folder's."""
    if stored != now and not accepted:
        raise UserError(
            f"{folder} holds results of other code ({code_changes(stored, now)}).\n"
            "Go back to that code, or choose another --out. If the change leaves training as it was, add "
            "--accept-changed-code; the results then say which code made them."
        )


def plugins_differ(stored: Code, now: Code) -> bool:
    """That counts even where nothing is left to train: the results would pass for those of the plugins as they are."""
    return any(stored.get(name) != now.get(name) for name in {**stored, **now} if name.startswith(PLUGIN))


def _content(row: Example) -> tuple[object, ...]:
    """All but the id, which may be a line's number."""
    story = (row.story.text, row.story.entities, [tuple(mention) for mention in row.story.mentions])
    question = (row.query, row.hypothesis, row.question, row.rules, row.background)
    return row.k, story, question, row.label, row.facts, row.genders
