"""Accuracy against one setting of a grid, with a line for each value of the others."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dsrlm.config.settings import Settings
from harness.analysis.findings import Findings
from harness.reporting.drawing import PALETTE, new_axes, shortened
from harness.spec.grid import Grid, combinations, written

MOST_LINES = 10
MOST_TICKS = 12


def curve_figures(findings: Findings) -> dict[str, Figure]:
    """One for each numeric setting. A grid without any gets one for its first."""
    grid = {key: values for key, values in findings.study.design.grid.items() if len(values) > 1}
    numeric = [key for key, values in grid.items() if sum(map(_is_number, values)) > 1]
    return {f"curve_{key.replace('.', '_')}": _curves(findings, grid, key) for key in numeric or list(grid)[:1]}


def _curves(findings: Findings, grid: Grid, key: str) -> Figure:
    design = findings.study.design
    figure, axes = new_axes(key, "test accuracy, %")
    values = sorted(filter(_is_number, grid[key])) + [value for value in grid[key] if not _is_number(value)]
    xs = _place(axes, values)
    lines, left_out = _lines({other: own for other, own in grid.items() if other != key})
    colours = PALETTE if len(lines) <= 5 else matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(lines)))
    numbers = sum(map(_is_number, values))  # which come first. Nothing lies between the other values
    shade = min(0.15, 0.6 / len(lines))
    for line, colour in zip(lines, colours, strict=False):
        accuracies = [findings.accuracy_at(line | {key: value}) for value in values]
        mean, low, high = np.array([one[:3] if one else [None] * 3 for one in accuracies], dtype=float).T * 100
        axes.plot(xs, mean, "o", color=colour, markersize=4, label=f" {shortened(design.label(line))}")
        axes.plot(xs[:numbers], mean[:numbers], color=colour)
        axes.fill_between(xs[:numbers], low[:numbers], high[:numbers], color=colour, alpha=shade, linewidth=0)
        axes.vlines(xs[numbers:], low[numbers:], high[numbers:], color=colour, alpha=0.5)
    if len(lines) > 1:
        figure.legend(loc="outside right upper")
    axes.set_title(left_out, fontsize=9, loc="left")
    return figure


def _lines(others: Grid) -> tuple[list[Settings], str]:
    """The other settings' values on each line, and what too many lines leave out."""
    drawn = dict(others)
    while len(drawn) > 1 and math.prod(map(len, drawn.values())) > MOST_LINES:
        drawn.popitem()
    notes = [f"{len(others) - len(drawn)} more of the grid's settings as in the base"] if drawn != others else []
    drawn = {key: tuple(sorted(values)) if all(map(_is_number, values)) else values for key, values in drawn.items()}
    lines = list(combinations(drawn))
    if len(lines) > MOST_LINES:
        notes.append(f"{MOST_LINES} of {len(lines)} lines")
        lines = [lines[place] for place in np.linspace(0, len(lines) - 1, MOST_LINES).round().astype(int)]
    return lines, "; ".join(notes)


def _place(axes: Axes, values: Sequence[Any]) -> list[float]:
    """Sets the x axis up, and gives each value's place on it."""
    xs: list[float] = list(range(len(values)))
    if all(map(_is_number, values)):
        positive = [value for value in values if value > 0]
        xs = list(values)
        if len(positive) > 2 and values[0] >= 0 and positive[-1] >= 20 * positive[0] and not _is_even(values):
            axes.set_xscale("symlog", linthresh=positive[0], linscale=0.5)  # a log scale with room for 0
            axes.minorticks_off()
    places = axes.xaxis.get_transform().transform(np.array(xs))
    ticks = [0]
    for tick, place in enumerate(places):
        if place - places[ticks[-1]] >= np.ptp(places) / MOST_TICKS:
            ticks.append(tick)
    labels = [f"{value:g}" if _is_number(value) else shortened(written(value, values), 24) for value in values]
    axes.set_xticks([xs[tick] for tick in ticks], [labels[tick] for tick in ticks])
    return xs


def _is_even(values: Sequence[float]) -> bool:
    return bool(np.diff(values).max() < 2 * np.diff(values).min())


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
