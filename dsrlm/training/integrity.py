"""Whether a finished training's folder still holds what was written. Its run.json has a checksum for each file."""

import codecs
import functools
import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import safetensors

from dsrlm.reasoner.parser import parse_program
from dsrlm.training.disk import read_pieces
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import csv_rows, read_mapping, read_text

WEIGHTS = "weights.safetensors"
VAL_PREDICTIONS = "val_predictions.csv"
NAMES, SEEN_ROWS = "names.json", "seen_rows.json"
PLUGIN_FOLDER = "plugins/"
RULE_FILES = ("program.dsr", "rules.csv", "first_rules.csv")


def file_checksum(name: str, pieces: Iterable[bytes]) -> int:
    """Text stays the same when an editor or git adds a BOM or changes its line ends."""
    if name == WEIGHTS:
        return functools.reduce(lambda so_far, piece: zlib.crc32(piece, so_far), pieces, 0)
    return zlib.crc32(b"\n".join(b"".join(pieces).removeprefix(codecs.BOM_UTF8).splitlines()))


def read_run(folder: Path) -> dict[str, Any]:
    """run.json, or nothing if it is missing or damaged."""
    return _read_json(folder / "run.json")


def read_metrics(folder: Path) -> dict[str, float]:
    return _read_json(folder / "metrics.json")


def stored_files(folder: Path) -> list[str]:
    """What the training itself made. Format 1 kept no list."""
    names = read_run(folder).get("files") or [name for name in RULE_FILES if (folder / name).exists()]
    return sorted({WEIGHTS, "metrics.json", *(name for name in names if not name.startswith(PLUGIN_FOLDER))})


def damage(folder: Path, tested: bool, with_weights: bool) -> str:
    """The first fault, in words; empty if there is none."""
    if not (run := read_run(folder)):
        return "run.json is missing or damaged"
    checksums = run.get("files", {})
    names = {"config.yaml", "metrics.json", WEIGHTS, *checksums}
    if tested:
        names.add("predictions.csv")
    if not checksums and any((folder / name).exists() for name in RULE_FILES):  # a DSR-LM of format 1
        names.update([*RULE_FILES, "failures.json"] if tested else RULE_FILES)
    if not with_weights:
        names.remove(WEIGHTS)
    for name in sorted(names):
        if not (folder / name).is_file():
            return f"{name} is missing"
        if name in checksums:
            whole = file_checksum(name, read_pieces(folder / name)) == checksums[name]
        else:
            whole = _looks_whole(folder / name)
        if not whole:
            return f"{name} is damaged"
    return ""


def _looks_whole(path: Path) -> bool:
    """For a file with no checksum: any of format 1, and config.yaml, in which a user may mend a path."""
    try:
        if path.name == WEIGHTS:
            safetensors.safe_open(path, "numpy")
        elif path.name == "config.yaml":
            return "threads" in read_mapping(path).get("train", ())  # its last line
        elif path.suffix == ".json":
            json.loads(read_text(path))
        elif path.name == "program.dsr":
            return bool(parse_program(read_text(path), str(path)).relations)
        elif path.name in RULE_FILES:  # both list the same rules
            texts = [read_text(path.with_name(name)) for name in ("rules.csv", "first_rules.csv")]
            return texts[0].count("\n") == texts[1].count("\n") and all(text.endswith("\n") for text in texts)
        elif path.name == "predictions.csv":
            rows = [row for _, row in csv_rows(read_text(path), path, ("label", "prediction"))]
            right = sum(row["label"] == row["prediction"] for row in rows)
            return bool(rows) and right / len(rows) == read_metrics(path.parent).get("test/accuracy")
    except (safetensors.SafetensorError, TypeError, ValueError, UserError):
        return False
    return path.stat().st_size > 0


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except (ValueError, UserError):
        return {}
    return content if isinstance(content, dict) else {}
