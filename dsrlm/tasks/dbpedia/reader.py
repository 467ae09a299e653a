"""RuleBERT's chain rows, from files of any size or from the generator."""

import itertools
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from dsrlm.config.sections import Share
from dsrlm.reasoner.parser import parse_rule
from dsrlm.reasoner.program import Clause, Program
from dsrlm.tasks.base import Example
from dsrlm.tasks.dbpedia.oracle import atoms
from dsrlm.tasks.dbpedia.wording import find_entities
from dsrlm.tasks.schema import OpenRow
from dsrlm.tasks.story import Story
from dsrlm.utils.errors import UserError, in_context, parse_as, suggest
from dsrlm.utils.files import json_lines

KINDS = re.compile(r"(?:inv_)?(?:switch_)?(?:rconc_depth_([0-5])|depth_0|fact|unsat_fact)")
_listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Row(OpenRow):
    id: str
    context: str
    facts: str
    rule: Annotated[list[str], _listed]
    rule_support: Annotated[list[Share], _listed]
    hypothesis: str
    hypothesis_sentence: str = ""
    output: bool
    meta: str

    @property
    def depth(self) -> int:
        if not (match := KINDS.fullmatch(self.meta)):
            raise UserError(f"meta is {self.meta!r}, which is no known kind of row")
        return int(match[1] or 0)


def read_files(files: list[Path], split: str, depths: range, cap: int, seed: int, program: Program) -> list[Example]:
    """A reservoir for each depth: one pass, and at most `cap` rows of it in memory."""
    rng = random.Random(f"{seed}/{split}")
    kept: dict[int, list[tuple[str, Row]]] = {depth: [] for depth in depths}
    seen = dict.fromkeys(depths, 0)
    for where, row, depth in _stream(files):
        if depth in kept:
            seen[depth] += 1
            if len(kept[depth]) < cap:
                kept[depth].append((where, row))
            elif (place := rng.randrange(seen[depth])) < cap:
                kept[depth][place] = (where, row)
    examples = []
    for where, row in itertools.chain(*kept.values()):
        with in_context(where):
            examples.append(to_example(row, program))
    if not examples:
        raise UserError(f"data.path: the {split} files have no row of depth {depths[-1]} or less")
    return examples


def _stream(files: Iterable[Path]) -> Iterator[tuple[str, Row, int]]:
    for path in files:
        number = 0
        for number, fields in json_lines(path):
            where = f"{path}, line {number}"
            with in_context(where):
                row = parse_as(Row, fields)
                depth = row.depth
            yield where, row, depth
        if not number:
            raise UserError(f"{path} has no rows")


def to_example(row: Row, program: Program) -> Example:
    context = " ".join(row.context.split())
    sentences = [context[start:end].strip() for start, end in Story(context, (), ()).sentences()]
    story = find_entities(" ".join(sentence for sentence in sentences if not sentence.startswith("If ")))
    hypothesis, facts = atoms(row.hypothesis), atoms(row.facts)
    if len(hypothesis) != 1 or len(facts) != row.facts.count("("):
        raise UserError("hypothesis must be one atom such as child(Ann,Bob), and facts a list of them")
    if len(row.rule) != len(row.rule_support):
        raise UserError(f"{len(row.rule)} rules have {len(row.rule_support)} values in rule_support")
    for name, _, _ in (*hypothesis, *facts):
        if name not in program.relations:
            raise UserError(f"there is no predicate {name}. {suggest(name, program.relations)}")

    [(relation, subject, obj)] = hypothesis
    # The hypothesis may name someone of whom the text says nothing.
    story = story._replace(entities=tuple(dict.fromkeys((*story.entities, subject, obj))))
    texts = [program.format(Clause(parse_rule(program, text))) for text in row.rule]
    rules = dict(zip(texts, row.rule_support, strict=True))
    return Example(
        id=row.id,
        k=row.depth,
        story=story,
        query=(story.entity(subject), story.entity(obj)),
        label=str(row.output).lower(),
        facts=tuple((story.entity(a), story.entity(b), name) for name, a, b in facts),
        hypothesis=relation,
        rules=tuple(rules.items()),
        background=" ".join(sentence for sentence in sentences if sentence.startswith("If ")),
        question=row.hypothesis_sentence or row.hypothesis,
    )
