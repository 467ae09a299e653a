"""Learning curves that take no training: a surrogate of LCBench, and a table of DSR-LM's own."""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from dsrlm.config.settings import Settings
from dsrlm.plugins.loading import schema_of
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import parse_yaml, read_mapping
from harness.search.cube import Cube
from harness.spec.space import Dimension, Space, parse_space

RANDOM_POINTS, TOP = 3000, 0.99
LCBENCH_TASKS = [task for task in range(1, 36) if task != 5]
LCBENCH_SCORED = [6, 12]  # the validations, from 0, by whose better one a random config counts towards the target
OWN_SPEC, OWN_CURVES = Path(__file__).with_name("curves.yaml"), Path(__file__).with_name("curves.csv")
Curves = Callable[[Sequence[Settings]], np.ndarray]  # [point, validation]


@dataclass(frozen=True)
class Problem:
    number: int
    space: Space
    curves: Curves
    scored: list[int] | slice
    # For one search, in place of `curves`, if a point's curve depends on those that it has trained before.
    new_trainer: Callable[[], Curves] | None = None

    @functools.cached_property
    def random_points(self) -> list[Settings]:
        """From the worst to the best."""
        cube, rng = Cube(self.space), np.random.default_rng(0)
        points = [cube.point(position) for position in rng.random((RANDOM_POINTS, len(self.space)))]
        return [points[place] for place in np.argsort(self._scores(points), kind="stable")]

    @functools.cached_property
    def target(self) -> float:
        return float(np.quantile(self._scores(self.random_points), TOP))

    def _scores(self, points: Sequence[Settings]) -> np.ndarray:
        return np.asarray(self.curves(points)[:, self.scored].max(1))


def task_numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def lcbench(folder: Path, tasks: Sequence[int] | None) -> list[Problem]:
    """By default the checking tasks, on which nothing was designed."""
    module = _import(folder / "lcbench.py")
    if unknown := set(tasks or ()) - set(LCBENCH_TASKS):
        raise UserError(f"--tasks: there is no task {min(unknown)}. They are 1 to 35, without 5.")
    space = {
        name: Dimension(low=low, high=high, log=log, integer=integer)
        for name, (low, high, log, integer) in module.SPACE.items()
    }
    tasks = tasks or [task for task in LCBENCH_TASKS if task not in module.TUNING_TASKS]
    return [Problem(task, space, functools.partial(module.curves, task), LCBENCH_SCORED) for task in tasks]


def own_curves(repeats: bool) -> Problem:
    """A point gets the curve of the nearest config that was trained with the same choices.

    Without `repeats` it is the nearest that the search has not had, as a real training never repeats another's luck.
    """
    space = parse_space(read_mapping(OWN_SPEC)["space"], OWN_SPEC.parent, schema_of())
    table, cube = pandas.read_csv(OWN_CURVES, dtype=dict.fromkeys(space, str)), Cube(space)
    points = [{key: parse_yaml(row[key], OWN_CURVES.name) for key in space} for _, row in table.iterrows()]
    # A choice counts for more than all the ranges together.
    weights = np.array([100 * len(space) if dimension.choices else 1 for dimension in space.values()])
    trained, scores = cube.positions(points), table.drop(columns=list(space)).to_numpy()

    def distances(asked: Sequence[Settings]) -> np.ndarray:
        return np.asarray((cube.positions(asked)[:, None] - trained) ** 2 @ weights)

    def new_trainer() -> Curves:
        uses = np.zeros(len(trained))

        def train(asked: Sequence[Settings]) -> np.ndarray:
            [row] = (distances(asked) + uses * weights.sum()).argmin(1)
            uses[row] += 1
            return np.asarray(scores[[row]])

        return train

    def nearest(asked: Sequence[Settings]) -> np.ndarray:
        return np.asarray(scores[distances(asked).argmin(1)])

    return Problem(0, space, nearest, slice(None), None if repeats else new_trainer)


def _import(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if not (path.is_file() and spec and spec.loader):
        raise UserError(f"there is no {path}. Name the folder with it and its lcbench.onnx, or own.")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
