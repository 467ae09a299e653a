"""Reading initial rule weights from a rules.csv. It needs no torch, so that a faulty file is found when planning."""

from collections.abc import Iterator
from pathlib import Path

from dsrlm.reasoner.names import written
from dsrlm.reasoner.program import Program
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import csv_rows, read_text, unguarded


def rule_rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each row's number, rule and weight, as written."""
    for number, row in csv_rows(read_text(path), path, ("r1", "r2", "r3", "weight")):
        slots = ", ".join(written(unguarded(row[slot])) for slot in ("r1", "r2", "r3"))
        yield number, row.get("rule") or f"composite({slots})", row["weight"]


def read_weights(path: Path, program: Program) -> dict[str, float]:
    """Weights by the spelling of their rule."""
    known = {"".join(spelling.lower().split()): spelling for spelling in map(program.format, program.candidates())}
    weights: dict[str, float] = {}
    for number, text, weight in rule_rows(path):
        rule = known.get("".join(text.lower().split()))
        if rule is None:
            raise UserError(f"{path}, row {number}: {text} is not a rule of the program")
        if rule in weights:
            raise UserError(f"{path}, row {number}: {text} stands twice")
        try:
            weights[rule] = float(weight)
            if not 0 <= weights[rule] <= 1:
                raise ValueError
        except ValueError:
            raise UserError(f"{path}, row {number}: a weight is a number from 0 to 1, not {weight!r}") from None
    if not weights:
        raise UserError(f"{path} holds no rules")
    return weights
