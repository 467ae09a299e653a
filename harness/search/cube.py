"""A search space as a unit cube, with one axis for each setting. NaN marks a setting that a point does not have."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dsrlm.config.settings import Settings
from harness.spec.space import Dimension, Space

FAR_OUTSIDE = 1.0  # in widths of the range; a value beyond that counts as lying there
TINY = 1e-300  # a trial of an earlier space may have 0 where the range is now a log one
LEAST_ORDERED_CHOICES = 4  # fewer numbers are often modes, as a toggle period's 0, 1 and 10 are


class RangeAxis:
    width = 1

    def __init__(self, dimension: Dimension) -> None:
        self.dimension = dimension
        self.step = dimension.step or int(dimension.integer)
        # Half a step beyond each end gives the ends as much room as the values between them.
        self.start = self._scaled(dimension.low - self.step / 2)
        self.length = self._scaled(dimension.high + self.step / 2) - self.start

    def position(self, value: Any) -> float:
        if not isinstance(value, int | float):
            return math.nan
        return min(max(float(self._scaled(value) - self.start) / self.length, -FAR_OUTSIDE), 1 + FAR_OUTSIDE)

    def value(self, position: float) -> Any:
        value = float(self._values(np.array(position)))
        return self.dimension.nearest(round(value) if self.dimension.integer else value)

    def snapped(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray((self._scaled(self._values(positions)) - self.start) / self.length)

    def features(self, positions: np.ndarray) -> np.ndarray:
        return _centred(positions)

    def _scaled(self, values: Any) -> Any:
        return np.log(values + TINY) if self.dimension.log else values

    def _values(self, positions: np.ndarray) -> np.ndarray:
        low, high = self.dimension.low, self.dimension.high
        values = self.start + positions * self.length
        if self.dimension.log:
            values = np.exp(values)
        if self.step:
            values = low + np.round((values - low) / self.step) * self.step
        # The ends exactly, which a logarithm and its inverse would miss.
        return np.where(positions <= 0, low, np.where(positions >= 1, high, np.clip(values, low, high)))


class ChoiceAxis:
    """Each choice has an equal stretch. Only a long list of numbers has an order that the model may rely on."""

    def __init__(self, dimension: Dimension) -> None:
        numbers = all(type(choice) in (int, float) for choice in dimension.choices)
        self.ordered = numbers and len(dimension.choices) >= LEAST_ORDERED_CHOICES
        self.choices = sorted(dimension.choices) if self.ordered else list(dimension.choices)
        self.middles = (np.arange(len(self.choices)) + 0.5) / len(self.choices)
        self.width = 1 if self.ordered else len(self.choices)

    def position(self, value: Any) -> float:
        if self.ordered and isinstance(value, int | float):
            return float(np.interp(value, self.choices, self.middles))
        return float(self.middles[self.choices.index(value)]) if value in self.choices else math.nan

    def value(self, position: float) -> Any:
        return self.choices[self._indices(np.array(position))]

    def snapped(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray(self.middles[self._indices(positions)])

    def features(self, positions: np.ndarray) -> np.ndarray:
        if self.ordered:
            return _centred(positions)
        # So that any two choices lie as far apart as the ends of a range.
        return np.asarray((positions[:, None] == self.middles) / math.sqrt(2))

    def _indices(self, positions: np.ndarray) -> Any:
        return np.clip(positions * len(self.choices), 0, len(self.choices) - 1).astype(int)


class Cube:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.axes = {key: ChoiceAxis(one) if one.choices else RangeAxis(one) for key, one in space.items()}
        # For each column of `features`, the number of its setting.
        self.owners = np.repeat(np.arange(len(space)), [axis.width for axis in self.axes.values()])

    def positions(self, points: Sequence[Settings]) -> np.ndarray:
        """[point, setting]. A point outside the space lies outside the cube, or at no choice."""
        rows = [
            [axis.position(point[key]) if key in point else math.nan for key, axis in self.axes.items()]
            for point in points
        ]
        return np.array(rows).reshape(len(points), len(self.axes))

    def point(self, position: np.ndarray) -> Settings:
        places = zip(self.axes.items(), position, strict=True)
        return {key: axis.value(place) for (key, axis), place in places if not math.isnan(place)}

    def snapped(self, positions: np.ndarray) -> np.ndarray:
        """The nearest that are in the space, without the settings whose condition does not hold."""
        columns: dict[str, np.ndarray] = {}
        for (key, axis), column in zip(self.axes.items(), positions.T, strict=True):
            columns[key] = axis.snapped(column)
            for other, values in self.space[key].when:
                holds = np.isin(columns[other], [self.axes[other].position(value) for value in values])
                columns[key] = np.where(holds, columns[key], np.nan)
        return np.column_stack(list(columns.values()))

    def gaps(self, positions: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[point, other]: the root mean square of their distances along the settings that the other has."""
        named = ~np.isnan(others)
        squares = (self.features(positions)[:, None] - self.features(others)) ** 2
        return np.asarray(np.sqrt((squares * named[:, self.owners]).sum(2) / named.sum(1).clip(min=1)))

    def features(self, positions: np.ndarray) -> np.ndarray:
        """[point, feature], near 0 in the middle of the space."""
        return np.hstack([axis.features(column) for axis, column in zip(self.axes.values(), positions.T, strict=True)])


def _centred(positions: np.ndarray) -> np.ndarray:
    """As one column, in which a setting that is not there lies in the middle."""
    return np.where(np.isnan(positions), 0, positions - 0.5).reshape(-1, 1)
