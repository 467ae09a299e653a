"""A sweep's effects as effects.csv, as a table and in words."""

from collections.abc import Iterator

from dsrlm.utils.files import dump_csv, write_atomically
from harness.analysis.comparisons import EFFECT_COLUMNS
from harness.analysis.effects import Effects
from harness.analysis.results import write_results
from harness.analysis.statistics import rounded
from harness.record.artifacts import EFFECTS_FILE
from harness.record.storage import Record
from harness.reporting.comparisons import DATA_COLUMNS, SHOWN_COLUMNS, about_the_rest, data_cells, shown_cells, verdicts
from harness.reporting.formats import Data, Table, percent
from harness.spec.schema import BASE

OPENINGS = (
    "Changes that beat the winner",
    "Changes that make the winner worse",
    "Changes that are not shown to matter",
)


def write_effects(sweep: Record, effects: Effects | None) -> None:
    """The copy beside the trainings stays when the sweep gets another winner."""
    if effects is None:
        (sweep.folder / EFFECTS_FILE).unlink(missing_ok=True)
        return
    write_results(effects.record)
    for folder in (effects.record.folder, sweep.folder):
        write_atomically(folder / EFFECTS_FILE, dump_csv(EFFECT_COLUMNS, [one.row for one in effects.terms]))


def effects_table(effects: Effects) -> Table:
    entries = [(f"none (trial {effects.winner.number})", BASE, effects.seeds, None, effects.winners_note)]
    rows, data = [], []
    for name, arm, seeds, comparison, note in (
        *entries,
        *((one.term.name, one.term.name, one.seeds, one, one.term.note) for one in effects.terms),
    ):
        accuracy = effects.accuracies.get(arm)
        rows.append([name, str(seeds), percent(accuracy), *shown_cells(comparison), note])
        data.append([name, seeds, rounded(accuracy), *data_cells(comparison), note])
    header = ["change", "seeds", "val, %", *SHOWN_COLUMNS, "note"]
    return Table(header, rows, Data(["term", "seeds", "accuracy", *DATA_COLUMNS, "note"], data)).trimmed()


def about_effects(effects: Effects) -> Iterator[str]:
    if not effects.terms:
        yield "No searched setting has another value to change to, so there are no effects."
        return
    if effects.seeds:
        seeds = "1 fresh seed" if effects.seeds == 1 else f"{effects.seeds} fresh seeds"
        yield (
            f"Trained again with {seeds}, the winner has {percent(effects.accuracies[BASE])}% on validation. Its "
            "settings were changed one at a time, which cannot show how they interact. Differences are in points."
        )
    yield from verdicts(effects.terms, *OPENINGS)
    yield from about_the_rest(effects.terms)
    notes = [("The winner", effects.winners_note)] if effects.record.jobs else []
    notes += [(one.term.name, one.term.note) for one in effects.terms]
    if gaps := [f"{name}: {note.rstrip('.')}." for name, note in notes if note]:
        yield " ".join(gaps)
    if not effects.finished:
        yield "The effects are not all measured, so their figures may change. Run python -m harness.effects again."
    if others := sorted(effects.codes - set(effects.winner.codes)):
        yield f"The effects come from other code than the winner ({', '.join(others)}), which was accepted."
