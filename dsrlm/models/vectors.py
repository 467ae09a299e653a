"""Reading word vectors."""

import itertools
import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dsrlm.utils.errors import UserError

MAX_VECTORS = 200_000


def read_vectors(path: Path) -> tuple[dict[str, int], Tensor]:
    """The first words of a word2vec or GloVe text file. Row 0 is zero, for unknown words."""
    words: dict[str, int] = {}
    rows: list[np.ndarray] = []
    where = str(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(itertools.islice(file, MAX_VECTORS), start=1):
                where = f"{path}, line {number}"
                word, *cells = re.findall(r"\S+", line, re.ASCII) or [""]  # a word may hold a no-break space
                if not word or (not rows and len(cells) == 1):  # blank, or the header of two counts
                    continue
                rows.append(np.array(cells, dtype=np.float32))
                words.setdefault(word, len(rows))
                if not cells or len(cells) != len(rows[0]) or not np.isfinite(rows[-1]).all():
                    raise ValueError(f"expected a word and {len(rows[0])} numbers")
    except ValueError as error:
        raise UserError(f"{where}: {error}. model.vectors takes word2vec's text format.") from None
    if not rows:
        raise UserError(f"{path} holds no word vectors")
    return words, torch.from_numpy(np.stack([np.zeros_like(rows[0]), *rows]))
