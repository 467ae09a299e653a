"""From a spec to a validated plan. A sweep, an ablation and a final training are all a list of arms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from dsrlm.config import CPU_BACKBONE, GPU_BACKBONE, Config
from dsrlm.effects import unused_settings
from dsrlm.errors import UserError, suggest
from dsrlm.settings import DEFAULTS, Settings, anchor_paths, build, effective, flatten, read_config, validate
from harness.execution.capacity import Capacity, Share, has_gpu, share_of
from harness.search.space import Space, check_start, corners, parse_space
from harness.spec import AblationSpec, AnySpec, Search, Spec, locate, read_spec

BASE = "base"
RESERVED_NAMES = (BASE, "report", "report.html", "arms.csv", "record.sqlite")


@dataclass(frozen=True)
class Arm:
    name: str
    inherited: Settings
    own: Settings = field(default_factory=dict)  # how it differs from the base
    space: Space = field(default_factory=dict)
    start_from: Sequence[Settings] = ()

    def config(self, params: Settings | None = None, base_params: Settings | None = None) -> Config:
        """`params` come from its own search, `base_params` from the base's."""
        return build(params or {}, {**self.inherited, **(base_params or {}), **self.own})

    @property
    def first_config(self) -> Config:
        return self.config(corners(self.space)[0])


@dataclass(frozen=True)
class Plan:
    kind: Literal["sweep", "ablation", "final"]
    name: str
    arms: Sequence[Arm]  # the base first
    seeds: Sequence[int]  # none in a sweep
    search: Search
    share: Share
    without_gpu: bool = False

    def signature(self, arm: Arm) -> Settings:
        """What must stay the same for the arm's stored results to stay comparable with new ones."""
        settings = {key: value for point in corners(arm.space) for key, value in effective(arm.config(point)).items()}
        signature = {key: value for key, value in settings.items() if key not in arm.space}
        signature["on a GPU"] = bool(self.share.gpus)
        if arm.space:
            signature |= {f"space.{key}": str(dimension) for key, dimension in arm.space.items()}
            fixed = {"seed", "sampler", "pruner"} | ({"trials"} if self.seeds else set())
            signature |= flatten(self.search.model_dump(include=fixed), "search.")
        return signature


def planner(
    schema: type[AnySpec],
    name: Path,
    changes: Settings,
    plan: Callable[[AnySpec, Path, Settings, Capacity], Plan],
    overrides: Settings,
) -> Callable[[Capacity], Plan]:
    """Reads the spec now, and plans once the cluster is known. `changes` are to the spec, `overrides` to its base."""
    path = locate(name)
    spec, fallback = read_spec(schema, path, changes)

    def make_plan(capacity: Capacity) -> Plan:
        chosen = spec if fallback is None or has_gpu(capacity) else fallback
        try:
            return replace(plan(chosen, path.parent, overrides, capacity), without_gpu=chosen is fallback)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None

    return make_plan


def plan_sweep(spec: Spec, folder: Path, overrides: Settings, capacity: Capacity) -> Plan:
    base, share = _base(spec, {}, folder, overrides, capacity)
    return Plan("sweep", spec.name, [base], (), spec.search, share)


def plan_final(path: Path, overrides: Settings, seeds: int, capacity: Capacity) -> Plan:
    stored = effective(read_config(path, overrides))
    spec = Spec(name=f"final-{path.stem}"[:100])
    base, share = _base(spec, stored, path.parent, {}, capacity)
    return Plan("final", spec.name, [base], _seeds(seeds, base), spec.search, share)


def plan_ablation(
    spec: AblationSpec, folder: Path, overrides: Settings, capacity: Capacity, only: Sequence[str] = ()
) -> Plan:
    stored = {}
    if spec.base_from:
        places = [folder / spec.base_from, Path(spec.base_from)]
        stored = effective(read_config(next((place for place in places if place.exists()), places[1])))
    base, share = _base(spec, stored, folder, overrides, capacity)
    for name in only:
        if name not in (BASE, *spec.arms):
            raise UserError(f"--arms: there is no arm {name!r}. {suggest(name, spec.arms)}")
    if not spec.arms:
        raise UserError("arms is empty. Add one, as in no_anchor: {loss.anchor: 0}.")

    arms = [base]
    for name, written in spec.arms.items():
        taken = (*RESERVED_NAMES, *(arm.name.lower() for arm in arms))
        if name.lower() in taken or not name.strip() or len(name.encode()) > 80:
            raise UserError(f"arms: {name!r} cannot name an arm: it is blank, over 80 bytes, or taken. Rename it.")
        if not only or name in only:
            try:
                arms.append(_arm(name, written, base, folder, share))
            except UserError as error:
                raise UserError(f"arms: {name}: {error}") from None
    if spec.search.hours or (
        spec.search.model_fields_set and not any(map(_has_space, (spec.model_dump(), *spec.arms.values())))
    ):
        raise UserError(
            "search: an ablation takes it only for arms with a space, and without hours, so that budgets are equal"
        )
    return Plan("ablation", spec.name, arms, _seeds(spec.seeds, base), spec.search, share)


def _has_space(written: dict[str, Any]) -> bool:
    return written.get("space") is not None


def _seeds(seeds: int | list[int], base: Arm) -> Sequence[int]:
    first = base.first_config.train.seed
    if isinstance(seeds, list) and len(set(seeds)) < len(seeds):
        raise UserError("seeds: a seed stands twice")
    return range(first, first + seeds) if isinstance(seeds, int) else seeds


def _base(spec: Spec, stored: Settings, folder: Path, overrides: Settings, capacity: Capacity) -> tuple[Arm, Share]:
    written = anchor_paths(flatten(spec.base), folder)
    own = {**written, **overrides}
    train = validate({**stored, **own}).train
    share = share_of(spec.resources, train, capacity)
    if own.get("train.threads", "auto") not in ("auto", share.cpus):
        raise UserError(f"train.threads is {train.threads}, but resources.cpus is {share.cpus}. Remove one.")
    space = parse_space(spec.space, folder) if spec.space is not None else {}
    if clash := [key for key in overrides if key in space]:
        raise UserError(f"--set {clash[0]} would do nothing, as the space searches it. Remove it from one.")
    starts = [check_start(space, anchor_paths(point, folder)) for point in spec.start_from]
    arm = Arm(BASE, _pin({**stored, **own}, share), {}, space, starts)

    # As in a config file, what only --set leaves unused is dropped.
    idle = set.intersection(*(set(unused_settings(validate({**stored, **written, **p}))) for p in corners(space)))
    _check_effects(
        arm, {key: value for key, value in own.items() if key in idle or key in overrides}, allow_defaults=True
    )
    return arm, share


def _arm(name: str, written: dict[str, Any], base: Arm, folder: Path, share: Share) -> Arm:
    if _has_space(written) and not isinstance(written["space"], dict):
        raise UserError("space must map settings to their ranges")
    space = parse_space(written["space"], folder) if _has_space(written) else {}
    own = anchor_paths(flatten({key: value for key, value in written.items() if key != "space"}), folder)
    if shared := [key for key in own if key in ("train.seed", "train.threads", "train.device", "data.task")]:
        raise UserError(f"{shared[0]} is the same for all arms. Set it under base.")
    arm = Arm(name, base.inherited, _pin(own, share) if own.get("model.backbone") == "auto" else own, space)
    _check_effects(arm, own, allow_defaults=False)
    if (
        not space
        and not set(own) & set(base.space)
        and effective(arm.config()) == effective(replace(base, space={}).config())
    ):
        raise UserError("it equals the base. Change a setting, or remove the arm.")
    return arm


def _pin(settings: Settings, share: Share) -> Settings:
    """What follows from a trial's resources."""
    pinned = {**settings, "train.threads": share.cpus}
    if pinned.get("model.backbone", "auto") == "auto" and pinned.get("model.kind") != "prompted":
        pinned["model.backbone"] = GPU_BACKBONE if share.gpus else CPU_BACKBONE
    return pinned


def _check_effects(arm: Arm, named: Settings, allow_defaults: bool) -> None:
    """A searched key must matter wherever it is drawn; a named one must matter somewhere."""
    reasons = []
    for point in corners(arm.space):
        unused = unused_settings(validate({**arm.inherited, **arm.own, **point}))
        if idle := [key for key in point if key in unused]:
            raise UserError(f"space: {idle[0]} has no effect where {unused[idle[0]]}. Remove it, or give it a when.")
        arm.config(point)
        reasons.append(unused)
    for key, value in named.items():
        if all(key in unused for unused in reasons) and not (allow_defaults and value == DEFAULTS[key]):
            raise UserError(f"{key} has no effect here: {reasons[0][key]}. Remove it.")
