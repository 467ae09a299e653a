"""Rows in RuleBERT's format, made from a pool of rules."""

import math
import random
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from dsrlm.reasoner.parser import parse_rule
from dsrlm.reasoner.program import Program
from dsrlm.tasks.dbpedia import oracle, wording
from dsrlm.tasks.dbpedia.oracle import Fact
from dsrlm.tasks.schema import OpenRow
from dsrlm.utils.errors import UserError, in_context, parse_as
from dsrlm.utils.files import parse_json, read_text

ATTEMPTS = 20_000
LEAST_PROBABILITY = 0.55  # of a conclusion's proof, so that a row's kind and its probability agree
DISTRACTORS = 2
PEOPLE = ("people", "people")
KINDS = {  # of the entities in a predicate; people otherwise
    "battle": ("people", "events"),
    "birthplace": ("people", "places"),
    "combatant": ("events", "groups"),
    "deathplace": ("people", "places"),
    "militarycommand": ("people", "groups"),
    "residence": ("people", "places"),
}
Kind = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class PoolRule(OpenRow):
    rule: str
    confidence: Annotated[float, Field(gt=0, le=1)]
    pools: dict[str, Kind] = {}  # the kind of entity for each variable


class Pool(OpenRow):
    rules: Annotated[list[PoolRule], Field(min_length=1)]


def read_pool(path: Path, program: Program) -> list[PoolRule]:
    content = parse_json(read_text(path), f"data.pool: {path}")
    with in_context(f"data.pool: {path}"):
        rules = parse_as(Pool, content).rules
        for rule in rules:
            if parse_rule(program, rule.rule).unequal:
                raise UserError(f"the generator takes no rule with !=, as in {rule.rule}")
    return rules


class Generator:
    def __init__(self, pool: list[PoolRule], predicates: list[str], split: str, varied: bool, seed: int) -> None:
        self.pool, self.predicates, self.split, self.seed = pool, predicates, split, seed
        self.frames = wording.FRAMES[split] if varied else wording.FRAMES["train"][:1]
        self.atoms = {rule.rule: oracle.atoms(rule.rule) for rule in pool}
        self.names = {kind: wording.names(kind, split) for kind in ("people", "places", "groups", "events")}

    def rows(self, depth: int, count: int) -> Iterator[dict[str, Any]]:
        """Labels alternate, and so do denials, so that neither the depth nor a "not" gives a label away."""
        self.rng = random.Random(f"{self.seed}/{self.split}/{depth}")
        for number in range(count):
            attempts = (self._attempt(depth, label=number % 2 == 0, denied=number % 4 >= 2) for _ in range(ATTEMPTS))
            if (row := next(filter(None, attempts), None)) is None:
                raise UserError(
                    f"data.pool: its rules give no chain of depth {depth} with a probability over {LEAST_PROBABILITY}"
                )
            yield {"id": f"{self.split}-{depth}-{number}", **row}

    def _attempt(self, depth: int, label: bool, denied: bool) -> dict[str, Any] | None:
        rng = self.rng
        self.kinds: dict[str, str] = {}
        chain = self._chain(depth)
        if chain is None:
            return None
        goal, facts, rules = chain
        rules = list({rule.rule: rule for rule in (*rules, rng.choice(self.pool))}.values())  # one may be idle
        facts = list(dict.fromkeys(facts + [self._unrelated_fact() for _ in range(DISTRACTORS)]))
        if self._owner(rules, facts) != self.split:
            return None
        known = oracle.depths(facts, [self.atoms[rule.rule] for rule in rules])
        if known[goal] != depth:  # the facts happen to hold a shortcut
            return None

        denials = [fact for fact in (self._unrelated_fact(), self._unrelated_fact()) if fact not in known]
        stated = facts + [(f"neg{name}", a, b) for name, a, b in dict.fromkeys(denials)]
        asked, kind = goal, f"rconc_depth_{depth}" if depth else "depth_0"
        if label == denied:  # then the positive atom must not hold
            swapped = (goal[0], goal[2], goal[1])
            if depth:
                asked, kind = swapped, f"switch_{kind}"
            else:
                misread = (rng.choice(self.predicates), *goal[1:])
                asked = rng.choice([swapped, misread, *denials[:1]])
                kind = "switch_fact" if asked == swapped else "unsat_fact"
            if asked in known:
                return None
        if denied:
            asked, kind = (f"neg{asked[0]}", *asked[1:]), "inv_fact" if kind == "depth_0" else f"inv_{kind}"

        sentences = [wording.sentence(*fact, self.frames, rng) for fact in stated]
        sentences += [wording.rule_sentence(self.atoms[rule.rule]) for rule in rules]
        return {
            "context": " ".join(rng.sample(sentences, len(sentences))),
            "facts": " ".join(f"{name}({a},{b})." for name, a, b in stated),
            "rule": [rule.rule for rule in rules],
            "rule_support": [rule.confidence for rule in rules],
            "hypothesis": "{}({},{})".format(*asked),
            "hypothesis_sentence": wording.sentence(*asked, self.frames, rng),
            "output": label,
            "meta": kind,
        }

    def _chain(self, depth: int) -> tuple[Fact, list[Fact], list[PoolRule]] | None:
        """Works back from a goal: each rule replaces one premise of the last by its own premises."""
        if depth == 0:
            predicate = self.rng.choice(self.predicates)
            subject, obj = map(self._newcomer, KINDS.get(predicate, PEOPLE))
            goal = (predicate, subject, obj)
            return goal, [goal], []
        facts: list[Fact] = []
        rules: list[PoolRule] = []
        wanted: Fact | None = None
        for _ in range(depth):
            fitting = [rule for rule in self.pool if wanted is None or self.atoms[rule.rule][0][0] == wanted[0]]
            if not fitting:
                return None
            [rule] = self.rng.choices(fitting, [rule.confidence**depth for rule in fitting])
            if math.prod({used.rule: used.confidence for used in (*rules, rule)}.values()) < LEAST_PROBABILITY:
                return None
            head, *body = self.atoms[rule.rule]
            bound = dict(zip(head[1:], wanted[1:], strict=True)) if wanted else {}
            for variable in dict.fromkeys(variable for atom in body for variable in atom[1:]):
                bound[variable] = bound.get(variable) or self._newcomer(rule.pools.get(variable, "people"))
            if wanted is None:
                goal = (head[0], bound[head[1]], bound[head[2]])
            premises = [(name, bound[a], bound[b]) for name, a, b in body]
            wanted = premises.pop(self.rng.randrange(len(premises)))
            facts += premises
            rules.append(rule)
        return goal, [*facts, *filter(None, [wanted])], rules

    def _unrelated_fact(self) -> Fact:
        """Its subject is someone of the story, where there is one of the right kind."""
        predicate = self.rng.choice(self.predicates)
        kinds = KINDS.get(predicate, PEOPLE)
        present = [name for name, kind in self.kinds.items() if kind == kinds[0]]
        return predicate, self.rng.choice(present) if present else self._newcomer(kinds[0]), self._newcomer(kinds[1])

    def _newcomer(self, kind: str) -> str:
        kind = kind if kind in self.names else "people"
        while (name := self.rng.choice(self.names[kind])) in self.kinds:
            pass
        self.kinds[name] = kind
        return name

    @staticmethod
    def _owner(rules: list[PoolRule], facts: list[Fact]) -> str:
        """A theory, which is its rules and its facts' predicates, belongs to one split."""
        theory = sorted(rule.rule for rule in rules) + sorted(fact[0] for fact in facts)
        return wording.SPLITS[zlib.crc32(" ".join(theory).encode()) % len(wording.SPLITS)]
