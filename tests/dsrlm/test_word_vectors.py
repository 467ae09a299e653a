import gzip
import pickle
import struct

import pytest

from dsrlm.models import vectors
from dsrlm.utils.errors import UserError

# The bytes of the second vector hold a space and a line break.
WORDS = {"</s>": (1.0, -2.0), "Zoë": struct.unpack("<2f", b"\n \n? \n ?"), "son": (0.5, 3.0)}
TEXT = "".join(f"{word} {first!r} {second!r}\n" for word, (first, second) in WORDS.items()).encode()


def binary(end=b"\n"):
    return b"3 2\n" + b"".join(word.encode() + b" " + struct.pack("<2f", *row) + end for word, row in WORDS.items())


def read(folder, name, content):
    (folder / name).write_bytes(content)
    words, rows = vectors.read_vectors(folder / name)
    assert not rows[0].any()
    return {word: tuple(rows[number].tolist()) for word, number in words.items()}


FILES = {
    "glove.txt": TEXT,
    "word2vec.txt": b"3 2\n" + TEXT,
    "fasttext.vec.gz": gzip.compress(b"3 2\n" + TEXT),
    "word2vec.bin": binary(),
    "GoogleNews.bin.gz": gzip.compress(binary(end=b"")),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_first_words(tmp_path, monkeypatch, name):
    assert read(tmp_path, name, FILES[name]) == WORDS
    monkeypatch.setattr(vectors, "MAX_VECTORS", 2)
    assert list(read(tmp_path, name, FILES[name])) == ["</s>", "Zoë"]


def test_a_word_may_hold_spaces_or_be_a_number(tmp_path):
    found = read(tmp_path, "glove.txt", b"1990 1 2\n. . . 3 4\nat name@domain.com 5 6\n. 7 8\n")
    assert found == {"1990": (1, 2), ". . .": (3, 4), "at name@domain.com": (5, 6), ".": (7, 8)}


def test_a_word_that_word2vec_cut_within_a_character_is_passed_over(tmp_path):
    assert read(tmp_path, "a.bin", binary().replace("ë".encode(), b"\xc3"))["son"] == WORDS["son"]


FAULTS = {
    "long.txt": (b"a 1 2\nb 3 4 5\n", "line 2: expected a word and 2 numbers"),
    "words.txt": (b"a\nb\n", "line 1: expected a word and its numbers"),
    "commas.txt": (b"a 1,5 2\n", "line 1: .*'1,5'"),
    "nan.txt": (b"a 1 2\nb nan 4\n", "'b' is not finite"),
    "empty.txt": (b"", "holds no word vectors"),
    "binary.txt": (binary(), r"binary format in a \.bin file"),
    "text.bin": (b"3 2\na 1 2\nb 3 4\nc 5 6\n", "word 2 of 3 is cut short, or not in the binary format"),
    "pickle.bin": (pickle.dumps(WORDS), "its first line is not"),
    "cut.bin": (binary()[:-3], "word 3 of 3 is cut short"),
    "miscounted.bin": (b"2" + binary()[1:], "goes on after the 2 words"),
    "cut.bin.gz": (gzip.compress(binary())[:-12], "ended before"),
    "plain.txt.gz": (TEXT, "Not a gzipped file"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_file_is_refused(tmp_path, name):
    content, message = FAULTS[name]
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)
