"""From a spec to a checked plan."""

import contextlib
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dsrlm.config.effects import unused_settings
from dsrlm.config.sections import CPU_BACKBONE, GPU_BACKBONE
from dsrlm.config.settings import Settings, anchor_paths, effective, flatten, from_tree
from dsrlm.plugins.loading import build_config, read_config, schema_for
from dsrlm.utils.command import user_path
from dsrlm.utils.errors import UserError, in_context, suggest
from harness.spec.plan import Arm, Plan
from harness.spec.resources import Capacity, Resources, has_gpu, resources_of
from harness.spec.schema import BASE, DICT_NAME, AblationSpec, AnySpec, Kind, Spec, locate, read_spec
from harness.spec.space import FIXED_KEYS, SEED, check_start, corners, parse_space

RESERVED_NAMES = (BASE, "report", "report.html", "arms.csv", "results.csv", "record.sqlite", "record.jsonl")
MAX_NAME_BYTES = 80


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
    base, resources = _base(spec, {}, folder, overrides, capacity)
    if "seed_share" in spec.search.model_fields_set and spec.search.seed_share and SEED in base.space:
        raise UserError(f"search.seed_share has no effect where the space searches {SEED}. Remove one.")
    if (patience := spec.search.patience) and patience >= spec.search.trials:
        raise UserError(f"search.patience has no effect, as {patience} is not below search.trials. Change one.")
    return _plan("sweep", spec, [base], (), resources, capacity)


def plan_final(source: Path | Settings, overrides: Settings, seeds: int, capacity: Capacity) -> Plan:
    if isinstance(source, Path):
        path = locate(source)
        name, config = path.stem, read_config(path, overrides)
    else:
        name, config = "config", build_config(from_tree(source, Path.cwd()), overrides)
    spec = Spec(name=f"final-{name}"[:100])
    base, resources = _base(spec, effective(config), Path.cwd(), {}, capacity)
    return _plan("final", spec, [base], _seeds(seeds, base), resources, capacity)


def plan_ablation(
    spec: AblationSpec, folder: Path, overrides: Settings, capacity: Capacity, only: Sequence[str] = ()
) -> Plan:
    stored = {}
    if spec.base_from:
        stored = effective(read_config(_beside(folder, spec.base_from)))
    base, resources = _base(spec, stored, folder, overrides, capacity)
    if not spec.arms:
        raise UserError("arms is empty. Add one, as in no_anchor: {loss.anchor: 0}.")

    _check_names(list(spec.arms))
    _check_seed_is_free(spec, base, overrides)
    selected = _select(only, [BASE, *spec.arms]) if only else spec.arms
    arms = [base]
    unselected: list[Arm] = []
    for name, written in spec.arms.items():
        if name in selected:
            with in_context(f"arms: {name}"):
                arms.append(_arm(name, written, base, folder))
        else:
            with contextlib.suppress(UserError):  # it may need what only another machine has
                unselected.append(_arm(name, written, base, folder))
    searches = spec.space is not None or any(map(_has_space, spec.arms.values()))
    if spec.search.hours or spec.search.patience or (spec.search.model_fields_set and not searches):
        raise UserError(
            "search: an ablation takes it only for arms with a space, and without hours or patience, "
            "so that budgets are equal"
        )
    if "seed_share" in spec.search.model_fields_set:
        raise UserError("search.seed_share has no effect in an ablation, whose seeds are given. Remove it.")
    plan = _plan("ablation", spec, arms, _seeds(spec.seeds, base), resources, capacity)
    return replace(plan, arm_names=[BASE, *spec.arms], unselected=unselected)


def _plan(
    kind: Kind, spec: Spec, arms: Sequence[Arm], seeds: Sequence[int], resources: Resources, capacity: Capacity
) -> Plan:
    packs_gpus = bool(resources.gpus) and spec.resources.gpus is None
    return Plan(kind, spec.name, arms, seeds, spec.search, resources, packs_gpus, capacity)


def _check_names(names: Sequence[str]) -> None:
    """Each is a folder, also where case and accents' encoding do not count, and must differ to the eye."""
    taken = set(RESERVED_NAMES)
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


def _check_seed_is_free(spec: AblationSpec, base: Arm, overrides: Settings) -> None:
    if SEED in base.space:
        raise UserError("space: train.seed has no effect on an ablation's results, whose seeds are given. Remove it.")
    searches = base.space or any(map(_has_space, spec.arms.values()))
    if isinstance(spec.seeds, list) and not searches and SEED in {**flatten(spec.base), **overrides}:
        raise UserError("train.seed has no effect where seeds is a list. Remove one.")


def _has_space(written: dict[str, Any]) -> bool:
    return written.get("space") is not None


def _seeds(seeds: int | list[int], base: Arm) -> Sequence[int]:
    first = base.configs[0].train.seed
    if isinstance(seeds, list) and len(set(seeds)) < len(seeds):
        raise UserError("seeds: a seed stands twice")
    return range(first, first + seeds) if isinstance(seeds, int) else seeds


def _base(spec: Spec, stored: Settings, folder: Path, overrides: Settings, capacity: Capacity) -> tuple[Arm, Resources]:
    written = anchor_paths(flatten(spec.base), folder)
    own = {**written, **overrides}
    schema = schema_for({**stored, **own})
    train = schema.validate({**stored, **own}).train
    resources = resources_of(spec.resources, train, capacity)
    if own.get("train.threads", "auto") not in ("auto", resources.cpus):
        raise UserError(f"train.threads is {train.threads}, but resources.cpus is {resources.cpus}. Remove one.")
    space = parse_space(spec.space, folder, schema) if spec.space is not None else {}
    if clash := [key for key in overrides if key in space]:
        raise UserError(f"--set {clash[0]} would do nothing, as the space searches it. Remove it from one.")
    points = [point for point in spec.start_from if isinstance(point, dict)]
    starts = [check_start(space, anchor_paths(flatten(point), folder), schema) for point in points]
    backbone = GPU_BACKBONE if resources.gpus else CPU_BACKBONE
    arm = Arm(BASE, schema, {**stored, **own, "train.threads": resources.cpus}, backbone, {}, space, starts)
    arm = replace(arm, earlier_sweep=_earlier_sweep(spec, folder))

    # As in a config file, what only --set leaves unused is dropped.
    unused_at = [unused_settings(schema.validate({**stored, **written, **point})) for point in corners(space)]
    idle = {key for key in own if all(key in unused for unused in unused_at)}
    named = {key: value for key, value in own.items() if key in idle or key in overrides}
    _check_effects(arm, named, allow_defaults=True)
    return arm, resources


def _earlier_sweep(spec: Spec, folder: Path) -> Path | None:
    names = [name for name in spec.start_from if not isinstance(name, dict)]
    if not names:
        return None
    if len(names) > 1 or not isinstance(names[0], str) or not names[0].strip():
        raise UserError("start_from takes points, such as {loss.w2: 0.1}, and the folder of at most one sweep")
    if spec.space is None:
        raise UserError("start_from has no effect without a space. Remove it.")
    return _beside(folder, names[0]).resolve()


def _beside(folder: Path, name: str) -> Path:
    """Or else from the current folder."""
    path = user_path(name)
    return folder / path if (folder / path).exists() else path


def _arm(name: str, written: dict[str, Any], base: Arm, folder: Path) -> Arm:
    if _has_space(written) and not isinstance(written["space"], dict):
        raise UserError("space must map settings to their ranges")
    space = parse_space(written["space"], folder, base.schema) if _has_space(written) else {}
    own = anchor_paths(flatten({key: value for key, value in written.items() if key != "space"}), folder)
    if shared := [key for key in (*own, *space) if key in (SEED, *FIXED_KEYS)]:
        raise UserError(f"{shared[0]} is the same for all arms. Set it under base.")
    if twice := [key for key in own if key in space]:
        raise UserError(f"{twice[0]} would do nothing, as the arm's space searches it. Remove it from one.")
    arm = Arm(name, base.schema, base.inherited, base.backbone, own, space, base_space={} if space else base.space)
    _check_effects(arm, own, allow_defaults=False)
    if not space and arm.configs == base.configs:
        raise UserError("it equals the base. Change a setting, or remove the arm.")
    return arm


def _check_effects(arm: Arm, named: Settings, allow_defaults: bool) -> None:
    """A searched key must matter wherever it is drawn; a named one must matter somewhere."""
    reasons = []
    for point in arm.corners:
        unused = unused_settings(arm.schema.validate(arm.written(point)))
        if idle := [key for key in point if key in unused and key in arm.space]:
            raise UserError(f"space: {idle[0]} has no effect where {unused[idle[0]]}. Remove it, or give it a when.")
        reasons.append(unused)
    _ = arm.configs  # refuses settings that cannot go together
    for key, value in named.items():
        if all(key in unused for unused in reasons) and not (allow_defaults and value == arm.schema.defaults[key]):
            raise UserError(f"{key} has no effect here: {reasons[0][key]}. Remove it.")
