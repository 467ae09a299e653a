"""An ablation's own tables and sentences."""

from collections.abc import Iterator

from dsrlm.config.settings import format_settings
from harness.analysis.budgets import about_budgets
from harness.analysis.findings import Findings
from harness.analysis.results import Cell
from harness.analysis.statistics import Estimate, rounded
from harness.reporting.comparisons import SHOWN_COLUMNS, about_the_rest, data_cells, shown_cells, verdicts
from harness.reporting.formats import Data, Table, interval, percent
from harness.spec.grid import combinations, written

MOST_NAMED_COLUMNS = 4  # of the grid. Among more, only the first repeats the setting
OPENINGS = {
    "main effect": ("Main effects that raise accuracy", "Main effects that lower accuracy", "Undecided main effects"),
    "interaction": ("Positive interactions", "Negative interactions", "Undecided interactions"),
    "arm": ("Better than the base", "Worse than the base", "Not shown to differ from the base"),
    "contrast": ("Contrasts above 0", "Contrasts below 0", "Undecided contrasts"),
}


def about_terms(findings: Findings) -> Iterator[str]:
    """A grid is told by its effects, and not arm by arm."""
    for kind, openings in OPENINGS.items():
        of_kind = [comparison for comparison in findings.terms if comparison.term.kind == kind]
        yield from verdicts(of_kind, *openings)
    yield from about_the_rest(findings.terms)
    yield from about_budgets(findings.steps)


def arms_table(findings: Findings) -> Table:
    """Its data has a row for every arm, tested or not."""
    arms, curves = findings.study.arms, {curve.name: curve for curve in findings.ours}
    varied = list(dict.fromkeys(key for arm in arms.values() for key in (*arm.own, *arm.space)))
    differ_in_steps = any(about_budgets(findings.steps))
    rows, data = [], []
    for name in arms:
        curve, comparison = curves.get(name), findings.of_arms.get(name)
        steps = max(findings.steps.get(name, ()), default=None)
        seeds, overall = (len(curve.seeds), curve.overall) if curve else (0, None)
        relations = curve.relation_accuracy if curve else None
        if curve:
            budget = f"{steps:,}" if differ_in_steps else ""
            rows.append([name, str(seeds), budget, interval(overall), *shown_cells(comparison), percent(relations)])
        difference, low, high, p_value, *settling = data_cells(comparison)
        figures = [difference, p_value, low, high, *settling, steps, rounded(relations)]
        data.append([name, seeds, *_bounds(overall), *figures, *map(findings.settings_of(name).get, varied)])
    header = ["arm", "seeds", "steps", "accuracy, %", *SHOWN_COLUMNS, "single relations, %"]
    columns = ["arm", "seeds", "accuracy", "low", "high", "difference", "p_value", "difference_low", "difference_high"]
    columns += ["detectable", "seeds_needed", "steps", "relation_accuracy", *varied]
    return Table(header, rows, Data(columns, data)).trimmed()


def arm_settings_table(findings: Findings) -> Table:
    rows = []
    for name, arm in findings.study.arms.items():
        seed = next((job for job in findings.seeds if job.arm == name and job.settings), None)
        own = format_settings(arm.own)
        # What the base's search chose can leave one of an arm's settings without effect.
        if idle := [key for key in arm.own if arm.equals_base or (seed and key not in seed.settings)]:
            own += f" (no effect here: {', '.join(idle)})"
        rows.append([name, own, format_settings(seed.params if seed else {})])
    return Table(["arm", "differs from the base in", "chosen by search"], rows)


def grid_table(findings: Findings) -> Table:
    """Accuracy, with a column for each value of the last setting that has the fewest."""
    design = findings.study.design
    across = min(reversed(design.grid), key=lambda key: len(design.grid[key]))
    down = {key: values for key, values in design.grid.items() if key != across}
    if not down:
        across, down = "", design.grid
    columns = [{across: value} for value in design.grid[across]] if across else [{}]
    rows = [
        [written(value, down[key]) for key, value in row.items()]
        + [interval(findings.accuracy_at(row | column)) for column in columns]
        for row in combinations(down)
    ]
    data = [
        [*point.values(), design.arm_at(point), *_bounds(findings.accuracy_at(point))]
        for point in combinations(design.grid)
    ]
    header = [*down, *(design.label(column) or "accuracy, %" for column in columns)]
    if len(columns) > MOST_NAMED_COLUMNS:
        header[len(down) + 1 :] = [label.partition("=")[2] for label in header[len(down) + 1 :]]
    return Table(header, rows, Data([*design.grid, "arm", "accuracy", "low", "high"], data))


def _bounds(accuracy: Estimate | None) -> list[Cell]:
    return [*map(rounded, accuracy[:3])] if accuracy else [None] * 3
