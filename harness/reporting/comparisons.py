"""Tested terms as tables and in words, for an ablation and for a sweep's effects alike."""

from collections.abc import Iterator, Sequence

from harness.analysis.comparisons import Comparison, Verdict
from harness.analysis.differences import MOST_SEEDS
from harness.analysis.statistics import LEAST_SEEDS, rounded
from harness.reporting.formats import Data, Table, interval, listed, p_value, percent

SHOWN_COLUMNS = ("difference", "p (Holm)", "could find", "seeds to settle")
DATA_COLUMNS = ("difference", "low", "high", "p_value", "detectable", "seeds_needed")
UNTESTED = {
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
        name, _, kind, note, full_name = comparison.term
        verdict = comparison.verdict.value if comparison.verdict else ""
        rows.append([name, kind, str(comparison.seeds), *shown_cells(comparison), note])
        data.append([full_name or name, kind, comparison.seeds, *data_cells(comparison), verdict, note])
    header = ["term", "kind", "seeds", *SHOWN_COLUMNS, "note"]
    return Table(header, rows, Data(["term", "kind", "seeds", *DATA_COLUMNS, "verdict", "note"], data)).trimmed()


def verdicts(comparisons: Sequence[Comparison], better: str, worse: str, undecided: str) -> Iterator[str]:
    """A sentence for each verdict, with these openings."""
    yield from _sentence(better, comparisons, Verdict.BETTER)
    yield from _sentence(worse, comparisons, Verdict.WORSE)
    yield from _sentence(undecided, comparisons, Verdict.UNCLEAR, most=6)  # as it says more of each


def about_the_rest(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """What undecided means, and which could not be tested."""
    if undecided := [comparison for comparison in comparisons if comparison.verdict is Verdict.UNCLEAR]:
        text = (
            'Undecided does not mean equal: "could find" is the true difference that this study would usually detect.'
        )
        if not all(comparison.seeds_needed for comparison in undecided):
            text += f" Where no seeds are named, even {MOST_SEEDS} might miss so small a difference on these rows."
        yield text
    for verdict, opening in UNTESTED.items():
        yield from _sentence(opening, comparisons, verdict)


def _sentence(opening: str, comparisons: Sequence[Comparison], verdict: Verdict, most: int = 12) -> Iterator[str]:
    largest_first = sorted(comparisons, key=lambda one: -abs(one.difference.mean) if one.difference else 0)
    if names := [_with_figures(comparison) for comparison in largest_first if comparison.verdict is verdict]:
        yield f"{opening}: {listed(names, most)}."


def _with_figures(comparison: Comparison) -> str:
    if not comparison.difference:
        return comparison.term.name
    figures = [percent(comparison.difference.mean, "+")]
    if comparison.verdict is Verdict.UNCLEAR:
        figures.append(f"could find {percent(comparison.detectable)}")
    if comparison.seeds_needed:
        figures.append(f"about {comparison.seeds_needed} seeds would settle it")
    return f"{comparison.term.name} ({', '.join(figures)})"
