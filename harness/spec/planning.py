"""From a spec to a checked plan. `ablation` adds the arms of an ablation."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dsrlm.config.effects import is_harmless, unused_settings
from dsrlm.config.sections import CPU_BACKBONE, GPU_BACKBONE
from dsrlm.config.settings import Settings, anchor_paths, effective, flatten, from_tree
from dsrlm.plugins.loading import build_config, read_config, schema_for
from dsrlm.utils.command import user_path
from dsrlm.utils.errors import UserError, in_context
from harness.spec.grid import Grid, combinations, parse_grid
from harness.spec.plan import Arm, Plan
from harness.spec.resources import Capacity, Resources, has_gpu, resources_of
from harness.spec.schema import BASE, DICT_NAME, AnySpec, Kind, Spec, locate, read_spec
from harness.spec.space import SEED, check_start, parse_space


def planner(
    schema: type[AnySpec],
    source: Path | Settings,
    changes: Settings,
    plan: Callable[[AnySpec, Path, Settings, Capacity], Plan],
    overrides: Settings,
) -> Callable[[Capacity], Plan]:
    """Reads the spec now, and plans once the cluster is known. `changes` are to the spec, `overrides` to its base."""
    name, folder = DICT_NAME, Path.cwd()
    if isinstance(source, Path):
        name, source = str(source), locate(source)
        folder = source.parent
    spec, fallback = read_spec(schema, source, changes)

    def make_plan(capacity: Capacity) -> Plan:
        chosen = spec if fallback is None or has_gpu(capacity) else fallback
        with in_context(name):
            return replace(plan(chosen, folder, overrides, capacity), without_gpu=chosen is fallback)

    return make_plan


def plan_sweep(spec: Spec, folder: Path, overrides: Settings, capacity: Capacity) -> Plan:
    base, resources, _ = plan_base(spec, stored_base(spec, folder), folder, overrides, capacity)
    if "seed_share" in spec.search.model_fields_set and spec.search.seed_share and SEED in base.space:
        raise UserError(f"search.seed_share has no effect where the space searches {SEED}. Remove one.")
    if (patience := spec.search.patience) and patience >= spec.search.trials:
        raise UserError(f"search.patience has no effect, as {patience} is not below search.trials. Change one.")
    return plan_of("sweep", spec, [base], (), resources, capacity)


def plan_final(source: Path | Settings, overrides: Settings, seeds: int, capacity: Capacity) -> Plan:
    if isinstance(source, Path):
        path = locate(source)
        name, config = path.stem, read_config(path, overrides)
    else:
        name, config = "config", build_config(from_tree(source, Path.cwd()), overrides)
    spec = Spec(name=f"final-{name}"[:100])
    base, resources, _ = plan_base(spec, effective(config), Path.cwd(), {}, capacity)
    return plan_of("final", spec, [base], seeds_of(seeds, base), resources, capacity)


def plan_of(
    kind: Kind, spec: Spec, arms: Sequence[Arm], seeds: Sequence[int], resources: Resources, capacity: Capacity
) -> Plan:
    packs_gpus = bool(resources.gpus) and spec.resources.gpus is None
    return Plan(kind, spec.name, arms, seeds, spec.search, resources, packs_gpus, capacity)


def seeds_of(seeds: int | list[int], base: Arm) -> Sequence[int]:
    first = base.configs[0].train.seed
    if isinstance(seeds, list) and len(set(seeds)) < len(seeds):
        raise UserError("seeds: a seed stands twice")
    return range(first, first + seeds) if isinstance(seeds, int) else seeds


def stored_base(spec: Spec, folder: Path) -> Settings:
    return effective(read_config(beside(folder, spec.base_from))) if spec.base_from else {}


def plan_base(
    spec: Spec,
    stored: Settings,
    folder: Path,
    overrides: Settings,
    capacity: Capacity,
    written_grid: dict[str, Any] | None = None,
) -> tuple[Arm, Resources, Grid]:
    written = anchor_paths(flatten(spec.base), folder)
    own = {**written, **overrides}
    schema = schema_for({**stored, **own})
    train = schema.validate({**stored, **own}).train
    resources = resources_of(spec.resources, train, capacity)
    if own.get("train.threads", "auto") not in ("auto", resources.cpus):
        raise UserError(f"train.threads is {train.threads}, but resources.cpus is {resources.cpus}. Remove one.")
    space = parse_space(spec.space, folder, schema) if spec.space is not None else {}
    grid = parse_grid(written_grid, folder, schema) if written_grid is not None else {}
    if clash := [key for key in overrides if key in space]:
        raise UserError(f"--set {clash[0]} would do nothing, as the space searches it. Remove it from one.")
    if clash := [key for key in grid if key in overrides or key in space]:
        raise UserError(f"grid: {clash[0]} is also in {'the space' if clash[0] in space else '--set'}. Remove one.")
    points = [point for point in spec.start_from if isinstance(point, dict)]
    starts = [check_start(space, anchor_paths(flatten(point), folder), schema) for point in points]
    backbone = GPU_BACKBONE if resources.gpus else CPU_BACKBONE
    first, *cells = combinations(grid)
    arm = Arm(BASE, schema, {**stored, **own, **first, "train.threads": resources.cpus}, backbone, {}, space, starts)
    arm = replace(arm, earlier_sweep=_earlier_sweep(spec, folder))

    # As in a config file, what only --set leaves unused is dropped.
    named = _unused_throughout(own, {**stored, **written}, [first], arm) | overrides.keys() | grid.keys()
    # One of the grid's other arms may use what the base does not.
    idle = _unused_throughout(named, arm.inherited, [first, *cells], arm)
    check_effects(arm, {key: value for key, value in (own | first).items() if key in idle}, allow_defaults=True)
    return arm, resources, grid


def _unused_throughout(keys: Iterable[str], settings: Settings, cells: Sequence[Settings], base: Arm) -> set[str]:
    """Those of `keys` that have no effect at any corner of the space, in any of the grid's combinations."""
    unused = set(keys)
    for cell, corner in itertools.product(cells, base.corners):
        if unused:
            unused &= unused_settings(base.schema.validate(settings | corner | cell)).keys()
    return unused


def _earlier_sweep(spec: Spec, folder: Path) -> Path | None:
    names = [name for name in spec.start_from if not isinstance(name, dict)]
    if not names:
        return None
    if len(names) > 1 or not isinstance(names[0], str) or not names[0].strip():
        raise UserError("start_from takes points, such as {loss.w2: 0.1}, and the folder of at most one sweep")
    if spec.space is None:
        raise UserError("start_from has no effect without a space. Remove it.")
    return beside(folder, names[0]).resolve()


def beside(folder: Path, name: str) -> Path:
    """Or else from the current folder."""
    path = user_path(name)
    return folder / path if (folder / path).exists() else path


def check_effects(arm: Arm, named: Settings, allow_defaults: bool) -> None:
    """A searched key must matter wherever it is drawn; a named one must matter somewhere."""
    reasons = []
    for point in arm.corners:
        unused = unused_settings(arm.schema.validate(arm.written(point)))
        if idle := [key for key in point if key in unused and key in arm.space]:
            raise UserError(f"space: {idle[0]} has no effect where {unused[idle[0]]}. Remove it, or give it a when.")
        reasons.append(unused)
    _ = arm.configs  # refuses settings that cannot go together
    for key, value in named.items():
        if all(key in unused for unused in reasons) and not (
            allow_defaults and is_harmless(key, value, arm.schema.defaults, reasons[0])
        ):
            raise UserError(f"{key} has no effect here: {reasons[0][key]}. Remove it.")
