"""The points that lie one change away from a sweep's winner. They follow from its space and its values alone."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from dsrlm.config.settings import Settings
from harness.spec.grid import written
from harness.spec.space import SEED, Dimension, Space


class Variant(NamedTuple):
    term: str  # such as optim.toggle_period=10
    changes: Settings  # the changed setting, then those that it switches on
    point: Settings  # of the space


def variants(space: Space, winner: Settings) -> Iterator[Variant]:
    """Each other choice, and both ends of each range. A searched seed has none, as fresh seeds replace it."""
    for key, dimension in space.items():
        if key == SEED or key not in winner:
            continue
        for value in dimension.corners:
            if value == winner[key] or (not dimension.choices and math.isclose(value, winner[key])):
                continue
            changed = {**winner, key: value}
            point = {
                name: changed[name] if name in changed else _middle(one)
                for name, one in space.items()
                if one.applies(changed)
            }
            changes = {key: value} | {name: point[name] for name in point if name not in winner and name != SEED}
            term = " ".join(f"{name}={_written(new, space[name])}" for name, new in changes.items())
            yield Variant(term, changes, point)


def _middle(dimension: Dimension) -> Any:
    """Unlike the best value that a search has found, it stays the same when the search is extended."""
    if dimension.choices:
        return dimension.choices[(len(dimension.choices) - 1) // 2]
    low, high = dimension.low, dimension.high
    middle = dimension.nearest(math.sqrt(low * high) if dimension.log else (low + high) / 2)
    if dimension.integer:
        return round(middle)
    short = float(f"{middle:.3g}")
    return short if dimension.contains(short) else middle


def _written(value: Any, dimension: Dimension) -> str:
    """Exactly, as a term must tell two values apart."""
    return written(value, dimension.choices) if isinstance(value, str) else json.dumps(value)
