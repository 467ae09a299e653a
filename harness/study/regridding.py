"""A grid's arms are named by how they differ from the base. When the grid changes, its stored arms are found again."""

import itertools
import re
from collections.abc import Callable, Mapping

from dsrlm.config.settings import PATH_KEYS
from harness.record.storage import Record, arm_folder, folder_name
from harness.record.types import ArmRecord
from harness.spec.plan import Arm, Plan
from harness.spec.schema import BASE

LONGEST_FOLDER = 120


def new_names(record: Record, plan: Plan, is_same: Callable[[Arm, str], bool]) -> dict[str, str]:
    """By their stored names: the arms that the plan knows by another, and those whose name it gives to another.

    `is_same` tells whether a stored arm's results can stand for a planned one's.
    """
    study = record.metadata
    keys = [*study.design.grid, *plan.design.grid]
    # The folder `base` must never hold another arm, and a search's result is taken by the arms that follow it.
    stored = {name: arm for name, arm in study.all_arms.items() if not arm.space and (name != BASE or arm.folder)}
    if not keys or not stored:
        return {}
    arms = {arm.name: arm for arm in (*plan.arms, *plan.unselected) if not arm.space}
    wanted = {name: plan.signature(arm) for name, arm in arms.items()}

    def has_values_of(new: str, name: str, with_paths: bool) -> bool:
        compared = (key for key in keys if with_paths or key not in PATH_KEYS)
        return all(wanted[new].get(key) == stored[name].signature.get(key) for key in compared)

    def serves(new: str, name: str) -> bool:
        """Files count by their content."""
        return has_values_of(new, name, with_paths=False) and is_same(arms[new], name)

    def stays(name: str) -> bool:
        """Also where something outside the grid has changed, so that it is refused and not trained anew."""
        return name in arms and ((name in study.arms and has_values_of(name, name, True)) or serves(name, name))

    displaced = [name for name in stored if not stays(name)]
    vacant = [name for name in arms if name in displaced or name not in study.all_arms]
    names = {}
    for name in displaced:
        if new := next((new for new in vacant if serves(new, name)), None):
            names[name] = new
            vacant.remove(new)
        elif name in arms:
            names[name] = f"{arm_folder(name, stored[name])} (set aside)"
    return names


def with_folder(plan: Plan, name: str, arm: ArmRecord, others: Mapping[str, ArmRecord]) -> ArmRecord:
    """For a new arm. A grid's is named by all its values, which stays true whichever is the base."""
    wanted = folder_name(name)
    if name in plan.design.cells:
        label = plan.design.label({key: arm.signature[key] for key in plan.design.grid if key in arm.signature})
        wanted = re.sub(r"[^\w.,=+-]", "_", label.replace(", ", ","), flags=re.ASCII)[:LONGEST_FOLDER] or wanted
    taken = {arm_folder(*other).casefold() for other in others.items()}
    folders = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    folder = next(folder for folder in folders if folder.casefold() not in taken)
    return arm if folder == folder_name(name) else arm.changed(folder=folder)
