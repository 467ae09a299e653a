"""A training's large files travel in pieces, so that no process holds a whole copy of one."""

import operator
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dsrlm.utils.errors import UserError
from dsrlm.utils.files import write_atomically

PIECE_BYTES = 16 << 20
STAGED = ".*.partial"  # which `sole_writer` clears away
Pieces = Iterable[bytes | memoryview]
Files = dict[str, bytes | Path]  # by name: its content, or where that lies


@dataclass(frozen=True)
class Disk:
    """A training's folder, which may be on another machine. `call` runs a function on that machine."""

    folder: Path
    call: Callable[..., Any] = operator.call

    def read(self, path: Path) -> Iterator[bytes]:
        """Nothing, if it is missing."""
        offset = 0
        while piece := self.call(_read_piece, path, offset):
            offset += len(piece)
            yield piece

    def stage(self, content: Pieces) -> Path:
        """A hidden file, which counts for nothing until the folder's owner has passed it to `commit`."""
        path, offset = self.folder / STAGED.replace("*", uuid.uuid4().hex), 0
        for piece in _even(content):
            self.call(_write_piece, path, offset, piece)
            offset += len(piece)
        return path

    def discard(self, staged: Path) -> None:
        self.call(os.remove, staged)


def read_pieces(path: Path) -> Iterator[bytes]:
    return Disk(path.parent).read(path)


def commit(folder: Path, files: Mapping[str, bytes | Path]) -> None:
    """metrics.json comes last, so a folder that has it is complete."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in sorted(files.items(), key=lambda file: file[0] == "metrics.json"):
        if isinstance(content, Path):
            content.replace(folder / name)
        else:
            write_atomically(folder / name, content)


def _even(content: Pieces) -> Iterator[bytes]:
    piece = bytearray()
    for whole in content:
        part = memoryview(whole)
        while part:
            room = PIECE_BYTES - len(piece)
            piece += part[:room]
            part = part[room:]
            if len(piece) == PIECE_BYTES:
                yield bytes(piece)
                piece.clear()
    yield bytes(piece)


def _read_piece(path: Path, offset: int) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(PIECE_BYTES)


def _write_piece(path: Path, offset: int, piece: bytes) -> None:
    """Each is flushed, as one long wait at the end would look like a stall."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if offset else "wb") as file:
            file.write(piece)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        path.unlink(missing_ok=True)
        raise UserError(
            f"cannot write in {path.parent}: {error.strerror}. Mend that, then run the same command again."
        ) from None
