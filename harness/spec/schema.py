"""The YAML that users write for a sweep or an ablation."""

import importlib.resources
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, field_validator

from dsrlm.config.sections import Count, Name, Positive, Section, Seed, Share, Weight
from dsrlm.config.settings import Settings, flatten
from dsrlm.utils.errors import UserError, in_context, parse_as, suggest
from dsrlm.utils.files import read_mapping
from harness.spec.habits import check_spec_keys
from harness.spec.space import by_setting

BASE = "base"  # the arm that the others are compared with
DICT_NAME = "the spec"  # in messages, for one that is no file
Kind = Literal["sweep", "ablation", "final", "effects"]


class Search(Section):
    trials: Count = 40
    hours: Positive | None = None
    seed: Seed = 0
    sampler: Literal["gp", "tpe", "random"] = "gp"
    pruner: Literal["promotion", "halving", "median", "none"] = "promotion"
    patience: Count | None = None
    seed_share: Share = 0.25


class ResourceRequest(Section):
    """For each trial. Left out, it takes one CPU and, if there is a GPU, the share of one that it needs."""

    gpus: Weight | None = None
    cpus: Count | None = None


class Spec(Section):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    base_from: Name | None = None
    base: dict[str, Any] = {}
    space: dict[str, Any] | None = None
    start_from: list[Any] = []  # points, and at most one folder
    search: Search = Search()
    resources: ResourceRequest = ResourceRequest()
    without_gpu: dict[str, Any] | None = None

    @field_validator("start_from", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class SweepSpec(Spec):
    space: dict[str, Any]


class AblationSpec(Spec):
    seeds: Count | Annotated[list[Seed], Field(min_length=1)] = 3
    arms: dict[str, dict[str, Any]] = {}
    grid: dict[str, Any] | None = None
    contrasts: list[Any] = []


AnySpec = TypeVar("AnySpec", bound=Spec)


def locate(name: Path) -> Path:
    """A file, or else one of the shipped specs: demo, demo.yaml and search_spaces/demo.yaml all name the same."""
    if name.is_file():
        return name.resolve()
    files = importlib.resources.files("search_spaces").iterdir()
    shipped = {Path(file.name).stem: Path(str(file)) for file in files if file.name.endswith(".yaml")}
    if name.stem in shipped and name.parent in (Path(), Path("search_spaces")):
        return shipped[name.stem]
    raise UserError(f"there is no file {name}, nor a shipped spec of that name. {suggest(name.stem, sorted(shipped))}")


def read_spec(schema: type[AnySpec], source: Path | Settings, changes: Settings) -> tuple[AnySpec, AnySpec | None]:
    """The spec as written, and as it stands without a GPU if it has such a part."""
    name, written = (source, read_mapping(source)) if isinstance(source, Path) else (DICT_NAME, source)
    with in_context(name):
        check_spec_keys(written)
        spec = parse_as(schema, written)
        fallback = None
        if spec.without_gpu is not None:
            with in_context("without_gpu"):
                fallback = _changed(_changed(spec, {"resources": {"gpus": 0}}), spec.without_gpu)
        return _changed(spec, changes), fallback and _changed(fallback, changes)


def _changed(spec: AnySpec, parts: Settings) -> AnySpec:
    """A part that is a mapping replaces only the keys that it names."""
    content = spec.model_dump(exclude_unset=True)
    for part, value in parts.items():
        if part == "base" and isinstance(value, dict):
            value = {**flatten(spec.base), **flatten(value)}
        elif part in ("space", "grid") and isinstance(value, dict):
            value = dict([*by_setting(content.get(part) or {}), *by_setting(value)])
        elif isinstance(value, dict) and isinstance(content.get(part), dict):
            value = {**content[part], **value}
        content[part] = value
    return parse_as(type(spec), content)
