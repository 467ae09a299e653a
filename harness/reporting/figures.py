"""The report's figures, a function for each. To add one, name it in `all_figures` and in report.html.jinja.

Optuna's own plots are for `Study.optuna`. Its history and slices leave pruned trials out, its intermediate values do
not tell them from the rest, and all go through pyplot, whose backend is the caller's to choose.
"""

import io
import itertools
import math
import warnings
from collections import Counter
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from harness.analysis.comparisons import Verdict
from harness.analysis.curves import Curve
from harness.analysis.findings import Findings
from harness.analysis.statistics import Estimate
from harness.record.types import Job
from harness.spec.space import Space, covering

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8A8A8A"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6B4C9A", "#8C564B")
STATE_COLOURS = {"complete": BLUE, "pruned": "#B5B5B5", "running": "#009E73"}
VERDICT_COLOURS: dict[Verdict | None, str] = {Verdict.BETTER: BLUE, Verdict.WORSE: ORANGE}
LONGEST_LABEL = 60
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


def all_figures(findings: Findings) -> dict[str, dict[str, bytes] | None]:
    """Each one's files in report/, by name and suffix. None where the study has nothing to draw."""
    space, trials = findings.space, findings.trials
    scored = any(job.score is not None for job in trials)
    arms = [(curve.name, difference, verdict) for curve, difference, verdict in findings.comparisons if difference]
    terms = findings.effects.terms if findings.effects else []
    effects = [(effect.term, effect.difference or effect.note, effect.verdict) for effect in terms]
    estimated = [(*term, None) for term in findings.estimates.terms] if findings.estimates else []
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {
            "accuracy": accuracy_by_k(findings) if findings.ours else None,
            "confusion": confusion(findings.ours[0]) if findings.ours else None,
            "forest": forest(arms, "difference from the base, points of accuracy") if arms else None,
            "effects": forest(effects, "difference from the winner, points") if effects else None,
            "progress": progress(trials) if scored else None,
            "learning_curves": learning_curves(trials, findings.featured) if scored else None,
            "importance": forest(estimated, "estimated difference from the winner, points") if estimated else None,
            "slices": slices(covering(space, [job.params for job in trials]), trials) if scored else None,
        }
        return {
            name: {form: _render(figure, form) for form in ("svg", "pdf")} if figure else None
            for name, figure in figures.items()
        }


def _render(figure: Figure, form: str) -> bytes:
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


def accuracy_by_k(findings: Findings) -> Figure:
    figure, axes = _axes("chain length k", "test accuracy, %", 4.4)
    ours, published = findings.ours, [curve for curve in findings.published if curve.per_k]
    # Each curve with its marker and line, as matplotlib abbreviates them, and its colour.
    our_looks = itertools.cycle(itertools.product(("o-", "s-", "D-"), PALETTE))
    drawn = [
        *zip(ours, our_looks, strict=False),
        *zip(published, [("^--", "black"), ("v--", GREY)], strict=False),
        *zip(findings.references, [("x:", GREY), ("+:", GREY)], strict=False),
    ]
    for place, (curve, (look, colour)) in enumerate(drawn):
        ks = list(curve.per_k)
        mean, low, high = np.array([estimate[:3] for estimate in curve.per_k.values()], dtype=float).T * 100
        width, layer = (2.4, 4) if place == 0 else (1.3, 3)
        axes.plot(ks, mean, look, color=colour, markersize=4, linewidth=width, zorder=layer, label=f" {curve.name}")
        if place == 0 or len(ours) <= 3:  # more bands than that hide one another
            axes.fill_between(ks, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set_ylim(0, 102)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper")
    return figure


def forest(paired: Sequence[tuple[str, Estimate | str, Verdict | None]], x_label: str) -> Figure:
    """Each row is a name, its difference or else why it has none, and its verdict."""
    figure, axes = _axes(x_label, "", 1.1 + 0.3 * len(paired))
    for row, (_, difference, verdict) in enumerate(paired):
        if isinstance(difference, str):
            reason = difference.partition(":")[0]
            axes.text(0.02, row, reason, transform=axes.get_yaxis_transform(), va="center", backgroundcolor="white")
            continue
        mean, low, high, _ = difference
        colour = VERDICT_COLOURS.get(verdict, GREY)
        if low is not None and high is not None:
            axes.hlines(row, 100 * low, 100 * high, color=colour, linewidth=2)
        axes.plot(100 * mean, row, "o", color=colour)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(paired)), [_shortened(name) for name, _, _ in paired])
    axes.set_ylim(len(paired) - 0.5, -0.5)
    return figure


def _shortened(name: str) -> str:
    """A longer one would leave the plot no room."""
    half = LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[:half]}…{name[-half:]}"


def progress(trials: Sequence[Job]) -> Figure:
    figure, axes = _axes("CPU minutes of this trial and those begun before it", "validation accuracy, %", 3.4)
    ordered = [job for job in trials if job.reports]
    spent = np.cumsum([job.reports[-1].cpu_seconds / 60 for job in ordered])
    scores = np.array([job.score for job in ordered], dtype=float) * 100
    states = np.array([job.state for job in ordered])
    for state, colour in STATE_COLOURS.items():
        if state in states:
            axes.plot(spent[states == state], scores[states == state], "o", color=colour, markersize=4, label=state)
    best_so_far = np.fmax.accumulate(np.where(states == "complete", scores, np.nan))
    axes.step(spent, best_so_far, where="post", color=ORANGE, label="best so far")
    axes.set_xlim(left=0)
    figure.legend(loc="outside right upper")
    return figure


def learning_curves(trials: Sequence[Job], best: Job | None) -> Figure:
    figure, axes = _axes("training step", "validation accuracy, %", 3.4)
    groups = [(state, colour, [job for job in trials if job.state == state]) for state, colour in STATE_COLOURS.items()]
    for name, colour, jobs in (*groups, ("best", ORANGE, [best] if best else [])):
        if curves := [[(report.step, 100 * report.score) for report in job.reports] for job in jobs if job.reports]:
            axes.add_collection(LineCollection(curves, colors=colour, linewidths=2 if name == "best" else 0.9))
            steps, scores = np.array([curve[-1] for curve in curves]).T
            axes.plot(steps, scores, "x" if name == "pruned" else "o", color=colour, markersize=5, label=name)
    axes.set_xlim(left=0)
    figure.legend(loc="outside right upper")
    return figure


def slices(space: Space, trials: Sequence[Job]) -> Figure:
    scored = [job for job in trials if job.state in STATE_COLOURS and job.score is not None]
    panels = {key: [(job.params[key], job) for job in scored if key in job.params] for key in space}
    if {"loss.w1", "loss.w2"} & set(space):  # Adam ignores a common scale, so mostly their ratio matters
        weights = ((job.settings.get("loss.w1"), job.settings.get("loss.w2"), job) for job in scored)
        if ratios := [(w2 / w1, job) for w1, w2, job in weights if w1 and w2]:
            panels["loss.w2 / loss.w1"] = ratios
    columns = min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(8.5, 2.3 * rows))
    for place, (key, points) in enumerate(panels.items()):
        y_label = "validation, %" if place % columns == 0 else ""
        axes = figure.add_subplot(rows, columns, place + 1, xlabel=key, ylabel=y_label)
        choices = list(space[key].choices) if key in space else []
        xs = [choices.index(value) if choices else value for value, _ in points]
        scores = [100 * (job.score or 0) for _, job in points]
        axes.scatter(xs, scores, s=14, c=[STATE_COLOURS[job.state] for _, job in points])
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
    counts = Counter(pair for seed in curve.seeds.values() for pair in zip(seed.labels, seed.answers, strict=True))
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
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, table[row, column], ha="center", va="center", fontsize=8, color=colour)
    return figure
