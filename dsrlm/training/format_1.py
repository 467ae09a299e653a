"""Format 1 stored no identity, but one checksum over the training rows, the validation rows and the program's text."""

from collections.abc import Iterable
from pathlib import Path

from dsrlm.config.settings import TRAINER_PATH_KEYS, Settings, differences
from dsrlm.reasoner.parser import parse_program
from dsrlm.tasks.base import Dataset, checksum
from dsrlm.training.identity import meaning
from dsrlm.utils.files import read_text

CODE_ID = "format-1"
DATA_CHANGED = "the training rows, the validation rows or the program changed"


def data_checksums(dataset: Dataset, stored_programs: Iterable[Path]) -> set[str]:
    """What it may have stored for this data. A training's copy of the program tells how the comments then stood."""
    texts = {dataset.program.text} | {read_text(path) for path in stored_programs if path.is_file()}
    same = [text for text in texts if meaning(parse_program(text, "a stored program.dsr")) == meaning(dataset.program)]
    return {checksum([*dataset.train, *dataset.val], text) for text in same}


def other_files(before: Settings, after: Settings) -> list[str]:
    """It did not record what a model's folder held, so the name has to do."""
    keys = [key for key in TRAINER_PATH_KEYS if key != "data.program" and before.get(key)]
    renamed = {key: before[key] for key in keys if Path(before[key]).name != Path(after.get(key) or "").name}
    return differences(renamed, after, with_paths=True)
