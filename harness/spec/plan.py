"""What a study will run. A sweep, an ablation, a final training and a sweep's effects are all a list of arms."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dsrlm.config.schema import Schema
from dsrlm.config.sections import Config
from dsrlm.config.settings import Settings, effective, flatten, format_settings
from dsrlm.utils.digests import Code
from dsrlm.utils.errors import UserError
from harness.spec.grid import Design
from harness.spec.resources import Capacity, Resources
from harness.spec.schema import BASE, Kind, Search
from harness.spec.space import SEED, Space, corners

NOT_SEARCHED = ", where it is not searched"  # after a conditional key, in a signature


@dataclass(frozen=True)
class Arm:
    name: str
    schema: Schema  # with the parts of the study's plugins
    inherited: Settings
    backbone: str  # what `auto` stands for, with a trial's resources
    own: Settings = field(default_factory=dict)  # how it differs from the base
    space: Space = field(default_factory=dict)
    start_from: Sequence[Settings] = ()
    base_space: Space = field(default_factory=dict)  # whose result it takes, having no space of its own
    earlier_sweep: Path | None = None  # that its search learns from

    def written(self, point: Settings) -> Settings:
        """`point` is of its own space, or else of the base's."""
        return {**self.inherited, **self.own, **point} if self.space else {**self.inherited, **point, **self.own}

    def config(self, point: Settings) -> Config:
        config = self.schema.build(point if self.space else {}, self.written(point))
        if effective(config).get("model.backbone") == "auto":
            return config.changed({"model.backbone": self.backbone})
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
                if not self.base_space:
                    raise
                raise UserError(f"where the base's search chooses {format_settings(point)}: {error}") from None
        return configs


class Origin(NamedTuple):
    """Of the sweep whose effects a plan measures."""

    folder: Path
    code: Code
    precision: str  # what `auto` has come to there
    invalid: Mapping[str, str]  # the variants that cannot be trained, each with the reason


@dataclass(frozen=True)
class Plan:
    kind: Kind
    name: str
    arms: Sequence[Arm]  # the base first
    seeds: Sequence[int]  # none in a sweep
    search: Search
    resources: Resources
    packs_gpus: bool  # a trial takes only what it needs of resources.gpus
    capacity: Capacity  # as it was when planning
    arm_names: Sequence[str] = (BASE,)  # all of the spec's
    unselected: Sequence[Arm] = ()  # those that --arms leaves out, as far as they can be planned here
    without_gpu: bool = False
    origin: Origin | None = None
    design: Design = field(default_factory=Design)
    replaced: Settings = field(default_factory=dict)  # what the spec's base sets, and its grid sets anew

    @property
    def schema(self) -> Schema:
        return self.arms[0].schema

    @property
    def breaks_ties(self) -> bool:
        """Whether tied leaders can get further seeds. An ablation's are given, and a searched seed leaves none."""
        return self.kind == "sweep" and SEED not in self.arms[0].space

    def signature(self, arm: Arm) -> Settings:
        """The settings that must stay the same for the arm's stored results to be comparable with new ones."""
        searched = set(arm.space or set(arm.base_space) - set(arm.own))
        signature = {}
        for point, config in zip(arm.corners, arm.configs, strict=True):
            for key, value in effective(config).items():
                if key not in searched:
                    signature[key] = value
                elif key not in point:
                    signature[key + NOT_SEARCHED] = value
        signature["on a GPU"] = bool(self.resources.gpus)
        if arm.space:
            fixed = {"seed", "sampler", "pruner"} | ({"trials"} if self.seeds else set())
            signature |= flatten(self.search.model_dump(include=fixed), "search.")
        return signature
