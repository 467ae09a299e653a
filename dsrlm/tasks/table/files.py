"""The files that a table lies in, and the split that each one's name gives."""

import re
from pathlib import Path
from typing import NamedTuple

from dsrlm.tasks.listing import DATA_SUFFIX, list_folder, not_read
from dsrlm.tasks.table.problems import JSON_SUFFIXES
from dsrlm.utils.errors import UserError

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES)
NO_TEXT = (".xls", ".xlsx", ".ods", ".parquet", ".zip", ".gz")


class TableFile(NamedTuple):
    path: Path
    split: str | None = None


def split_named(word: str) -> str | None:
    """train, val or test for any word for them. A user's further splits keep their names."""
    return SPLITS.get(word.lower(), word.lower()) or None


def table_files(path: Path) -> tuple[tuple[TableFile, ...], list[str]]:
    """With notes on those of a folder that are left out. Beside a training file, only other splits' are read."""
    if not path.exists():
        raise UserError(f"there is no file or folder {path}")
    if path.suffix.lower() in NO_TEXT and path.is_file():
        raise UserError(f"{path} is neither CSV nor JSON Lines. Save it as one of those.")
    if not path.is_dir():
        return (TableFile(path),), []

    listed = [file for file in list_folder(path, levels=1) if DATA_SUFFIX.search(file.name)]
    tables = [file.path for file in listed if file.path.suffix.lower() in SUFFIXES]
    files = [TableFile(file, split) for split in ("train", "val", "test") for file in _named_for(split, tables)]
    if not any(file.split == "train" for file in files):
        files[:0] = [TableFile(file) for file in tables if not _splits_in_name(file)]
    if not files:
        raise UserError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}")
    return tuple(files), not_read([file for file in listed if file.path not in {used.path for used in files}])


def _named_for(split: str, tables: list[Path]) -> list[Path]:
    """train.jsonl; or else the one such as train.csv; or else all such as train_k2.csv."""
    exact = [file for file in tables if file.name.lower() == f"{split}.jsonl"]
    exact = exact or [file for file in tables if SPLITS.get(file.stem.lower()) == split]
    if len(exact) > 1:
        raise UserError(f"{exact[0]} and {exact[1]} are two files for one split. Keep one.")
    return exact or [file for file in tables if _splits_in_name(file) == {split}]


def _splits_in_name(file: Path) -> set[str]:
    return {SPLITS[word] for word in re.findall("[a-z]+", file.stem.lower()) if word in SPLITS}
