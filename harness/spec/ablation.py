"""From an ablation's spec to a checked plan: its listed arms, its grid's arms, and the pairs to test."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dsrlm.config.sections import Config
from dsrlm.config.settings import Settings, anchor_paths, flatten
from dsrlm.utils.errors import UserError, in_context, suggest
from harness.spec.grid import Design, Grid, changes, combinations, written
from harness.spec.plan import Arm, Plan
from harness.spec.planning import check_effects, plan_base, plan_of, seeds_of, stored_base
from harness.spec.resources import Capacity
from harness.spec.schema import BASE, AblationSpec
from harness.spec.space import FIXED_KEYS, SEED, parse_space, value_of

STUDY_FILES = ("report", "report.html", "arms.csv", "effects.csv", "results.csv", "record.sqlite", "record.jsonl")
MAX_NAME_BYTES = 80


def plan_ablation(
    spec: AblationSpec, folder: Path, overrides: Settings, capacity: Capacity, only: Sequence[str] = ()
) -> Plan:
    base, resources, grid = plan_base(spec, stored_base(spec, folder), folder, overrides, capacity, spec.grid)
    _check_names(list(spec.arms))
    _check_search(spec, base, overrides)

    arms: dict[str, Arm] = {}
    unplanned: dict[str, UserError] = {}  # which may need what only another machine has
    for name, settings in spec.arms.items():
        try:
            with in_context(f"arms: {name}"):
                arms[name] = _listed_arm(name, settings, base, folder)
        except UserError as error:
            unplanned[name] = error
    cells = list(_cells(grid, base, list(arms.values())))
    for arm in cells:
        if arm.name in unplanned or arms.setdefault(arm.name, arm) is not arm:
            raise UserError(f"arms: {arm.name!r} is the name of another arm, of the grid. Rename it.")
    names = list(dict.fromkeys([BASE, *(arm.name for arm in cells), *spec.arms]))
    if len(names) == 1:
        raise UserError(
            "there is no arm beside the base. Add one, as in arms: {no anchor: {loss.anchor: 0}}, "
            "or give a setting several values, as in grid: {loss.anchor: [1, 0]}."
        )

    selected = _select(only, names) if only else names
    for name in selected:
        if name in unplanned:
            raise unplanned[name]
    design = Design(grid, tuple(arm.name for arm in cells))
    design = replace(design, contrasts=_contrasts(spec.contrasts, names, design, base, folder))
    others = [arms[name] for name in names[1:] if name in arms]
    trained = [base, *(arm for arm in others if arm.name in selected)]
    plan = plan_of("ablation", spec, trained, seeds_of(spec.seeds, base), resources, capacity)
    replaced = {key: value for key, value in flatten(spec.base).items() if key in grid}
    unselected = [arm for arm in others if arm.name not in selected]
    return replace(plan, arm_names=names, unselected=unselected, design=design, replaced=replaced)


def _listed_arm(name: str, settings: dict[str, Any], base: Arm, folder: Path) -> Arm:
    if _has_space(settings) and not isinstance(settings["space"], dict):
        raise UserError("space must map settings to their ranges")
    space = parse_space(settings["space"], folder, base.schema) if _has_space(settings) else {}
    own = anchor_paths(flatten({key: value for key, value in settings.items() if key != "space"}), folder)
    if shared := [key for key in (*own, *space) if key in (SEED, *FIXED_KEYS)]:
        raise UserError(f"{shared[0]} is the same for all arms. Set it under base.")
    if twice := [key for key in own if key in space]:
        raise UserError(f"{twice[0]} would do nothing, as the arm's space searches it. Remove it from one.")
    arm = Arm(name, base.schema, base.inherited, base.backbone, own, space, base_space={} if space else base.space)
    check_effects(arm, own, allow_defaults=False)
    if not space and arm.configs == base.configs:
        raise UserError("it equals the base. Change a setting, or remove the arm.")
    return arm


def _cells(grid: Grid, base: Arm, listed: Sequence[Arm]) -> Iterator[Arm]:
    """The arm of each combination. Each config is trained once: by a listed arm, or by its first combination."""
    if not grid:
        return
    known: dict[tuple[Config, ...], Arm] = {tuple(arm.configs): arm for arm in reversed(listed) if not arm.space}
    known[tuple(base.configs)] = base
    names, arms = Design(grid), []
    for point in combinations(grid):
        own = changes(grid, point)
        arm = Arm(names.label(own), base.schema, base.inherited, base.backbone, own, base_space=base.space)
        with in_context(f"grid: {names.label(point)}"):
            arms.append(known.setdefault(tuple(arm.configs), arm))
    _check_values(replace(names, cells=tuple(arm.name for arm in arms)))
    yield from arms


def _check_values(design: Design) -> None:
    """Each must make a difference in some combination."""
    for key, (first, *others) in design.grid.items():
        points = [point for point in combinations(design.grid) if point[key] == first]
        for value in others:
            if all(design.arm_at(point) == design.arm_at(point | {key: value}) for point in points):
                one, other = (written(each, design.grid[key]) for each in (value, first))
                raise UserError(f"grid: {key} has no effect: {one} trains as {other} does in every combination")


def _contrasts(
    pairs: Sequence[Any], names: Sequence[str], design: Design, base: Arm, folder: Path
) -> tuple[tuple[str, str], ...]:
    def name_of(arm: Any) -> str:
        if not isinstance(arm, dict):
            if str(arm) not in names:
                raise UserError(f"there is no arm {str(arm)!r}. {suggest(str(arm), names)}")
            return str(arm)
        point = {
            key: value_of(key, value, folder, base.schema) if key in design.grid else value
            for key, value in flatten(arm).items()
        }
        if outside := [key for key, value in point.items() if value not in design.grid.get(key, ())]:
            raise UserError(f"the grid has no {outside[0]} of {point[outside[0]]}. Name an arm, or values of the grid.")
        return design.arm_at(point) if point else BASE

    contrasts: list[tuple[str, str]] = []
    with in_context("contrasts"):
        for pair in pairs:
            if not isinstance(pair, list) or len(pair) != 2:
                raise UserError(f"{pair!r} is no pair. Write a list of pairs of arms, as in [[A, B], [A, C]].")
            first, second = map(name_of, pair)
            if first == second:
                raise UserError(f"both sides of {pair!r} are the arm {first!r}. Remove it.")
            if {(first, second), (second, first)} & set(contrasts):
                raise UserError(f"{first!r} and {second!r} stand together twice. Remove one.")
            contrasts.append((first, second))
    return tuple(contrasts)


def _check_names(names: Sequence[str]) -> None:
    """Each is a folder, also where case and accents' encoding do not count, and must differ to the eye."""
    taken = {BASE, *STUDY_FILES}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        if plain in taken or not plain or len(name.encode()) > MAX_NAME_BYTES:
            raise UserError(
                f"arms: {name!r} cannot name an arm: it is blank, over {MAX_NAME_BYTES} bytes, or taken. Rename it."
            )
        taken.add(plain)


def _select(lists: Sequence[str], names: Sequence[str]) -> list[str]:
    """Each of `lists` is names with commas between them. A name may hold commas itself: the longest match wins."""
    known = {tuple(part.strip() for part in name.split(",")): name for name in names}
    selected = []
    for text in lists:
        parts = tuple(part.strip() for part in text.split(","))
        while parts:
            length = next((length for length in range(len(parts), 0, -1) if parts[:length] in known), 0)
            if not length:
                raise UserError(f"--arms: there is no arm {parts[0]!r}. {suggest(parts[0], names)}")
            selected.append(known[parts[:length]])
            parts = parts[length:]
    return selected


def _check_search(spec: AblationSpec, base: Arm, overrides: Settings) -> None:
    if SEED in base.space:
        raise UserError("space: train.seed has no effect on an ablation's results, whose seeds are given. Remove it.")
    searches = base.space or any(map(_has_space, spec.arms.values()))
    if isinstance(spec.seeds, list) and not searches and SEED in {**flatten(spec.base), **overrides}:
        raise UserError("train.seed has no effect where seeds is a list. Remove one.")
    if spec.search.hours or spec.search.patience or (spec.search.model_fields_set and not searches):
        raise UserError(
            "search: an ablation takes it only for arms with a space, and without hours or patience, "
            "so that budgets are equal"
        )
    if "seed_share" in spec.search.model_fields_set:
        raise UserError("search.seed_share has no effect in an ablation, whose seeds are given. Remove it.")


def _has_space(settings: dict[str, Any]) -> bool:
    return settings.get("space") is not None
