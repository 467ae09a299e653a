"""A search space: for each setting, a list of choices or a range."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from dsrlm.config.schema import Schema
from dsrlm.config.sections import Config, Section
from dsrlm.config.settings import PLUGINS, Settings, anchor_paths, flatten
from dsrlm.utils.errors import UserError, in_context, parse_as
from harness.spec.habits import check_dimension

SEED, SEEDS = "train.seed", 2**32
MAX_CHECKED_CORNERS = 256
MAX_LISTED_POINTS = 20_000
FIXED_KEYS = (PLUGINS, "data.task", "train.device", "train.threads")  # the same in all of a study's trainings


class Written(Section):
    choices: list[Any] | None = None
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    step: int | float | None = None
    when: dict[str, Any] = {}


@dataclass(frozen=True)
class Dimension:
    choices: tuple[Any, ...] = ()
    low: int | float = 0  # so that a stored one keeps its type
    high: int | float = 0
    log: bool = False
    integer: bool = False
    when: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    step: int | float | None = None

    def applies(self, point: Settings) -> bool:
        return all(key in point and point[key] in values for key, values in self.when)

    def contains(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        within = isinstance(value, int | float) and self.low <= value <= self.high
        return within and (not self.step or math.isclose(value, self.nearest(value), abs_tol=self.step * 1e-9))

    def nearest(self, value: float) -> float:
        """On the grid of steps. In decimals, so that three steps of 0.1 are 0.3."""
        if not self.step:
            return value
        exact = Decimal(str(self.low)) + round((value - self.low) / self.step) * Decimal(str(self.step))
        return int(exact) if self.integer else float(exact)

    def covering(self, values: Sequence[Any]) -> "Dimension":
        if not (outside := list(dict.fromkeys(value for value in values if not self.contains(value)))):
            return self
        if self.choices:
            return replace(self, choices=(*self.choices, *outside))
        low, high = min(self.low, *outside), max(self.high, *outside)
        return replace(self, low=low, high=high, log=self.log and low > 0, step=None)

    @property
    def corners(self) -> Sequence[Any]:
        return self.choices or (self.low, self.high)

    @property
    def values(self) -> Sequence[Any] | None:
        """All of them, unless the range is continuous or has too many steps to list."""
        if self.integer:
            return range(int(self.low), int(self.high) + 1, int(self.step or 1))
        if self.step and (steps := round((self.high - self.low) / self.step)) < MAX_LISTED_POINTS:
            return [self.nearest(self.low + number * self.step) for number in range(steps + 1)]
        return self.choices or None

    def __str__(self) -> str:
        parts = [str(list(self.choices)) if self.choices else f"{self.low} to {self.high}"]
        if self.log:
            parts.append("log")
        if self.step:
            parts.append(f"in steps of {self.step}")
        return ", ".join(parts + [f"when {key} in {list(allowed)}" for key, allowed in self.when])


Space = dict[str, Dimension]  # a condition's key comes before those that depend on it


def parse_space(written: dict[str, Any], folder: Path, schema: Schema) -> Space:
    if not written:
        raise UserError("space is empty. Name at least one setting, as in loss.w2: [0.01, 0.1].")
    space = {}
    for key, description in by_setting(written):
        with in_context(f"space: {key}"):
            if key in space:
                raise UserError("it stands twice. Remove one.")
            space[key] = _dimension(key, description, folder, schema)
    for key, dimension in space.items():
        for other, values in dimension.when:
            choices = space[other].choices if other in space and not space[other].when else ()
            if not values or not all(value in choices for value in values):
                raise UserError(
                    f"space: {key}: when must name an unconditional key of the space, and some of its choices"
                )
    return dict(sorted(space.items(), key=lambda item: bool(item[1].when)))


def by_setting(written: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A space may be nested by section, as a base may."""
    for key, description in written.items():
        if isinstance(description, dict) and description and key in Config.model_fields:
            check_dimension(key, {name: value for name, value in description.items() if name == "parameters"})
            yield from ((f"{key}.{name}", inner) for name, inner in description.items())
        else:
            yield key, description


def value_of(key: str, value: Any, folder: Path, schema: Schema) -> Any:
    return schema.check_value(key, anchor_paths({key: value}, folder)[key])


def _dimension(key: str, description: Any, folder: Path, schema: Schema) -> Dimension:
    schema.check_key(key)
    if key in FIXED_KEYS:
        raise UserError("cannot be searched. Set it under base, or through resources.")
    check_dimension(key, description)
    if not isinstance(description, list | dict):
        raise UserError("expected a list of choices, or {low: ..., high: ...}. A fixed value belongs under base.")
    written = parse_as(Written, {"choices": description} if isinstance(description, list) else description)
    when = tuple((other, tuple(v) if isinstance(v, list) else (v,)) for other, v in flatten(written.when).items())
    if written.choices is not None:
        choices = [value_of(key, value, folder, schema) for value in written.choices]
        if not choices or len(set(choices)) < len(choices) or written.model_fields_set - {"choices", "when"}:
            raise UserError("choices must be one or more different values, with no low, high, log or step beside them")
        return Dimension(choices=tuple(choices), when=when)
    if written.low is None or written.high is None or written.low >= written.high:
        raise UserError("a range needs low and high, with low below high")
    if written.log and written.low <= 0:
        raise UserError("a log range needs low above 0")
    low, high = schema.check_value(key, written.low), schema.check_value(key, written.high)
    dimension = Dimension(low=low, high=high, log=written.log, integer=isinstance(low, int), when=when)
    return dimension if written.step is None else _with_step(dimension, written.step)


def _with_step(dimension: Dimension, step: float) -> Dimension:
    if dimension.log:
        raise UserError("a log range takes no step. List the values instead, as in [1e-5, 1e-4, 1e-3].")
    if not 0 < step <= (dimension.high - dimension.low) * (1 + 1e-9) or (dimension.integer and step != int(step)):
        number = "whole number" if dimension.integer else "number"
        raise UserError(f"step must be a {number} above 0, and at most high minus low")
    stepped = replace(dimension, step=int(step) if dimension.integer else step)
    if stepped.contains(stepped.high):
        return stepped
    return replace(stepped, high=stepped.nearest(stepped.high - (stepped.high - stepped.low) % step))


def check_start(space: Space, point: Settings, schema: Schema) -> Settings:
    for key, value in point.items():
        if key not in space:
            raise UserError(f"start_from: {key} is not in the space. Use one of: {', '.join(space)}.")
        if not space[key].contains(schema.check_value(key, value)):
            raise UserError(f"start_from: {key} is {value!r}, outside its space ({space[key]})")
        if not space[key].applies(point):
            raise UserError(f"start_from: {key} is searched only under a condition ({space[key]}). State that too.")
    return {key: space[key].nearest(schema.check_value(key, value)) for key, value in point.items()}


def holds(space: Space, point: Settings) -> bool:
    """Whether a search of this space could have drawn the point."""
    return all(
        key in point and dimension.contains(point[key]) for key, dimension in space.items() if dimension.applies(point)
    )


def brought_inside(space: Space, point: Settings) -> Settings:
    """With each number moved to the nearest in its range, and without what the space cannot have."""
    inside: Settings = {}
    for key, dimension in space.items():
        value = point.get(key)
        if not dimension.choices and isinstance(value, int | float):
            value = dimension.nearest(min(max(value, dimension.low), dimension.high))
        if key in point and dimension.applies(inside) and dimension.contains(value):
            inside[key] = value
    return inside


def covering(space: Space, points: Sequence[Settings]) -> Space:
    """The space, widened until it contains the points' values."""
    return {key: one.covering([point[key] for point in points if key in point]) for key, one in space.items()}


def corners(space: Space) -> list[Settings]:
    """Points to validate before any trial: every choice and bound, in all combinations or in many."""
    options = [dimension.corners for dimension in space.values()]
    if math.prod(map(len, options)) <= MAX_CHECKED_CORNERS:
        return list(_points(space, itertools.product(*options)))
    rng = random.Random(0)
    columns = [
        list(itertools.islice(itertools.cycle(values), max(MAX_CHECKED_CORNERS, *map(len, options))))
        for values in options
    ]
    return list(_points(space, zip(*(rng.sample(column, len(column)) for column in columns), strict=True)))


def all_points(space: Space) -> list[Settings] | None:
    """Every point of a small discrete space."""
    options = [dimension.values or () for dimension in space.values()]
    if not 0 < math.prod(map(len, options)) <= MAX_LISTED_POINTS:
        return None
    return list(_points(space, itertools.product(*options)))


def _points(space: Space, rows: Iterator[tuple[Any, ...]]) -> Iterator[Settings]:
    for row in rows:
        point = dict(zip(space, row, strict=True))
        yield {key: value for key, value in point.items() if space[key].applies(point)}
