"""A sweep's space beside the one that it had before."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dsrlm.config.settings import PATH_KEYS
from harness.spec.space import Space


def has_same_settings(before: Space, after: Space) -> bool:
    """Whether only ranges and lists of choices differ. A condition may follow its key's choices, but not change."""
    if before.keys() != after.keys():
        return False
    for key, old in before.items():
        new, old_when, new_when = after[key], dict(old.when), dict(after[key].when)
        only_numbers = all(type(value) in (int, float) for value in (*old.corners, *new.corners))
        if old_when.keys() != new_when.keys() or not (only_numbers or (old.choices and new.choices)):
            return False
        for other in old_when:
            shared = set(before[other].choices) & set(after[other].choices)
            if shared & set(old_when[other]) != shared & set(new_when[other]):
                return False
    return True


def merged(before: Space, after: Space) -> Space:
    """One that covers two with the same settings. What `before` has keeps its order."""
    space = {}
    for key, old in before.items():
        new = after[key]
        wide, narrow = (new, old) if old.choices and not new.choices else (old, new)
        when = tuple((other, tuple(dict.fromkeys((*values, *dict(new.when)[other])))) for other, values in old.when)
        space[key] = replace(wide.covering(narrow.corners), when=when)
    return space


def new_places(before: Space, after: Space) -> dict[str, str]:
    """For files that seem to have moved with their folder, as one of them has a namesake in a new one."""
    old, new = _files(before) - _files(after), _files(after) - _files(before)
    folders = {one.parent: other.parent for one in sorted(old) for other in sorted(new) if one.name == other.name}
    return {str(file): str(folders[file.parent] / file.name) for file in old if file.parent in folders}


def moved(space: Space, places: dict[str, str]) -> Space:
    def now(values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(places.get(value, value) for value in values)

    return {
        key: replace(one, choices=now(one.choices), when=tuple((other, now(values)) for other, values in one.when))
        for key, one in space.items()
    }


def _files(space: Space) -> set[Path]:
    choices = [choice for key in space.keys() & set(PATH_KEYS) for choice in space[key].choices]
    return {Path(choice) for choice in choices if choice and Path(choice).is_absolute()}
