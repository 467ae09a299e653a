"""The report's figures, a function for each. To add one, name it in `all_figures` and in report.html.jinja.

Optuna's own plots are for `Study.optuna`. Its history and slices leave pruned trials out, its intermediate values do
not tell them from the rest, and all go through pyplot, whose backend is the caller's to choose.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from harness.analysis.comparisons import Comparison, Verdict
from harness.analysis.curves import Curve
from harness.analysis.findings import Findings
from harness.analysis.statistics import Estimate
from harness.record.types import Job
from harness.reporting.drawing import BLUE, GREY, ORANGE, PALETTE, STYLE, new_axes, render, shortened
from harness.reporting.grid_figures import curve_figures
from harness.spec.space import Space, covering

STATE_COLOURS = {"complete": BLUE, "pruned": "#B5B5B5", "running": "#009E73"}
VERDICT_COLOURS: dict[Verdict | None, str] = {Verdict.BETTER: BLUE, Verdict.WORSE: ORANGE}
Row = tuple[str, Estimate | str, Verdict | None]  # a name, its difference or else why it has none, and its verdict
MOST_ROWS = 40  # of a forest, which has to fit a page
MOST_NAMED, NAMED_ENDS = 16, 3  # arms in the accuracy by k. Of more, only the first, the best and the worst are named


def all_figures(findings: Findings) -> dict[str, dict[str, bytes] | None]:
    """Each one's files in report/, by name and suffix. None where the study has nothing to draw."""
    space, trials = findings.space, findings.trials
    scored = any(job.score is not None for job in trials)
    arms = _rows([one for one in findings.of_arms.values() if one.difference])
    effects, effects_label = [], "effect, points of accuracy"
    if findings.effects:
        effects, effects_label = _rows(findings.effects.terms), "difference from the winner, points"
    elif findings.ours:
        effects = _rows([one for one in findings.terms if one.term.kind != "arm" and one.difference])
    main_effects = sum(one.term.kind == "main effect" for one in findings.terms)
    estimated = [(*term, None) for term in findings.estimates.terms] if findings.estimates else []
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {
            "accuracy": accuracy_by_k(findings) if findings.ours and findings.ours[0].per_k else None,
            "confusion": confusion(findings.ours[0]) if findings.ours else None,
            "forest": forest(arms, "difference from the base, points of accuracy") if arms else None,
            "effects": forest(effects, effects_label, main_effects) if effects else None,
            "progress": progress(trials) if scored else None,
            "learning_curves": learning_curves(trials, findings.featured) if scored else None,
            "importance": forest(estimated, "estimated difference from the winner, points") if estimated else None,
            "slices": slices(covering(space, [job.params for job in trials]), trials) if scored else None,
            **(curve_figures(findings) if findings.ours else {}),
        }
        return {
            name: {form: render(figure, form) for form in ("svg", "pdf")} if figure else None
            for name, figure in figures.items()
        }


def _rows(comparisons: Sequence[Comparison]) -> list[Row]:
    return [(one.term.name, one.difference or one.term.note, one.verdict) for one in comparisons]


def accuracy_by_k(findings: Findings) -> Figure:
    figure, axes = new_axes("chain length k", "test accuracy, %", 4.4)
    ours, published = findings.ours, [curve for curve in findings.published if curve.per_k]
    if len(ours) > MOST_NAMED:
        by_accuracy, ends = sorted(ours[1:], key=lambda curve: -curve.overall.mean), NAMED_ENDS
        ours, rest = [ours[0], *by_accuracy[:ends], *by_accuracy[-ends:]], by_accuracy[ends:-ends]
        lines = [[(k, 100 * estimate.mean) for k, estimate in curve.per_k.items()] for curve in rest]
        axes.add_collection(LineCollection(lines, colors="#CCCCCC", linewidths=0.5, label=f" {len(rest)} arms between"))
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
        label = f" {shortened(curve.name, 44)}"
        axes.plot(ks, mean, look, color=colour, markersize=4, linewidth=width, zorder=layer, label=label)
        if place == 0 or len(ours) <= 3:  # more bands than that hide one another
            axes.fill_between(ks, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set_ylim(0, 102)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper")
    return figure


def forest(paired: Sequence[Row], x_label: str, foremost: int = 0) -> Figure:
    """Where there are too many rows, the `foremost` first ones are the last to be left out."""

    def weight(row: Row) -> tuple[bool, bool, float]:
        return row in paired[:foremost], row[2] in VERDICT_COLOURS, 0 if isinstance(row[1], str) else abs(row[1].mean)

    if len(paired) > MOST_ROWS:
        x_label += f"\nOnly {MOST_ROWS} of {len(paired)}; the table has all"
        kept = sorted(paired, key=weight, reverse=True)[:MOST_ROWS]
        paired = [row for row in paired if row in kept]
    figure, axes = new_axes(x_label, "", 1.2 + (0.3 if len(paired) < 20 else 0.21) * len(paired))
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
    axes.set_yticks(range(len(paired)), [shortened(name) for name, _, _ in paired])
    axes.set_ylim(len(paired) - 0.5, -0.5)
    return figure


def progress(trials: Sequence[Job]) -> Figure:
    figure, axes = new_axes("CPU minutes of this trial and those begun before it", "validation accuracy, %", 3.4)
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
    figure, axes = new_axes("training step", "validation accuracy, %", 3.4)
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
