"""Reading initial rule weights from a rules.csv. It needs no torch, so that a faulty file is found when planning."""

from pathlib import Path

from dsrlm.reasoner.program import Program
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import csv_rows, read_text


def read_weights(path: Path, program: Program) -> dict[str, float]:
    """Weights by the spelling of their rule."""
    known = {"".join(spelling.lower().split()): spelling for spelling in map(program.format, program.candidates())}
    weights: dict[str, float] = {}
    for number, row in csv_rows(read_text(path), path, ("r1", "r2", "r3", "weight")):
        written = row.get("rule") or f"composite({row['r1']}, {row['r2']}, {row['r3']})"
        rule = known.get("".join(written.lower().split()))
        if rule is None or rule in weights:
            raise UserError(
                f"{path}, row {number}: {written} {'stands twice' if rule else 'is not a rule of the program'}"
            )
        try:
            weights[rule] = float(row["weight"])
            if not 0 <= weights[rule] <= 1:
                raise ValueError
        except ValueError:
            raise UserError(f"{path}, row {number}: a weight is a number from 0 to 1, not {row['weight']!r}") from None
    if not weights:
        raise UserError(f"{path} holds no rules")
    return weights
