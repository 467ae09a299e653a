"""The conditions after `where`, and the instances of a template that meet them."""

import ast
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dsrlm.reasoner.names import unpacked
from dsrlm.reasoner.program import MAX_RULES, Program
from dsrlm.utils.errors import UserError, suggest

MAX_CHARACTERS = 1000
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Mod: operator.mod,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {"sign": lambda x: (x > 0) - (x < 0), "abs": abs, "min": min, "max": max}

Filling = Mapping[int, int]  # the relation in each slot


class Slot(NamedTuple):
    variable: str | None
    options: Sequence[int]


class Term(NamedTuple):
    slots: frozenset[int]  # whose attributes it reads
    value: Callable[[Filling], Any]


def instances(program: Program, slots: Sequence[Slot], text: str) -> list[tuple[int, ...]]:
    try:
        return list(_instances(program, slots, _comparisons(text)))
    except (TypeError, ZeroDivisionError, RecursionError):
        raise UserError(
            "the conditions cannot be worked out. Look for a word that is compared by size, a function with the wrong "
            "number of values, a remainder by 0, or a very long sum."
        ) from None


def _instances(program: Program, slots: Sequence[Slot], comparisons: list[ast.Compare]) -> Iterator[tuple[int, ...]]:
    """An equation with the last slot alone on one side looks that slot up, so that its options are never tried."""
    last = len(slots) - 1
    keys: list[tuple[Term, Term]] = []  # the last slot's side, and the other
    tests: list[Term] = []
    for comparison in comparisons:
        left, right = (_term(program, slots, side) for side in (comparison.left, *comparison.comparators))
        own, other = (left, right) if last in left.slots else (right, left)
        if isinstance(comparison.ops[0], ast.Eq) and own.slots == {last} and last not in other.slots:
            keys.append((own, other))
        else:
            tests.append(_applied(OPERATORS[type(comparison.ops[0])], [left, right]))

    by_key = defaultdict(list)
    for relation in slots[last].options:
        by_key[tuple(own.value({last: relation}) for own, _ in keys)].append(relation)
    tries = math.prod(len(slot.options) for slot in slots[:last]) * max(map(len, by_key.values()))
    if (count := len(program.clauses) + tries) > MAX_RULES:
        raise UserError(f"this makes {'up to ' * bool(comparisons)}{count:,} rules; the limit is {MAX_RULES:,}")
    for first in itertools.product(*(slot.options for slot in slots[:last])):
        filling = dict(enumerate(first))
        for relation in by_key.get(tuple(other.value(filling) for _, other in keys), ()):
            if all(test.value(filling | {last: relation}) for test in tests):
                yield (*first, relation)


def _comparisons(text: str) -> list[ast.Compare]:
    """Python's grammar reads them. Nothing is run as Python."""
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"the conditions have {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    wanted = UserError("expected conditions such as x(C) == x(A) + x(B), with commas between them")
    try:
        parsed = ast.parse(f"[{text}]", mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise wanted from None
    if not isinstance(parsed, ast.List):
        raise wanted
    comparisons = [node for node in parsed.elts if isinstance(node, ast.Compare) and len(node.ops) == 1]
    if len(comparisons) < len(parsed.elts) or any(type(node.ops[0]) not in OPERATORS for node in comparisons):
        raise wanted
    return comparisons


def _term(program: Program, slots: Sequence[Slot], node: ast.expr) -> Term:
    variables = [slot.variable for slot in slots]

    def applied(function: Callable[..., Any], *arguments: ast.expr) -> Term:
        return _applied(_on_numbers(function), [_term(program, slots, argument) for argument in arguments])

    match node:
        case ast.Constant(int(number)):
            return Term(frozenset(), lambda filling: number)
        case ast.Name(word) if any(unpacked(word) in attributes.values() for attributes in program.attributes):
            return Term(frozenset(), lambda filling: unpacked(word))
        case ast.Call(ast.Name(name), [ast.Name(variable)], []) if variable in variables:
            return _attribute(program, name, variables.index(variable), slots)
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            return applied(FUNCTIONS[name], *arguments)
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            return applied(OPERATORS[type(sign)], left, right)
        case ast.UnaryOp(prefix, operand) if type(prefix) in OPERATORS:
            return applied(OPERATORS[type(prefix)], operand)
    raise UserError(
        f"{ast.unparse(node)} cannot stand in a condition. Use whole numbers, attributes of the slots' variables "
        f"and their values, + - * %, and {', '.join(FUNCTIONS)}."
    )


def _attribute(program: Program, name: str, slot: int, slots: Sequence[Slot]) -> Term:
    for relation in slots[slot].options:
        if name not in (attributes := program.attributes[relation]):
            hint = suggest(name, attributes) if attributes else ""
            raise UserError(f"the relation {program.relations[relation]} has no attribute {name}. {hint}".strip())
    return Term(frozenset([slot]), lambda filling: program.attributes[filling[slot]][name])


def _applied(function: Callable[..., Any], terms: Sequence[Term]) -> Term:
    slots = frozenset(slot for term in terms for slot in term.slots)
    return Term(slots, lambda filling: function(*(term.value(filling) for term in terms)))


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    """Python would join or repeat words."""

    def checked(*values: int | str) -> Any:
        if words := [value for value in values if isinstance(value, str)]:
            raise UserError(f"{words[0]} is a word, and can only be compared")
        return function(*values)

    return checked
