"""An ablation's grid, in which every combination of some settings' values is an arm."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dsrlm.config.schema import Schema
from dsrlm.config.settings import Settings
from dsrlm.utils.errors import UserError, in_context
from harness.spec.space import FIXED_KEYS, SEED, by_setting, value_of

MAX_COMBINATIONS = 512
Grid = dict[str, tuple[Any, ...]]  # each setting's values; the first is the base's


@dataclass(frozen=True)
class Design:
    """What an ablation tests, beside each arm against the base."""

    grid: Grid = field(default_factory=dict)
    cells: tuple[str, ...] = ()  # the arm of each of `combinations`. Those that come to one config share theirs
    contrasts: tuple[tuple[str, str], ...] = ()

    def arm_at(self, point: Settings) -> str:
        """The settings that `point` leaves out are as in the base."""
        place = 0
        for key, values in self.grid.items():
            place = place * len(values) + values.index(point.get(key, values[0]))
        return self.cells[place]

    def is_named_by(self, arm: str, own: Settings) -> bool:
        """Whether the arm is only the grid's, so that its name says all that differs in it."""
        return arm in self.cells and own.keys() <= self.grid.keys() and arm == self.label(own)

    def label(self, point: Settings) -> str:
        return ", ".join(f"{key}={written(value, self.grid[key])}" for key, value in point.items())


def parse_grid(tree: dict[str, Any], folder: Path, schema: Schema) -> Grid:
    if not tree:
        raise UserError("grid is empty. Name at least one setting, as in loss.anchor: [1, 0].")
    grid: Grid = {}
    for key, values in by_setting(tree):
        with in_context(f"grid: {key}"):
            schema.check_key(key)
            if key in grid:
                raise UserError("it stands twice. Remove one.")
            if key in (SEED, *FIXED_KEYS):
                raise UserError(f"it is the same for all arms. Set {'seeds' if key == SEED else 'it under base'}.")
            if not isinstance(values, list) or not values:
                raise UserError("expected a list of values, the base's first. A range belongs under space.")
            if math.prod(map(len, (values, *grid.values()))) > MAX_COMBINATIONS:
                raise UserError(f"with it the grid has over {MAX_COMBINATIONS} combinations. Split it, or use a sweep.")
            grid[key] = tuple(value_of(key, value, folder, schema) for value in values)
            if len(set(grid[key])) < len(values):
                raise UserError("a value stands twice. Remove one.")
    return grid


def combinations(grid: Grid) -> Iterator[Settings]:
    """The base's comes first."""
    for values in itertools.product(*grid.values()):
        yield dict(zip(grid, values, strict=True))


def changes(grid: Grid, point: Settings) -> Settings:
    """How a combination differs from the base's."""
    return {key: value for key, value in point.items() if value != grid[key][0]}


def written(value: Any, among: Sequence[Any] = ()) -> str:
    """As in YAML. A file goes by its name if that tells it from the others, which survives a move."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if not isinstance(value, str):
        return repr(value).removesuffix(".0")
    names = [Path(other).name for other in among if isinstance(other, str)]
    return Path(value).name if Path(value).is_absolute() and names.count(Path(value).name) <= 1 else value
