"""The likeliest proof of one answer, as a tree."""

from dataclasses import dataclass

import numpy as np

from dsrlm.reasoner.encoding import asked_mask
from dsrlm.reasoner.engine import Problem
from dsrlm.reasoner.program import Program
from dsrlm.reasoner.provenances import PROVENANCES
from dsrlm.reasoner.search import NO_STOP, search
from dsrlm.reasoner.triggers import plan_triggers


@dataclass(frozen=True)
class Proof:
    relation: int
    subject: int
    object: int
    value: float
    rule: int | None = None  # a row of the problem's rules; None for a fact
    premises: tuple["Proof", ...] = ()


def best_proof(
    program: Program, problem: Problem, relation: int, provenance: str, k: int, likeliest: bool = False
) -> Proof | None:
    """For the problem's first story. Under `sum`, this is the largest term of the sum.

    If the relation is known to be the likeliest, the search can most often stop at the pair's first proof.
    """
    facts = np.ascontiguousarray(problem.facts[0].detach().double().cpu().numpy().transpose(2, 0, 1))
    groups = np.ascontiguousarray(problem.disjunctions(program)[0].transpose(2, 0, 1))
    weights = np.atleast_2d(problem.weights.detach().double().cpu().numpy())[0]
    plan = plan_triggers(problem.rules, *facts.shape[:2])
    mode = PROVENANCES[provenance].search_mode
    arguments = (facts, groups, problem.sizes[0], problem.rules, weights, plan, mode, k)
    atom = int(np.ravel_multi_index((relation, *problem.queries[0]), facts.shape))
    asked = asked_mask(program, len(facts))
    proofs = search(*arguments, atom % facts[0].size if likeliest else NO_STOP, asked)
    if likeliest and not proofs.settled[atom]:
        proofs = search(*arguments, NO_STOP, asked)
    if not proofs.settled[atom]:
        return None

    # With no recursion, as a proof can be deeper than Python's stack. A part that is used twice is built once.
    root = int(proofs.ranked[atom, 0])
    built: dict[int, Proof] = {}
    pending = [root]
    while pending:
        item = pending[-1]
        rule, *children = proofs.origin[item].tolist()
        if missing := [child for child in children if child >= 0 and child not in built]:
            pending.append(missing[0])
            continue
        relation, subject, obj = map(int, np.unravel_index(item // proofs.width, facts.shape))
        premises = [built[child] for child in children if child >= 0]
        premises.sort(key=lambda premise: premise.subject != subject)
        value = float(proofs.value[item])
        built[pending.pop()] = Proof(relation, subject, obj, value, None if rule < 0 else rule, tuple(premises))
    return built[root]
