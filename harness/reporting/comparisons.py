"""Tested terms as tables and in words, for an ablation and for a sweep's effects alike."""

from collections.abc import Iterator, Mapping, Sequence

from harness.analysis.comparisons import Comparison, Verdict
from harness.analysis.differences import MOST_SEEDS
from harness.analysis.statistics import LEAST_SEEDS, rounded
from harness.reporting.formats import Data, Table, interval, listed, p_value, percent

SHOWN_COLUMNS = ("difference", "p (Holm)", "could find", "seeds to settle")
DATA_COLUMNS = ("difference", "low", "high", "p_value", "detectable", "seeds_needed")
OPENINGS = {
    Verdict.TOO_FEW_SEEDS: f"Too few seeds for a verdict (it takes {LEAST_SEEDS})",
    Verdict.LOST_SEED: "No verdict, as a seed on either side diverged or failed",
    Verdict.UNPAIRED: "Not paired, having other test rows or seeds",
}


def shown_cells(comparison: Comparison | None) -> list[str]:
    """Under SHOWN_COLUMNS."""
    if comparison is None:
        return [""] * len(SHOWN_COLUMNS)
    settling = ["", ""]
    if comparison.verdict is Verdict.UNCLEAR:
        settling = [percent(comparison.detectable), str(comparison.seeds_needed or f"> {MOST_SEEDS}")]
    return [interval(comparison.difference, "+"), p_value(comparison.p_value), *settling]


def data_cells(comparison: Comparison | None) -> list[float | None]:
    """Under DATA_COLUMNS."""
    if comparison is None:
        return [None] * len(DATA_COLUMNS)
    return [*map(rounded, (*(comparison.difference or [None] * 4), comparison.detectable)), comparison.seeds_needed]


def terms_table(comparisons: Sequence[Comparison]) -> Table:
    rows, data = [], []
    for comparison in comparisons:
        name, _, kind, note = comparison.term
        verdict = comparison.verdict.value if comparison.verdict else ""
        rows.append([name, kind, str(comparison.seeds), *shown_cells(comparison), note])
        data.append([name, kind, comparison.seeds, *data_cells(comparison), verdict, note])
    header = ["term", "kind", "seeds", *SHOWN_COLUMNS, "note"]
    return Table(header, rows, Data(["term", "kind", "seeds", *DATA_COLUMNS, "verdict", "note"], data)).trimmed()


def verdicts(comparisons: Sequence[Comparison], openings: Mapping[Verdict, str]) -> Iterator[str]:
    """A sentence for each verdict, the largest differences first."""
    ordered = sorted(comparisons, key=lambda one: -abs(one.difference.mean) if one.difference else 0)
    for verdict in Verdict:
        if names := [_with_figures(comparison) for comparison in ordered if comparison.verdict is verdict]:
            shown = listed(names, most=6) if verdict is Verdict.UNCLEAR else listed(names)  # which say more of each
            yield f"{(OPENINGS | dict(openings))[verdict]}: {shown}."


def about_settling(comparisons: Sequence[Comparison]) -> Iterator[str]:
    undecided = [comparison for comparison in comparisons if comparison.verdict is Verdict.UNCLEAR]
    if not undecided:
        return
    text = 'Undecided does not mean equal: "could find" is the true difference that this study would usually detect.'
    if not all(comparison.seeds_needed for comparison in undecided):
        text += f" Where no seeds are named, the difference is too small for {MOST_SEEDS} to show on these rows."
    yield text


def _with_figures(comparison: Comparison) -> str:
    if not comparison.difference:
        return comparison.term.name
    figures = [percent(comparison.difference.mean, "+")]
    if comparison.verdict is Verdict.UNCLEAR:
        figures.append(f"could find {percent(comparison.detectable)}")
    if comparison.seeds_needed:
        figures.append(f"about {comparison.seeds_needed} seeds would settle it")
    return f"{comparison.term.name} ({', '.join(figures)})"
