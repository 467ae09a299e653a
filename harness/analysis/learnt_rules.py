"""A training's rules, marked against its program's given table."""

from pathlib import Path
from typing import NamedTuple

from dsrlm.reasoner.parser import parse_program
from dsrlm.reasoner.program import Clause
from dsrlm.tasks.rule_files import rule_rows
from dsrlm.utils.files import read_text

TOP = 92  # the size of the paper's given table


class LearntRule(NamedTuple):
    in_words: str
    weight: float
    initial_weight: float
    given: bool


class RuleAudit(NamedTuple):
    top: list[LearntRule]
    moved: bool  # whether training changed any weight
    given: int  # the size of the given table
    # For each pair of relations in that table: whether its heaviest conclusion was right at first, and is now.
    pairs: list[tuple[bool, bool]]


def audit_rules(folder: Path) -> RuleAudit | None:
    if not (folder / "rules.csv").exists():
        return None
    program = parse_program(read_text(folder / "program.dsr"), str(folder / "program.dsr"))
    learnt, initial = _weights(folder / "rules.csv"), _weights(folder / "first_rules.csv")
    clauses = {program.format(clause): clause for clause in program.clauses}
    if learnt.keys() - clauses.keys():  # given rules may stand in a program that is too large to learn
        clauses |= {program.format(clause): clause for clause in program.candidates()}
    given = {program.format(clause) for clause in program.clauses if clause.template in program.prompts}

    top = [
        LearntRule(program.in_words(clauses[rule]), learnt[rule], initial[rule], rule in given)
        for rule in list(learnt)[:TOP]
    ]
    before, after = _heaviest_conclusions(initial, clauses), _heaviest_conclusions(learnt, clauses)
    pairs = {clauses[rule].slots[:2] for rule in given} & set(before)
    right = [(before[pair] in given, after[pair] in given) for pair in pairs]
    return RuleAudit(top, learnt != initial, len(given), right)


def _heaviest_conclusions(weights: dict[str, float], clauses: dict[str, Clause]) -> dict[tuple[int, ...], str]:
    return {clauses[rule].slots[:2]: rule for rule in reversed(weights) if clauses[rule].template == "composite"}


def _weights(path: Path) -> dict[str, float]:
    """By the rule's text, the heaviest first."""
    return {rule: float(weight) for _, rule, weight in rule_rows(path)}
