"""Finding the files of RuleBERT's chain data in a folder."""

import filecmp
import itertools
import re
from pathlib import Path
from typing import NamedTuple

from dsrlm.tasks.listing import File, list_folder, not_read, refuse_strays, unread_rows
from dsrlm.utils.errors import UserError

DEPTHS = range(6)
NAME = re.compile(r"depth_([0-5])/(train|val|test)\.jsonl")
KEYS = re.compile(r'.*"(?:hypothesis|rule_support)"\s*:')


class Files(NamedTuple):
    folder: Path
    paths: dict[tuple[int, str], Path]  # by depth and split
    notes: list[str]

    def of(self, split: str, depths: range) -> list[Path]:
        present = sorted({depth for depth, _ in self.paths}.intersection(depths))
        for depth in present or depths:
            if (depth, split) not in self.paths:
                raise UserError(
                    f"data.path: {self.folder} holds no Depth_{depth}/{split}.jsonl. "
                    "Give RuleBERT's chain_rules folder, with every file of each depth, or generated."
                )
        return sorted(self.paths[depth, split] for depth in present)


def find_files(folder: Path) -> Files:
    listed = list_folder(folder, levels=3) if folder.is_dir() else []
    found: dict[tuple[int, str], File] = {}
    for file in listed:
        if match := NAME.fullmatch(f"{file.path.parent.name.lower()}/{file.name}"):
            first = found.setdefault((int(match[1]), match[2]), file)
            if first is not file:
                raise UserError(f"{first.path} and {file.path} are two files for one depth and split. Keep one.")
    strays, others = unread_rows(listed, list(found.values()), KEYS)
    refuse_strays(strays, "Depth_0/train.jsonl, val.jsonl or test.jsonl")
    # Rows are sampled, so a copied file would seldom show in the rows that are drawn.
    for first, second in itertools.combinations(found.values(), 2):
        if first.size == second.size > 0 and filecmp.cmp(first.path, second.path, shallow=False):
            raise UserError(f"{second.path} repeats every row of {first.path}. Restore the one that was overwritten.")
    notes = not_read(others)
    if absent := sorted(set(DEPTHS) - {depth for depth, _ in found}):
        notes.append(f"{folder} has no files for {', '.join(f'Depth_{depth}' for depth in absent)}.")
    return Files(folder, {key: file.path for key, file in found.items()}, notes)
