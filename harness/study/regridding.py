"""A grid's arms are named by how they differ from the base. When the grid changes, its stored arms are found again."""

import itertools
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from dsrlm.config.settings import PATH_KEYS, Settings
from harness.record.storage import Record, folder_name
from harness.record.types import ArmRecord
from harness.spec.plan import Arm, Plan
from harness.spec.schema import BASE

LONGEST_FOLDER = 120


def new_names(record: Record, plan: Plan, is_same: Callable[[Arm, str], bool]) -> dict[str, str]:
    """By their stored names: the arms that the plan knows by another, and those whose name it gives to another.

    `is_same` tells whether a stored arm's results can stand for a planned one's.
    """
    metadata = record.metadata
    keys = [*metadata.design.grid, *plan.design.grid]
    stored = {name: arm for name, arm in metadata.all_arms.items() if not arm.space}
    if not keys or not stored:
        return {}
    arms = {arm.name: arm for arm in (*plan.arms, *plan.unselected) if not arm.space}
    had = {name: _values(arm.signature, keys) for name, arm in stored.items()}
    wanted = {name: _values(plan.signature(arm), keys) for name, arm in arms.items()}
    displaced = [name for name in stored if had[name] != wanted.get(name)]
    vacant = [name for name in arms if name in displaced or name not in stored]

    names = {}
    for name in displaced:
        # A folder that is called `base` must never hold another arm.
        places = [new for new in vacant if stored[name].folder or (name != BASE and new in plan.design.cells)]
        if new := next((new for new in places if wanted[new] == had[name] and is_same(arms[new], name)), None):
            names[name] = new
            vacant.remove(new)
        elif stored[name].folder and name in arms:
            names[name] = f"{stored[name].folder} (set aside)"
    staying = metadata.all_arms.keys() - names.keys()
    return {} if staying & set(names.values()) else names  # the arm in the way has changed, and will be refused


def with_folder(plan: Plan, name: str, arm: ArmRecord, others: Collection[str]) -> ArmRecord:
    """For a new arm. A grid's is named by all its values, which stays true whichever is the base."""
    wanted = folder_name(name)
    if name in plan.design.cells:
        label = plan.design.label({key: arm.signature[key] for key in plan.design.grid if key in arm.signature})
        wanted = re.sub(r"[^\w.,=+-]", "_", label.replace(", ", ","), flags=re.ASCII)[:LONGEST_FOLDER] or wanted
    taken = {other.casefold() for other in others}
    folders = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    folder = next(folder for folder in folders if folder.casefold() not in taken)
    return arm if folder == folder_name(name) else arm.changed(folder=folder)


def _values(signature: Settings, keys: Sequence[str]) -> list[object]:
    """A file goes by its name, as its folder may have moved."""
    return [Path(signature.get(key) or "").name if key in PATH_KEYS else signature.get(key) for key in keys]
