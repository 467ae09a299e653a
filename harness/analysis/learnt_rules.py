"""A training's rules, marked against its program's given table."""

from pathlib import Path
from typing import NamedTuple

from dsrlm.reasoner.parser import parse_program
from dsrlm.utils.files import csv_rows, read_text

TOP = 92  # the size of the paper's given table


class RuleAudit(NamedTuple):
    rows: list[list[str]]  # in words, weight, first weight, mark
    summary: str


def audit(folder: Path, guessed: bool) -> RuleAudit | None:
    """`guessed` is whether its first weights came from a file or a prompt, and not from chance."""
    if not (folder / "rules.csv").exists():
        return None
    program = parse_program(read_text(folder / "program.dsr"), str(folder / "program.dsr"))
    learnt, first = _weights(folder / "rules.csv"), _weights(folder / "first_rules.csv")
    clauses = {program.spell(clause): clause for clause in program.clauses}
    if learnt.keys() - clauses.keys():  # given rules may stand in a program that is too large to learn
        clauses |= {program.spell(clause): clause for clause in program.candidates()}
    given = {program.spell(clause) for clause in program.clauses if clause.template in program.prompts}
    top = list(learnt)[:TOP]
    marks = {rule: "" if not given else "given" if rule in given else "not given" for rule in top}
    rows = [[program.in_words(clauses[rule]), f"{learnt[rule]:.3f}", f"{first[rule]:.3f}", marks[rule]] for rule in top]
    if learnt == first:
        return RuleAudit(rows, "The rules have their first weights: they were given, or training had not moved them.")
    if not given:
        return RuleAudit(rows, "The program has no given table.")

    def guesses(weights: dict[str, float]) -> dict[tuple[int, ...], str]:
        """The heaviest conclusion of each pair of relations."""
        return {clauses[rule].slots[:2]: rule for rule in reversed(weights) if clauses[rule].template == "composite"}

    before, after = guesses(first), guesses(learnt)
    pairs = {clauses[rule].slots[:2] for rule in given} & set(before)
    wrong = [pair for pair in pairs if before[pair] not in given]
    summary = (
        f"{len(given.intersection(top))} of the top {len(top)} learnt rules are among the {len(given)} given ones."
    )
    if pairs and guessed:
        spoilt = sum(before[pair] in given and after[pair] not in given for pair in pairs)
        summary += (
            f" The first guess was wrong for {len(wrong)} of the {len(pairs)} pairs of relations in that table; "
            f"training corrected {sum(after[pair] in given for pair in wrong)} of those, and spoilt {spoilt} others."
        )
    return RuleAudit(rows, summary)


def _weights(path: Path) -> dict[str, float]:
    rows = (row for _, row in csv_rows(read_text(path), path, ("r1", "r2", "r3", "weight")))
    return {
        row.get("rule") or f"composite({row['r1']}, {row['r2']}, {row['r3']})": float(row["weight"]) for row in rows
    }
