"""What an ablation tests: each arm against the base, its grid's main effects and interactions, and its contrasts."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from dsrlm.config.settings import Settings
from harness.analysis.differences import Weights
from harness.record.types import Metadata
from harness.spec.grid import Design, changes, combinations, written
from harness.spec.schema import BASE
from harness.spec.space import SEED

EQUALS_BASE = "equal to the base as its search set it"


class Term(NamedTuple):
    name: str
    weights: Weights  # of the arms' accuracies. Empty where there is nothing to test
    kind: Literal["arm", "main effect", "interaction", "contrast"] = "arm"
    note: str = ""
    full_name: str = ""  # with the settings that its name does not tell

    @classmethod
    def of_arm(cls, arm: str) -> "Term":
        return cls(arm, {arm: 1, BASE: -1})


def terms_of(study: Metadata, settings: Mapping[str, Settings]) -> list[Term]:
    """`settings` are those with which each arm was trained. The base's search may have made some of them alike."""
    first_with: dict[str, str] = {}
    twins = {arm: first_with.setdefault(repr(sorted((own | {SEED: 0}).items())), arm) for arm, own in settings.items()}

    def trained_as(arm: str) -> str:
        return twins.get(arm, study.trained_as(arm))

    terms = list(grid_terms(study.design, trained_as))
    for name, arm in study.arms.items():
        if name != BASE:
            term = Term(name, {}, note=EQUALS_BASE) if arm.equals_base else Term.of_arm(name)
            terms.append(term._replace(full_name=_described(study, name)))
    for first, second in study.design.contrasts:
        weights = {trained_as(first): 1, trained_as(second): -1}
        term = Term(f"{first} minus {second}", weights, "contrast")
        if len(weights) == 1:
            term = term._replace(weights={}, note="both come to the same config")
        terms.append(term._replace(full_name=f"{_described(study, first)} minus {_described(study, second)}"))
    return terms


def _described(study: Metadata, arm: str) -> str:
    """Its name, with its settings unless the name says them."""
    own = study.arms[arm].own if arm in study.arms else {}
    if not own or study.design.is_named_by(arm, own):
        return arm
    return f"{arm} ({', '.join(f'{key}={written(value)}' for key, value in own.items())})"


def grid_terms(design: Design, trained_as: Callable[[str], str] = str) -> Iterator[Term]:
    """One for each combination but the base's: the joint effect of all that it changes. Main effects come first."""
    changed = [changes(design.grid, point) for point in combinations(design.grid)][1:]
    order = list(design.grid).index
    for change in sorted(changed, key=lambda change: (len(change), *map(order, change))):
        yield _effect(design, change, trained_as)


def _effect(design: Design, change: Settings, trained_as: Callable[[str], str]) -> Term:
    """A difference, or one of differences, averaged over the other settings wherever all its parts have an effect."""
    corners = [
        (dict(made), (-1) ** (len(change) - count))
        for count in range(len(change) + 1)
        for made in itertools.combinations(change.items(), count)
    ]
    others = {key: values for key, values in design.grid.items() if key not in change}
    totals: dict[str, int] = defaultdict(int)
    contexts = []
    for context in combinations(others):
        arms = [trained_as(design.arm_at(context | corner)) for corner, _ in corners]
        if len(set(arms)) == len(arms):
            contexts.append(context)
            for arm, (_, sign) in zip(arms, corners, strict=True):
                totals[arm] += sign

    name = " x ".join(design.label({key: value}) for key, value in change.items())
    weights = {arm: total / len(contexts) for arm, total in totals.items() if total}
    kind: Literal["main effect", "interaction"] = "main effect" if len(change) == 1 else "interaction"
    if not weights:
        return Term(name, {}, kind, "not defined, as a setting has no effect in some of these combinations")
    if len(contexts) == len(list(combinations(others))):
        return Term(name, weights, kind)
    fixed = {key: value for key, value in contexts[0].items() if all(one[key] == value for one in contexts)}
    where = design.label({key: value for key, value in fixed.items() if len(others[key]) > 1})
    return Term(name, weights, kind, f"only where it has an effect{': ' * bool(where)}{where}")
