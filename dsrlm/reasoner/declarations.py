"""The statements that declare relations: `relation`, `derived` and `answer`."""

import itertools
import math
import re

from dsrlm.reasoner.names import NAME, unpacked
from dsrlm.reasoner.program import ANSWER, MAX_DERIVED, TEMPLATES, Program
from dsrlm.utils.errors import UserError

KINDS = ("relation", "derived", ANSWER)
ATTRIBUTE = re.compile(rf"(\w+)\s*=\s*(?:([+-]?\d{{1,18}})(?:\s*\.\.\s*([+-]?\d{{1,18}}))?|({NAME}))")

Groups = dict[str, list[int]]  # the relations that a slot may name at once: a family, or all of one kind


def declare(program: Program, groups: Groups, kind: str, text: str) -> None:
    if kind == "relation" and program.rule_constraints:
        raise UserError("declare every relation before the constraints on rules")
    if kind == "relation" and program.derived:
        raise UserError("every `relation` stands before the first `derived` or `answer`")
    listed, _, settings = text.partition(":")
    words = [word.strip() for word in listed.split(",")]
    fixed, ranges = _attributes(settings)
    if ranges and len(program.relations) + len(words) * math.prod(map(len, ranges.values())) > MAX_DERIVED:
        raise UserError(f"with these ranges the program has over {MAX_DERIVED:,} relations, which is the limit")

    for word in words:
        if not re.fullmatch(NAME, word) or word in TEMPLATES or not (name := unpacked(word)).strip():
            raise UserError(f"{word!r} cannot name a relation. A name of several words stands in double quotes.")
        if name in groups and name not in KINDS:
            raise UserError(f"the relation {name} is declared twice")
        if ranges and (name in program.numbers or name in KINDS):
            raise UserError(f"{name} cannot name a family, as that name is taken")
        for values in itertools.product(*ranges.values()):
            member = f"{name}[{','.join(map(str, values))}]" if ranges else name
            number = _add(program, member, fixed | dict(zip(ranges, values, strict=True)))
            for group in (kind, name) if ranges else (kind,):
                groups.setdefault(group, []).append(number)
            if kind != "relation":
                program.derived[number] = ANSWER if kind == ANSWER else f"derived {name}"


def _attributes(text: str) -> tuple[dict[str, int | str], dict[str, range]]:
    """Those with one value, and those with a range."""
    fixed: dict[str, int | str] = {}
    ranges = {}
    for setting in filter(None, map(str.strip, text.split(","))):
        if not (match := ATTRIBUTE.fullmatch(setting)):
            raise UserError(f"expected an attribute such as level=1, kind=person or x=-2..2, not {setting!r}")
        name, low, high, word = match.groups()
        if high is None:
            fixed[name] = unpacked(word) if word else int(low)
        elif int(low) > int(high):
            raise UserError(f"the range of {name} is empty. Write its lower end first.")
        else:
            ranges[name] = range(int(low), int(high) + 1)
    return fixed, ranges


def _add(program: Program, name: str, attributes: dict[str, int | str]) -> int:
    if name in program.numbers:
        raise UserError(f"the relation {name} is declared twice")
    program.numbers[name] = len(program.relations)
    program.relations.append(name)
    program.attributes.append(attributes)
    return program.numbers[name]
