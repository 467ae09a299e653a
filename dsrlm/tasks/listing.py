"""The files of a dataset's folder or zip, and a check that none with rows is overlooked."""

import functools
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from dsrlm.utils.errors import UserError

SPLIT_NAME = re.compile(r"(?<![a-z])(?:train|test|valid|(?:val|dev)(?![a-z]))")
DATA_SUFFIX = re.compile(r"\.(?:csv|tsv|jsonl?|ndjson|xlsx?|parquet)(?![a-z])")
OPENING_BYTES, OPENING_LINES = 1 << 16, 5


class File(NamedTuple):
    path: Path  # inside a zip, it serves only for messages
    size: int
    open: Callable[[], IO[bytes]]

    @property
    def name(self) -> str:
        return self.path.name.lower()

    def read(self, most: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(most)


def list_folder(folder: Path, levels: int = 20) -> list[File]:
    return sorted(_walk(folder, levels), key=_order)


def list_zip(archive: zipfile.ZipFile, path: Path) -> list[File]:
    files = [
        File(path / info.filename.lstrip("/"), info.file_size, functools.partial(archive.open, info))
        for info in archive.infolist()
        if not info.is_dir() and not any(map(_is_hidden, PurePosixPath(info.filename).parts))
    ]
    return sorted(files, key=_order)


def unread_rows(files: Sequence[File], read: Sequence[File], keys: re.Pattern[str]) -> tuple[list[File], list[File]]:
    """The files that are left out though they may hold rows: strays, and others.

    A stray has the task's `keys` in one of its first lines, and is no backup or export of a file that is read.
    """
    strays, others = [], []
    unread = [file for file in files if file not in read]
    for file in unread:
        named, typed = SPLIT_NAME.search(file.name), DATA_SUFFIX.search(file.name)
        has_rows = bool(named or typed) and any(map(keys.match, _opening(file)))
        is_backup = any(
            file.path.parent == used.path.parent and file.name.startswith(f"{used.path.stem.lower()}.") for used in read
        )
        if has_rows and not is_backup:
            strays.append(file)
        elif has_rows or (named and typed):
            others.append(file)
    return strays, others


def refuse_strays(strays: Sequence[File], expected: str) -> None:
    if strays:
        raise UserError(f"{strays[0].path} holds rows, but is not named like {expected}. Rename it or move it out.")


def not_read(files: Sequence[File]) -> list[str]:
    return [f"{file.path} is not read." for file in files]


def _walk(folder: Path, levels: int) -> Iterator[File]:
    for path in folder.iterdir():
        if _is_hidden(path.name):
            continue
        if not path.is_dir():
            # A broken link is listed, so that reading it fails by name.
            yield File(path, path.stat().st_size if path.is_file() else 0, functools.partial(io.FileIO, path))
        elif levels > 1 and os.access(path, os.R_OK | os.X_OK) and not folder.resolve().is_relative_to(path.resolve()):
            yield from _walk(path, levels - 1)


def _is_hidden(name: str) -> bool:
    """What systems and editors leave behind: ._ twins, notebook checkpoints and Excel's locks."""
    return name.startswith((".", "~")) or name == "__MACOSX"


def _order(file: File) -> tuple[str, str]:
    return str(file.path).lower(), str(file.path)


def _opening(file: File) -> list[str]:
    content = file.read(OPENING_BYTES) if file.size else b""
    return content.decode(errors="replace").lower().splitlines()[:OPENING_LINES]
