"""Reading word vectors: word2vec's binary format, and its and GloVe's text format. Either may be gzipped."""

import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dsrlm.utils.errors import UserError

MAX_VECTORS = 200_000
MAX_WORD_BYTES = 1000
FORMATS = (
    "model.vectors takes word2vec's or GloVe's text in UTF-8, or word2vec's binary format in a .bin file. "
    "The name of a gzipped file ends in .gz."
)
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def read_vectors(path: Path) -> tuple[dict[str, int], Tensor]:
    """The first words of the file, with their rows. Row 0 is zero, for unknown words."""
    name = path.name.lower()
    entries = _binary_entries if name.endswith((".bin", ".bin.gz")) else _text_entries
    words: dict[str, int] = {}
    rows: list[np.ndarray] = []
    try:
        with gzip.open(path) if name.endswith(".gz") else path.open("rb") as file:
            for word, row in itertools.islice(entries(file), MAX_VECTORS):
                if not np.isfinite(row).all():
                    raise ValueError(f"the vector of {word[:100]!r} is not finite")
                rows.append(row)
                words.setdefault(word, len(rows))
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path}: {error}. {FORMATS}") from None
    if not rows:
        raise UserError(f"{path} holds no word vectors")
    return words, torch.from_numpy(np.stack([np.zeros_like(rows[0]), *rows]))


def _text_entries(file: gzip.GzipFile | io.BufferedReader) -> Iterator[tuple[str, np.ndarray]]:
    """A word and its numbers on each line. The first word's numbers give the width."""
    width = 0
    with io.TextIOWrapper(file, encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, start=1):
            cells = re.findall(r"\S+", line, re.ASCII)  # a word may hold a no-break space
            if not cells or (not width and len(cells) == 2):  # blank, or the header of two counts
                continue
            width = width or len(cells) - 1
            parts = cells[:-width]
            try:
                # GloVe has words such as ". . .", but a number among the later parts is one number too many.
                if not parts or any(map(NUMBER.fullmatch, parts[1:])):
                    raise ValueError(f"expected a word and {width or 'its'} numbers")
                row = np.array(cells[-width:], dtype=np.float32)
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
            yield " ".join(parts), row


def _binary_entries(file: gzip.GzipFile | io.BufferedReader) -> Iterator[tuple[str, np.ndarray]]:
    """After a line with their count and width come the words, each with a space and its float32 numbers."""
    header = re.fullmatch(rb"(\d+) ([1-9]\d{0,4})\s*\n", file.readline(MAX_WORD_BYTES))
    if not header:
        raise ValueError("its first line is not the number of words and their width")
    count, width = map(int, header.groups())
    for number in range(1, count + 1):
        letters = itertools.islice(iter(lambda: file.read(1), b" "), MAX_WORD_BYTES)
        word = b"".join(letters).removeprefix(b"\n")  # only some writers end a vector with a line break
        numbers = file.read(4 * width)
        if b"\n" in word or len(numbers) < 4 * width:
            raise ValueError(f"word {number} of {count} is cut short, or not in the binary format")
        # word2vec cuts a long word at a byte, which may lie within a character.
        yield word.decode(errors="replace"), np.frombuffer(numbers, dtype="<f4")
    if file.read(MAX_WORD_BYTES).strip():
        raise ValueError(f"it goes on after the {count} words of {width} numbers that its first line states")
