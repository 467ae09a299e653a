"""A split of CLUTRR, put together from its files with none doubled or missed."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dsrlm.tasks.base import Example
from dsrlm.tasks.clutrr.reader import parse_file
from dsrlm.tasks.clutrr.source import read_source, role
from dsrlm.tasks.overlap import WHOLESALE_SHARE, check_ids, fingerprints
from dsrlm.utils.errors import UserError

Files = Mapping[Path, Sequence[Example]]
TASK_IN_NAME = re.compile(r"(?<![\d.])(\d)\.(\d{1,4})(?=[,_])")


class Split(NamedTuple):
    rows: Sequence[Example]
    own_validation: Sequence[Example] = ()  # generated apart from the training rows
    notes: Sequence[str] = ()


def read_split(location: str, split: str) -> Split:
    source = read_source(location, split)
    files = {path: parse_file(path, content) for path, content in source.contents.items()}
    for path, rows in files.items():
        if not rows:
            raise UserError(f"{path} has no rows. Restore it, or remove it.")
    _refuse_copies(files)
    notes = [*source.notes, *_misnamed(files)]
    if split == "train":
        return _training(files, notes)
    rows = [row for path in files for row in files[path]]
    notes += check_ids(f"the test files of {location}", rows)
    lengths = {row.length for row in rows}
    if not source.listed and (gaps := sorted(set(range(min(lengths), max(lengths))) - lengths)):
        notes.append(f"The test has no rows with k = {', '.join(map(str, gaps))}. Is a file missing from {location}?")
    return Split(rows, notes=notes)


def _training(files: Files, notes: list[str]) -> Split:
    """Version 1.3 generates validation rows of their own. A table of them was cut from training, and returns there."""
    own = [path for path in files if role(path) == "validation" and path.suffix.lower() == ".jsonl"]
    rows = [row for path in files if path not in own for row in files[path]]
    # Hugging Face's validation.csv repeats rows of its train.csv.
    by_story = {(row.id, row.story.text, row.query): row for row in rows}
    for row in rows:
        if by_story[row.id, row.story.text, row.query].label != row.label:
            raise UserError(f"the training row with id {row.id} stands twice, with different targets. Keep one.")
    if repeats := len(rows) - len(by_story):
        notes.append(f"{repeats} training rows stand more than once under one id. Each is used once.")
    return Split(list(by_story.values()), [row for path in own for row in files[path]], notes)


def _refuse_copies(files: Files) -> None:
    alike = [(first, second) for first, second in itertools.combinations(files, 2) if role(first) == role(second)]
    stories = {path: fingerprints(files[path]) for path in set(itertools.chain(*alike))}
    for first, second in alike:
        shared = len(stories[first] & stories[second])
        if shared > WHOLESALE_SHARE * min(len(stories[first]), len(stories[second])):
            raise UserError(f"{first} and {second} hold {shared} of the same rows. Keep one of the two.")


def _misnamed(files: Files) -> Iterator[str]:
    """Notes on files whose rows are not what their names promise."""
    owners: dict[object, Path] = {}
    for path, rows in files.items():
        lengths = {row.length for row in rows}
        tasks = TASK_IN_NAME.findall(path.name)
        if absent := sorted({k for _, k in tasks if int(k) not in lengths}):
            yield f"{path} has no rows with k = {', '.join(absent)}, though its name says so."
        if (first := owners.setdefault((role(path), frozenset(tasks or lengths)), path)) != path:
            yield f"{first} and {path} are for the same task. The rows of both are used."
