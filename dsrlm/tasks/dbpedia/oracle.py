"""Labels for generated rows, by plain forward chaining. It shares no code with the reasoner that the rows test."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

Fact = tuple[str, str, str]  # predicate, subject, object; in a rule, those are variables
Rule = tuple[Fact, ...]  # the head, then the body
SYMMETRIC = ("relation", "relative", "spouse")


def atoms(text: str) -> Rule:
    return tuple(re.findall(r"(\w+)\s*\(\s*([^\s(),]+)\s*,\s*([^\s(),]+)\s*\)", text))


def depths(facts: Iterable[Fact], rules: Sequence[Rule]) -> dict[Fact, int]:
    """Everything that follows, with the fewest rounds of rules that it takes. Symmetry takes none."""
    known: dict[Fact, int] = {}
    fresh = set(facts)
    for depth in itertools.count():
        fresh |= {(predicate, b, a) for predicate, a, b in fresh if predicate in SYMMETRIC}
        fresh -= set(known)
        if not fresh:
            break
        known.update(dict.fromkeys(sorted(fresh), depth))
        fresh = {(name, bound[a], bound[b]) for (name, a, b), *body in rules for bound in _matches(body, known, {})}
    return known


def _matches(body: Sequence[Fact], known: Iterable[Fact], bound: dict[str, str]) -> Iterator[dict[str, str]]:
    if not body:
        yield bound
        return
    name, a, b = body[0]
    for predicate, subject, obj in known:
        if predicate == name and bound.get(a, subject) == subject and bound.get(b, obj) == obj:
            yield from _matches(body[1:], known, {**bound, a: subject, b: obj})
