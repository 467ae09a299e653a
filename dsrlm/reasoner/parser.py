"""Reads the program language of docs/programs.md, one statement a line."""

import re
from dataclasses import dataclass, field

from dsrlm.reasoner.conditions import Slot, instances
from dsrlm.reasoner.declarations import KINDS, Groups, declare
from dsrlm.reasoner.names import NAME, QUOTED, packed, unpacked
from dsrlm.reasoner.program import (
    ANSWER,
    MAX_BODY_ATOMS,
    TEMPLATES,
    VARIABLES,
    Atom,
    Clause,
    FactConstraint,
    Program,
    Rule,
    RuleConstraint,
    instantiate,
    slot_count,
)
from dsrlm.utils.errors import UserError, suggest

CALL = re.compile(rf"({NAME})\s*\(([^()]*)\)")
QUOTED_OR_COMMENT = re.compile(rf"({QUOTED})|#.*")
INSTANCES = re.compile(rf"{CALL.pattern}(?:\s*where\s(.+))?")
NEGATION_ON_TOP = "negation stands on top: no other rule may use or derive a negated relation"


@dataclass
class _Seen:
    """What the lines above hold, so that no line has to read them again."""

    rules: set[Rule] = field(default_factory=set)
    relations: set[int] = field(default_factory=set)  # that a rule or a negation uses or derives
    groups: Groups = field(default_factory=dict)


def parse_program(text: str, source: str) -> Program:
    program, seen = Program(text=text), _Seen()
    for number, line in enumerate(text.splitlines(), start=1):
        statement = QUOTED_OR_COMMENT.sub(r"\1", line).strip().removesuffix(".")
        try:
            if statement:
                _add_statement(program, seen, statement)
        except UserError as error:
            raise UserError(f"{source}, line {number}: {unpacked(str(error))}\n  {line.strip()}") from None
    if not program.extracted:
        raise UserError(f"{source} declares no relation. Begin with a line such as: relation parent")
    return program


def parse_rule(program: Program, text: str) -> Rule:
    head_text, separator, body_text = packed(text).strip().removesuffix(".").partition(":-")
    if not separator:
        raise UserError(f"expected a rule such as r(A, B) :- p(A, C), q(C, B), not {text!r}")
    variables: list[str] = []
    head = _atom(program, head_text, variables)
    body, unequal = _conjunction(program, body_text, variables)
    if any(atom.relation in program.negations for atom in (head, *body)):
        raise UserError(NEGATION_ON_TOP)
    return _checked(program, Rule(head, body, unequal))


def _checked(program: Program, rule: Rule) -> Rule:
    for relation, _, _ in rule.body:
        if program.derived.get(relation) == ANSWER:
            raise UserError(f"{program.relations[relation]} is an answer, which no rule may use. Declare it `derived`.")
    return rule


def _add_statement(program: Program, seen: _Seen, statement: str) -> None:
    statement = statement if statement.split()[0] == "learn" else packed(statement)  # a prompt keeps its quotes
    keyword, rest = (*statement.split(maxsplit=1), "")[:2]
    if keyword in KINDS and not rest.startswith("("):
        declare(program, seen.groups, keyword, rest)
    elif statement == "exclusive":
        program.exclusive = True
    elif keyword == "learn":
        _add_template(program, rest)
    elif keyword == "constraint":
        _add_constraint(program, rest)
    elif re.search(r"\bnot\s", statement):
        _add_negation(program, seen, statement)
    else:
        _add_clauses(program, seen, rest if keyword == "stated" else statement, stated=keyword == "stated")


def _add_template(program: Program, text: str) -> None:
    match = re.fullmatch(r'(\w+)(?:\s+"([^"]*)")?', text)
    if not match:
        raise UserError('expected: learn TEMPLATE, or learn TEMPLATE "prompt"')
    name, prompt = match.groups()
    if name not in TEMPLATES:
        raise UserError(f"there is no template {name}. {suggest(name, TEMPLATES)}")
    if name in program.prompts:
        raise UserError(f"the template {name} is learnt twice")
    if prompt is not None:
        slots = [f"r{number + 1}" for number in range(slot_count(name))]
        fields = re.findall(r"\{([^{}]*)\}", prompt)
        blank = "yes" if "yes" in fields else slots[-1]
        if set(fields) != {*slots, blank} or fields.count(blank) != 1:
            wanted = ", ".join(f"{{{slot}}}" for slot in slots)
            raise UserError(f"the prompt needs {wanted}; its one blank is {{yes}}, or else {{{slots[-1]}}}")
    program.prompts[name] = prompt


def _add_clauses(program: Program, seen: _Seen, text: str, stated: bool) -> None:
    weight_text, weighted, text = (part.strip() for part in text.rpartition("::"))
    if weighted and not (re.fullmatch(r"\d*\.?\d+([eE]-?\d+)?", weight_text) and float(weight_text) <= 1):
        raise UserError(f"a weight is a number from 0 to 1, not {weight_text!r}")
    weight = float(weight_text) if weighted else 1.0
    certain = not weighted and not stated
    call = INSTANCES.fullmatch(text)
    if call and call[1] in TEMPLATES:
        template, clauses = call[1], []
        for slots in instances(program, _slots(program, seen, template, call[2]), call[3] or ""):
            rule = _checked(program, instantiate(template, slots))
            # `learn` and the constraints on rules know only the extracted relations.
            origin = (template, slots) if max(slots) < program.extracted else (None, ())
            clauses.append(Clause(rule, weight, certain, stated, *origin))
        if not clauses:
            raise UserError("no relations meet these conditions")
    elif re.search(r"\)\s*where\s", text):
        raise UserError(f"`where` follows a template: {', '.join(TEMPLATES)}")
    else:
        clauses = [Clause(parse_rule(program, text), weight, certain, stated)]
    for clause in clauses:
        if clause.rule in seen.rules:
            raise UserError(f"the rule {program.format(clause)} stands twice")
        program.clauses.append(clause)
        seen.rules.add(clause.rule)
        seen.relations.update(atom.relation for atom in (clause.rule.head, *clause.rule.body))


def _slots(program: Program, seen: _Seen, template: str, text: str) -> list[Slot]:
    """From a text such as `p|q, r, S in family`."""
    slots: list[Slot] = []
    for slot in _split(text):
        named = re.fullmatch(r"([A-Z]\w*)\s+in\s+(.+)", slot)
        variable, listed = named.groups() if named else (None, slot)
        if variable and variable in (other.variable for other in slots):
            raise UserError(f"two slots have the variable {variable}")
        slots.append(Slot(variable, [r for name in _split(listed, "|") for r in _members(program, seen, name)]))
    if len(slots) != slot_count(template):
        raise UserError(f"{template} takes {slot_count(template)} relations, not {len(slots)}")
    if any(relation in program.negations for slot in slots for relation in slot.options):
        raise UserError(NEGATION_ON_TOP)
    return slots


def _members(program: Program, seen: _Seen, word: str) -> list[int]:
    name = unpacked(word)
    return seen.groups[name] if name in seen.groups and name not in program.numbers else [_relation(program, word)]


def _add_negation(program: Program, seen: _Seen, text: str) -> None:
    match = re.fullmatch(r"([^:]+):-\s*not\s+([^()]+\([^()]*\))", text)
    if not match:
        raise UserError("negation has one form, with no weight: p(A, B) :- not q(A, B)")
    variables: list[str] = []
    head, denied = (_atom(program, part, variables) for part in match.groups())
    if head[1:] != denied[1:]:
        raise UserError("both sides of a negation take the same variables in the same order")
    if head.relation in seen.relations or head.relation == denied.relation or denied.relation in program.negations:
        raise UserError(NEGATION_ON_TOP)
    if ANSWER in (program.derived.get(head.relation), program.derived.get(denied.relation)):
        raise UserError("an answer cannot stand in a negation")
    program.negations[head.relation] = denied.relation
    seen.relations.update((head.relation, denied.relation))


def _add_constraint(program: Program, text: str) -> None:
    premise, arrow, conclusion = (part.strip() for part in text.partition("->"))
    if not arrow:
        raise UserError("expected: constraint PREMISE -> CONCLUSION")
    call = CALL.fullmatch(premise)
    if call and call[1] in TEMPLATES:
        slots, sides = _split(call[2]), conclusion.split("==")
        if len(set(slots)) != slot_count(call[1]) or len(slots) != len(set(slots)) or len(sides) != 2:
            raise UserError(f"expected {slot_count(call[1])} different variables, then SUM == SUM")
        left, right = (_attribute_sum(program, side, slots) for side in sides)
        program.rule_constraints.append(RuleConstraint(call[1], left, right))
        return
    variables: list[str] = []
    body, unequal = _conjunction(program, premise, variables)
    bound = len(variables)
    parts = [] if conclusion == "false" else _split(conclusion, "|")
    alternatives = tuple(_atom(program, part, variables) for part in parts)
    if len(variables) > bound:
        raise UserError(f"the variable {variables[-1]} does not occur before the arrow")
    if derived := [atom.relation for atom in (*body, *alternatives) if atom.relation in program.derived]:
        raise UserError(f"a constraint is on extracted facts, and {program.relations[derived[0]]} is not extracted")
    program.fact_constraints.append(FactConstraint(body, unequal, alternatives))


def _attribute_sum(program: Program, text: str, slots: list[str]) -> tuple[tuple[str, int], ...]:
    terms = []
    for term in _split(text, "+"):
        call = CALL.fullmatch(term)
        if not call or call[2].strip() not in slots:
            raise UserError(f"expected ATTRIBUTE({slots[0]}), not {term!r}")
        for relation in program.positive_relations:
            value = program.attributes[relation].get(call[1])
            if value is None or ("+" in text and isinstance(value, str)):
                kind = "numeric attribute" if "+" in text else "attribute"
                raise UserError(f"the relation {program.relations[relation]} has no {kind} {call[1]}")
        terms.append((call[1], slots.index(call[2].strip())))
    return tuple(terms)


def _conjunction(
    program: Program, text: str, variables: list[str]
) -> tuple[tuple[Atom, ...], tuple[tuple[int, int], ...]]:
    parts = [part.strip() for part in re.split(r",(?![^()]*\))", text)]  # at the commas outside brackets
    atoms = tuple(_atom(program, part, variables) for part in parts if "!=" not in part)
    pairs = [_split(part, "!=") for part in parts if "!=" in part]
    if any(len(pair) != 2 or pair[0] == pair[1] for pair in pairs):
        raise UserError("!= stands between two different variables")
    unequal = [sorted(_variable(name, variables) for name in pair) for pair in pairs]
    if not 1 <= len(atoms) <= MAX_BODY_ATOMS:
        raise UserError(f"a body has 1 to {MAX_BODY_ATOMS} atoms, not {len(atoms)}")
    bound = {variable for atom in atoms for variable in atom[1:]}
    for number, name in enumerate(variables):
        if number not in bound:
            raise UserError(f"the variable {name} occurs in no atom of the body")
    return atoms, tuple(sorted({(a, b) for a, b in unequal}))


def _atom(program: Program, text: str, variables: list[str]) -> Atom:
    call = CALL.fullmatch(text.strip())
    names = _split(call[2]) if call else []
    if not call or len(names) != 2 or names[0] == names[1]:
        raise UserError(f"expected an atom over two different variables, as in r(A, B), not {text.strip()!r}")
    return Atom(_relation(program, call[1]), *(_variable(name, variables) for name in names))


def _variable(name: str, variables: list[str]) -> int:
    if not re.fullmatch(r"[A-Z]\w*", name):
        raise UserError(f"a variable begins with a capital letter; {name!r} does not")
    if name not in variables:
        variables.append(name)
    if len(variables) > len(VARIABLES):
        raise UserError(f"a statement has at most {len(VARIABLES)} variables")
    return variables.index(name)


def _relation(program: Program, word: str) -> int:
    name = unpacked(word)
    if name not in program.numbers:
        raise UserError(f"the relation {name} is not declared above. {suggest(name, program.relations)}")
    return program.numbers[name]


def _split(text: str, separator: str = ",") -> list[str]:
    return [part.strip() for part in text.split(separator)]
