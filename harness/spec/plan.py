"""From a spec to a validated plan. A sweep, an ablation and a final training are all a list of arms."""

import functools
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dsrlm.config.effects import unused_settings
from dsrlm.config.sections import CPU_BACKBONE, GPU_BACKBONE, Config
from dsrlm.config.settings import (
    DEFAULTS,
    FORMAT_VERSION,
    Settings,
    anchor_paths,
    build,
    build_overridden,
    check_version,
    effective,
    flatten,
    format_settings,
    read_config,
    validate,
)
from dsrlm.utils.command import user_path
from dsrlm.utils.errors import UserError, suggest
from harness.spec.resources import Capacity, Resources, has_gpu, resources_of
from harness.spec.schema import BASE, DICT_NAME, AblationSpec, AnySpec, Kind, Search, Spec, locate, read_spec
from harness.spec.space import Space, check_start, corners, parse_space

RESERVED_NAMES = (BASE, "report", "report.html", "arms.csv", "record.sqlite", "record.jsonl")
MAX_NAME_BYTES = 80


@dataclass(frozen=True)
class Arm:
    name: str
    inherited: Settings
    backbone: str  # what `auto` stands for, with a trial's resources
    own: Settings = field(default_factory=dict)  # how it differs from the base
    space: Space = field(default_factory=dict)
    start_from: Sequence[Settings] = ()
    base_space: Space = field(default_factory=dict)  # whose result it takes, having no space of its own

    def written(self, point: Settings) -> Settings:
        """`point` is of its own space, or else of the base's."""
        return {**self.inherited, **self.own, **point} if self.space else {**self.inherited, **point, **self.own}

    def config(self, point: Settings) -> Config:
        config = build(point if self.space else {}, self.written(point))
        if effective(config).get("model.backbone") == "auto":
            return validate({**effective(config), "model.backbone": self.backbone})
        return config

    @property
    def corners(self) -> list[Settings]:
        return corners(self.space or self.base_space)

    @functools.cached_property
    def configs(self) -> list[Config]:
        """One for each corner: what is checked before any trial."""
        configs = []
        for point in self.corners:
            try:
                configs.append(self.config(point))
            except UserError as error:
                chosen = f"where the base's search chooses {format_settings(point)}: " * bool(self.base_space)
                raise UserError(f"{chosen}{error}") from None
        return configs


@dataclass(frozen=True)
class Plan:
    kind: Kind
    name: str
    arms: Sequence[Arm]  # the base first
    seeds: Sequence[int]  # none in a sweep
    search: Search
    resources: Resources
    arm_names: Sequence[str] = (BASE,)  # all of the spec's
    unselected: Sequence[Arm] = ()  # those that --arms leaves out, as far as they can be planned here
    without_gpu: bool = False

    def signature(self, arm: Arm) -> Settings:
        """The settings that must stay the same for the arm's stored results to be comparable with new ones."""
        searched = set(arm.space or set(arm.base_space) - set(arm.own))
        signature = {}
        for point, config in zip(arm.corners, arm.configs, strict=True):
            for key, value in effective(config).items():
                if key not in searched:
                    signature[key] = value
                elif key not in point:
                    signature[f"{key}, where it is not searched"] = value
        signature["on a GPU"] = bool(self.resources.gpus)
        if arm.space:
            fixed = {"seed", "sampler", "pruner"} | ({"trials"} if self.seeds else set())
            signature |= flatten(self.search.model_dump(include=fixed), "search.")
        return signature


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
        try:
            return replace(plan(chosen, folder, overrides, capacity), without_gpu=chosen is fallback)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None

    return make_plan


def plan_sweep(spec: Spec, folder: Path, overrides: Settings, capacity: Capacity) -> Plan:
    base, resources = _base(spec, {}, folder, overrides, capacity)
    return Plan("sweep", spec.name, [base], (), spec.search, resources)


def plan_final(source: Path | Settings, overrides: Settings, seeds: int, capacity: Capacity) -> Plan:
    if isinstance(source, Path):
        path = locate(source)
        name, config = path.stem, read_config(path, overrides)
    else:
        written = flatten(source)
        check_version(written.pop("version", FORMAT_VERSION), "the config")
        name, config = "config", build_overridden(anchor_paths(written, Path.cwd()), overrides)
    spec = Spec(name=f"final-{name}"[:100])
    base, resources = _base(spec, effective(config), Path.cwd(), {}, capacity)
    return Plan("final", spec.name, [base], _seeds(seeds, base), spec.search, resources)


def plan_ablation(
    spec: AblationSpec, folder: Path, overrides: Settings, capacity: Capacity, only: Sequence[str] = ()
) -> Plan:
    stored = {}
    if spec.base_from:
        places = [folder / user_path(spec.base_from), user_path(spec.base_from)]
        stored = effective(read_config(next((place for place in places if place.exists()), places[1])))
    base, resources = _base(spec, stored, folder, overrides, capacity)
    if not spec.arms:
        raise UserError("arms is empty. Add one, as in no_anchor: {loss.anchor: 0}.")

    _check_names(list(spec.arms))
    _check_seed_is_free(spec, base, overrides)
    selected = _select(only, [BASE, *spec.arms]) if only else spec.arms
    arms = [base]
    unselected: list[Arm] = []
    for name, written in spec.arms.items():
        try:
            (arms if name in selected else unselected).append(_arm(name, written, base, folder))
        except UserError as error:
            if name in selected:
                raise UserError(f"arms: {name}: {error}") from None
    if spec.search.hours or (
        spec.search.model_fields_set and not any(map(_has_space, (spec.model_dump(), *spec.arms.values())))
    ):
        raise UserError(
            "search: an ablation takes it only for arms with a space, and without hours, so that budgets are equal"
        )
    return Plan(
        "ablation", spec.name, arms, _seeds(spec.seeds, base), spec.search, resources, [BASE, *spec.arms], unselected
    )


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
    if "train.seed" in base.space:
        raise UserError("space: train.seed has no effect on an ablation's results, whose seeds are given. Remove it.")
    searches = base.space or any(map(_has_space, spec.arms.values()))
    if isinstance(spec.seeds, list) and not searches and "train.seed" in {**flatten(spec.base), **overrides}:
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
    train = validate({**stored, **own}).train
    resources = resources_of(spec.resources, train, capacity)
    if own.get("train.threads", "auto") not in ("auto", resources.cpus):
        raise UserError(f"train.threads is {train.threads}, but resources.cpus is {resources.cpus}. Remove one.")
    space = parse_space(spec.space, folder) if spec.space is not None else {}
    if clash := [key for key in overrides if key in space]:
        raise UserError(f"--set {clash[0]} would do nothing, as the space searches it. Remove it from one.")
    starts = [check_start(space, anchor_paths(flatten(point), folder)) for point in spec.start_from]
    backbone = GPU_BACKBONE if resources.gpus else CPU_BACKBONE
    arm = Arm(BASE, {**stored, **own, "train.threads": resources.cpus}, backbone, {}, space, starts)

    # As in a config file, what only --set leaves unused is dropped.
    idle = set.intersection(*(set(unused_settings(validate({**stored, **written, **p}))) for p in corners(space)))
    _check_effects(
        arm, {key: value for key, value in own.items() if key in idle or key in overrides}, allow_defaults=True
    )
    return arm, resources


def _arm(name: str, written: dict[str, Any], base: Arm, folder: Path) -> Arm:
    if _has_space(written) and not isinstance(written["space"], dict):
        raise UserError("space must map settings to their ranges")
    space = parse_space(written["space"], folder) if _has_space(written) else {}
    own = anchor_paths(flatten({key: value for key, value in written.items() if key != "space"}), folder)
    if shared := [key for key in (*own, *space) if key in ("train.seed", "train.threads", "train.device", "data.task")]:
        raise UserError(f"{shared[0]} is the same for all arms. Set it under base.")
    if twice := [key for key in own if key in space]:
        raise UserError(f"{twice[0]} would do nothing, as the arm's space searches it. Remove it from one.")
    arm = Arm(name, base.inherited, base.backbone, own, space, base_space={} if space else base.space)
    _check_effects(arm, own, allow_defaults=False)
    if not space and arm.configs == base.configs:
        raise UserError("it equals the base. Change a setting, or remove the arm.")
    return arm


def _check_effects(arm: Arm, named: Settings, allow_defaults: bool) -> None:
    """A searched key must matter wherever it is drawn; a named one must matter somewhere."""
    reasons = []
    for point in arm.corners:
        unused = unused_settings(validate(arm.written(point)))
        if idle := [key for key in point if key in unused and key in arm.space]:
            raise UserError(f"space: {idle[0]} has no effect where {unused[idle[0]]}. Remove it, or give it a when.")
        reasons.append(unused)
    _ = arm.configs  # refuses settings that cannot go together
    for key, value in named.items():
        if all(key in unused for unused in reasons) and not (allow_defaults and value == DEFAULTS[key]):
            raise UserError(f"{key} has no effect here: {reasons[0][key]}. Remove it.")
