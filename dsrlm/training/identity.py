"""What a result depends on beside its settings: the rows, the program, the named files and models, and the code.

Two results are ranked, pooled, paired or resumed only if these agree. Each part counts by its content, not its place.
"""

import dataclasses
import functools
import hashlib
import importlib.metadata
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from dsrlm.config.sections import Config
from dsrlm.config.settings import effective
from dsrlm.models.dsr.rule_files import read_weights
from dsrlm.reasoner.program import Program
from dsrlm.tasks import get_task
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils import hub
from dsrlm.utils.errors import UserError

Identity = dict[str, str]  # a digest for each part
Code = dict[str, str]  # a digest for each source file, and a version for each library

TRAINING_ROWS, VALIDATION_ROWS, TEST_ROWS = "the training rows", "the validation rows", "the test rows"
PROGRAM = "the program"
MODEL_KEYS = ("model.backbone", "rules.prompt_model")
NOT_PRETRAINED = ("none", "bilstm")
REVISION = "revision "
WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".h5", ".msgpack", ".onnx", ".ot", ".index.json")
LIBRARIES = ("torch", "transformers")
NOT_TRAINING = ("predict.py", "reason.py", "utils/command.py", "utils/redaction.py")


class InputsChanged(UserError):
    """While a command ran."""

    def __init__(self, change: str) -> None:
        super().__init__(f"while this command ran, {change}. Nothing is lost: run it again to see how to go on.")
        self.change = change


def of_rows(dataset: Dataset, test_rows: Sequence[Example]) -> Identity:
    splits = {TRAINING_ROWS: dataset.train, VALIDATION_ROWS: dataset.val, TEST_ROWS: test_rows}
    return {name: _digest(map(_content, rows)) for name, rows in splits.items()}


def of_files(config: Config, program: Program, with_hub: bool = True) -> Identity:
    """Of all that a training opens by itself. `program` is its dataset's, which may add to the file's."""
    settings, written = effective(config), get_task(config.data.task).program(config.data)
    parts = {PROGRAM: _digest([meaning(written), meaning(program)])}
    for key in MODEL_KEYS:
        name = settings.get(key, "none")
        if name not in NOT_PRETRAINED and (with_hub or Path(name).is_dir()):
            parts[key] = of_model(key, name)
    if path := settings.get("rules.file"):
        parts["rules.file"] = _digest(sorted(read_weights(Path(path), program).items()))
    if path := settings.get("model.vectors"):
        parts["model.vectors"] = of_file(Path(path))
    return parts


def meaning(program: Program) -> str:
    """Comments and layout do not count."""
    fields = [getattr(program, field.name) for field in dataclasses.fields(program) if field.name != "text"]
    return _digest([json.dumps(fields, default=dataclasses.astuple)])


def of_model(key: str, name: str) -> str:
    """A hub model's commit. Of a folder: its config and tokenizer, then a hyphen, then its weights."""
    if not Path(name).is_dir():
        return REVISION + hub.revision(key, name)
    files = [f for f in sorted(Path(name).iterdir()) if f.is_file() and f.suffix != ".md" and f.name[0] != "."]
    weights = [file for file in files if file.name.endswith(WEIGHT_SUFFIXES)]
    reading = [file for file in files if file not in weights]
    return "-".join(_digest((file.name, of_file(file)) for file in group) for group in (reading, weights))


def of_file(path: Path) -> str:
    status = path.stat()
    return _read_file(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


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


def read_code() -> Code:
    """The code that trains, as it now stands on disk."""
    package = Path(__file__).parents[1]
    files = [file for file in sorted(package.rglob("[!.]*.py")) if str(file.relative_to(package)) not in NOT_TRAINING]
    code = {file.relative_to(package.parent).as_posix(): _digest(file.read_bytes().splitlines()) for file in files}
    # The part after + only tells a CPU's build from a GPU's.
    return code | {name: importlib.metadata.version(name).partition("+")[0] for name in LIBRARIES}


# As this process first saw it. What it has imported stays the same when the files are edited.
running_code = functools.cache(read_code)


def code_id(code: Code) -> str:
    return _digest(sorted(code.items()))[:8]


def code_changes(before: Code, after: Code) -> str:
    if not before:
        return "the earlier release did not record its files"
    changed = [name for name in {**before, **after} if before.get(name) != after.get(name)]
    named = [f"{name} {before[name]} -> {after[name]}" if name in LIBRARIES else name for name in changed]
    return "changed: " + ", ".join(named)


def check_code(folder: Path, stored: Code, accepted: bool) -> None:
    if stored != running_code() and not accepted:
        raise UserError(
            f"{folder} holds results of other code ({code_changes(stored, running_code())}).\n"
            "Go back to that code, or choose another --out. If the change leaves training as it was, add "
            "--accept-changed-code; the results then say which code made them."
        )


def _content(row: Example) -> tuple[object, ...]:
    """All but the id, which may be a line's number."""
    story = (row.story.text, row.story.entities, [tuple(mention) for mention in row.story.mentions])
    question = (row.query, row.hypothesis, row.question, row.rules, row.background)
    return row.k, story, question, row.label, row.facts, row.genders


def _digest(items: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(ascii(item).encode())
    return digest.hexdigest()[:16]


@functools.lru_cache(maxsize=256)
def _read_file(path: Path, _status: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
