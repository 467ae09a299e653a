"""The report's figures, drawn with matplotlib."""

import io
import itertools
import math
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager

import matplotlib
import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from harness.analysis.findings import Comparison, Curve
from harness.analysis.statistics import LEVEL
from harness.record.types import Job
from harness.search.sampler import as_study
from harness.spec.space import Space

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8A8A8A"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6B4C9A", "#8C564B")
STATE_COLOURS = {"complete": BLUE, "pruned": "#B5B5B5", "running": "#009E73"}
LEAST_TRIALS_FOR_IMPORTANCE = 6
STYLE = {
    "text.parse_math": False,  # an arm's name may hold a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "dsrlm",
    "pdf.fonttype": 42,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(STYLE)  # type: ignore[arg-type]


def render(figure: Figure, form: str) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a browser draws the SVG's text with its own fonts
        figure.savefig(file, format=form, metadata={"Date" if form == "svg" else "CreationDate": None})
    return file.getvalue()


def _axes(x_label: str, y_label: str, height: float = 4.0) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8.5, height))
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.2)
    return figure, axes


def accuracy_by_k(ours: Sequence[Curve], others: Sequence[Curve]) -> Figure:
    figure, axes = _axes("chain length k", "test accuracy, %", 4.4)
    published = [curve for curve in others if curve.kind == "published" and curve.per_k]
    references = [curve for curve in others if curve.kind == "reference"]
    colours = zip(itertools.cycle(PALETTE), itertools.cycle([marker for marker in "osD" for _ in PALETTE]))
    looks = [*((c, colour, "-", marker) for c, (colour, marker) in zip(ours, colours, strict=False))]
    looks += [(c, colour, "--", marker) for c, colour, marker in zip(published, ("black", GREY), "^v", strict=False)]
    looks += [(c, GREY, ":", marker) for c, marker in zip(references, "x+", strict=False)]
    lines = []
    for place, (curve, colour, dashes, marker) in enumerate(looks):
        ks, values = list(curve.per_k), np.array([e[:3] for e in curve.per_k.values()], dtype=float) * 100
        width = 2.4 if place == 0 else 1.3
        lines += axes.plot(
            ks,
            values[:, 0],
            color=colour,
            linestyle=dashes,
            marker=marker,
            markersize=4,
            linewidth=width,
            zorder=3 + (place == 0),
        )
        if place == 0 or len(ours) <= 3:  # more bands than that hide one another
            axes.fill_between(ks, values[:, 1], values[:, 2], color=colour, alpha=0.15, linewidth=0)
    axes.set_ylim(0, 102)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(lines, [f" {look[0].name}" for look in looks], loc="outside right upper")
    return figure


def forest(comparisons: Sequence[Comparison]) -> Figure:
    paired = [(c.curve.name, c.difference) for c in comparisons if c.difference]
    figure, axes = _axes("difference from the base, points of accuracy", "", 1.1 + 0.3 * len(paired))
    for row, (_, (mean, low, high, p_value)) in enumerate(paired):
        colour = GREY if p_value is None or p_value >= LEVEL else BLUE if mean > 0 else ORANGE
        if low is not None and high is not None:
            axes.hlines(row, 100 * low, 100 * high, color=colour, linewidth=2)
        axes.plot(100 * mean, row, "o", color=colour)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(paired)), [name for name, _ in paired])
    axes.set_ylim(len(paired) - 0.5, -0.5)
    return figure


def progress(trials: Sequence[Job]) -> Figure:
    figure, axes = _axes("CPU minutes spent by all trials", "validation accuracy, %", 3.4)
    ordered = sorted((job for job in trials if job.reports), key=lambda job: job.reports[-1].cpu_seconds + job.started)
    spent = np.cumsum([job.reports[-1].cpu_seconds / 60 for job in ordered])
    scores = np.array([job.score for job in ordered], dtype=float) * 100
    states = np.array([job.state for job in ordered])
    for state, colour in STATE_COLOURS.items():
        if state in states:
            axes.plot(spent[states == state], scores[states == state], "o", color=colour, markersize=4, label=state)
    axes.step(
        spent,
        np.fmax.accumulate(np.where(states == "complete", scores, np.nan)),
        where="post",
        color=ORANGE,
        label="best so far",
    )
    axes.set_xlim(left=0)
    figure.legend(loc="outside right upper")
    return figure


def learning_curves(trials: Sequence[Job], best: Job | None) -> Figure:
    figure, axes = _axes("training step", "validation accuracy, %", 3.4)
    groups = [(state, colour, [job for job in trials if job.state == state]) for state, colour in STATE_COLOURS.items()]
    for name, colour, jobs in (*groups, ("best", ORANGE, [best] if best else [])):
        if curves := [[(report.step, 100 * report.score) for report in job.reports] for job in jobs if job.reports]:
            axes.add_collection(LineCollection(curves, colors=colour, linewidths=2 if name == "best" else 0.9))
            axes.plot(
                *np.array([curve[-1] for curve in curves]).T,
                "x" if name == "pruned" else "o",
                color=colour,
                markersize=5,
                label=name,
            )
    axes.set_xlim(left=0)
    figure.legend(loc="outside right upper")
    return figure


def importance(space: Space, trials: Sequence[Job]) -> Figure | None:
    """Optuna's PED-ANOVA, over the settings that every trial has."""
    scored = [job for job in trials if job.state in ("complete", "pruned") and job.reports]
    keys = [
        key
        for key in space
        if all(key in job.params for job in scored) and len({job.params[key] for job in scored}) > 1
    ]
    if len(scored) < LEAST_TRIALS_FOR_IMPORTANCE or len(keys) < 2 or len({job.score for job in scored}) < 2:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=max(0.1, 3 / len(scored)))
        shares = optuna.importance.get_param_importances(as_study(space, scored), evaluator=evaluator, params=keys)
    figure, axes = _axes("share of importance", "", 1.0 + 0.3 * len(shares))
    axes.barh(list(shares)[::-1], list(shares.values())[::-1], color=BLUE)
    return figure


def slices(space: Space, trials: Sequence[Job]) -> Figure:
    scored = [job for job in trials if job.state in STATE_COLOURS and job.score is not None]
    panels = {key: [(job.params[key], job) for job in scored if key in job.params] for key in space}
    if {"loss.w1", "loss.w2"} & set(space):  # Adam ignores a common scale, so mostly their ratio matters
        weights = ((job.settings.get("loss.w1"), job.settings.get("loss.w2"), job) for job in scored)
        if ratios := [(w2 / w1, job) for w1, w2, job in weights if w1 and w2]:
            panels["loss.w2 / loss.w1"] = ratios
    columns = min(3, len(panels))
    figure = Figure(figsize=(8.5, 2.3 * math.ceil(len(panels) / columns)))
    for place, (key, points) in enumerate(panels.items()):
        axes = figure.add_subplot(
            math.ceil(len(panels) / columns),
            columns,
            place + 1,
            xlabel=key,
            ylabel="validation, %" * (place % columns == 0),
        )
        choices = list(space[key].choices) if key in space else []
        xs = [choices.index(value) if choices else value for value, _ in points]
        axes.scatter(
            xs, [100 * (job.score or 0) for _, job in points], s=14, c=[STATE_COLOURS[job.state] for _, job in points]
        )
        if choices:
            axes.set_xticks(range(len(choices)), [str(choice).rpartition("/")[2] for choice in choices])
            axes.set_xlim(-0.5, len(choices) - 0.5)
        elif xs and (key not in space or space[key].log):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(xs) < 15 * min(xs) else (1,)))
            axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


def confusion(curve: Curve) -> Figure:
    counts = Counter(
        (row[2], answer) for p in curve.seeds.values() for row, answer in zip(p.rows, p.answers, strict=True)
    )
    labels = sorted({label for label, _ in counts})
    answers = labels + sorted({answer for _, answer in counts} - set(labels))
    table = np.array([[counts[label, answer] for answer in answers] for label in labels])
    shares = table / table.sum(1, keepdims=True)
    figure = Figure(figsize=(min(8.5, 2.5 + 0.4 * len(answers)), 1.8 + 0.28 * len(labels)))
    axes = figure.add_subplot(xlabel="prediction", ylabel="label")
    axes.pcolormesh(np.arange(len(answers)), np.arange(len(labels)), shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(answers)), answers, rotation=45, ha="right")
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    for row, column in np.argwhere(table):
        axes.text(
            column,
            row,
            table[row, column],
            ha="center",
            va="center",
            fontsize=8,
            color="white" if shares[row, column] > 0.55 else "black",
        )
    return figure
