"""A sweep's effects as effects.csv, as a table and in words."""

from collections.abc import Iterator

from dsrlm.utils.files import dump_csv, write_atomically
from harness.analysis.comparisons import Verdict
from harness.analysis.effects import COLUMNS, Effects
from harness.analysis.results import write_results
from harness.analysis.statistics import LEAST_SEEDS, Estimate
from harness.record.artifacts import EFFECTS_FILE
from harness.record.storage import Record
from harness.reporting.formats import Table, interval, p_value, percent

UNCORRECTED = "Changes whose interval leaves out 0, but that fail Holm's correction (more seeds would tell)"
VERDICTS = {
    Verdict.BETTER: "Changes that beat the winner",
    Verdict.WORSE: "Changes that make the winner worse",
    Verdict.UNCLEAR: "Changes that are not shown to matter",
    Verdict.TOO_FEW_SEEDS: f"Changes with too few seeds for a verdict (it takes {LEAST_SEEDS})",
    Verdict.LOST_SEED: "Changes with no verdict, as a seed of theirs or of the winner's diverged or failed",
}


def write_effects(sweep: Record, effects: Effects | None) -> None:
    """The copy beside the trainings stays when the sweep gets another winner."""
    if effects is None:
        (sweep.folder / EFFECTS_FILE).unlink(missing_ok=True)
        return
    write_results(effects.record)
    for folder in (effects.record.folder, sweep.folder):
        write_atomically(folder / EFFECTS_FILE, dump_csv(COLUMNS, effects.rows()))


def effects_table(effects: Effects, brief: bool = False) -> Table:
    """The brief one, for the terminal, leaves the notes to the sentences."""
    header = ["change", "seeds", "val, %", "difference", "p (Holm)", "note"]
    rows = []
    winner = effects.base._replace(term=f"none (trial {effects.winner.number})")
    for term, accuracy, seeds, difference, _, note in (winner, *effects.terms):
        p = p_value(difference.p_value if difference else None)
        rows.append([term, str(seeds), percent(accuracy), interval(difference, "+"), p, note])
    columns = -1 if brief or not any(row[-1] for row in rows) else len(header)
    return Table(header[:columns], [row[:columns] for row in rows])


def about_effects(effects: Effects) -> Iterator[str]:
    base = effects.base
    if not effects.terms:
        yield "No searched setting has another value to change to, so there are no effects."
        return
    if base.accuracy is not None:
        seeds = "1 fresh seed" if base.seeds == 1 else f"{base.seeds} fresh seeds"
        yield (
            f"Trained again with {seeds}, the winner has {percent(base.accuracy)}% on validation. Its settings were "
            "changed one at a time, which cannot show how they interact. Differences are in points."
        )
    judged = [
        (e.term, e.difference, _opening(e.verdict, e.difference)) for e in effects.terms if e.verdict and e.difference
    ]
    judged.sort(key=lambda found: -abs(found[1].mean))
    for opening in dict.fromkeys(opening for _, _, opening in judged):
        names = [f"{term} ({percent(difference.mean, '+')})" for term, difference, own in judged if own == opening]
        yield f"{opening}: {', '.join(names)}."
    named = (base._replace(term="The winner"), *effects.terms) if effects.record.jobs else effects.terms
    if gaps := [f"{effect.term}: {effect.note.rstrip('.')}." for effect in named if effect.note]:
        yield " ".join(gaps)
    if not effects.finished:
        yield "The effects are not all measured, so their figures may change. Run python -m harness.effects again."
    if others := sorted(effects.codes - set(effects.winner.codes)):
        yield f"The effects come from other code than the winner ({', '.join(others)}), which was accepted."


def _opening(verdict: Verdict, difference: Estimate) -> str:
    """With three seeds even a large effect may miss the correction, and must not then read as none."""
    _, low, high, _ = difference
    if verdict is Verdict.UNCLEAR and low is not None and high is not None and not low <= 0 <= high:
        return UNCORRECTED
    return VERDICTS[verdict]
