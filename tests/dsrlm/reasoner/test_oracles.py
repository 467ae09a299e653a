"""Each provenance against a slow and obvious computation, on random general programs."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dsrlm.reasoner.constraints import violation
from dsrlm.reasoner.encoding import encode
from dsrlm.reasoner.engine import Problem, answer
from dsrlm.reasoner.parser import parse_program
from dsrlm.utils.errors import UserError

RELATIONS = "pq"
BODIES = [
    "{}(B, A)",
    "{}(A, C), {}(C, B), A != B",
    "{}(C, A), {}(C, B)",
    "{}(A, B), {}(B, A)",
    "{}(A, C), {}(D, B), C != D",
    "{}(A, C), {}(B, C), {}(B, A), A != C",
    "{}(D, B), {}(A, C), {}(C, D), B != C, A != D",
]
relation = st.sampled_from(RELATIONS)
rule_texts = st.builds(
    lambda body, head, *names: f"{head}(A, B) :- {body.format(*names)}", st.sampled_from(BODIES), *[relation] * 4
)
cells = st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 1))


@st.composite
def worlds(draw):
    rng = draw(st.randoms(use_true_random=True))
    rules = draw(st.lists(rule_texts, min_size=1, max_size=3, unique=True))
    facts = {cell: rng.uniform(0.1, 0.9) for cell in draw(st.lists(cells, min_size=3, max_size=6, unique=True))}
    lines = [f"{rng.uniform(0.1, 0.9)} :: {rule}" for rule in rules]
    return parse_program("\n".join(["relation p, q", *lines]), "test"), facts


def problem_of(program, facts, size=3, query=(0, 1)):
    tensor = torch.zeros(1, size, size, len(program.relations), dtype=torch.float64)
    for cell, p in facts.items():
        tensor[0][cell] = p
    weights = torch.tensor([clause.weight for clause in program.clauses], dtype=torch.float64)
    return Problem(tensor, np.array([size]), np.array([query]), encode(program.clauses), weights)


def groundings(rule):
    count = 1 + max(max(atom[1:]) for atom in rule.body)
    for entity in itertools.product(range(3), repeat=count):
        if all(entity[a] != entity[b] for a, b in rule.unequal):
            head, *body = ((entity[a], entity[b], r) for r, a, b in (rule.head, *rule.body))
            yield head, body


def fixpoint(facts, ground_rules, combine):
    known = dict(facts)
    while True:
        before = dict(known)
        for weight, head, body in ground_rules:
            if all(atom in known for atom in body):
                known[head] = max(known.get(head, 0), combine([weight, *(known[atom] for atom in body)]))
        if known == before:
            return known


def ground(clauses):
    return [(clause.weight, head, body) for clause in clauses for head, body in groundings(clause.rule)]


@given(worlds())
def test_topk_with_every_proof_is_the_sum_over_possible_worlds(world):
    program, facts = world
    expected = np.zeros(2)
    for on in itertools.product((True, False), repeat=len(program.clauses)):
        rules = ground(itertools.compress(program.clauses, on))
        for true in itertools.product((True, False), repeat=len(facts)):
            inputs = zip([*(c.weight for c in program.clauses), *facts.values()], on + true, strict=True)
            known = fixpoint(dict.fromkeys(itertools.compress(facts, true), 1), rules, max)
            expected += math.prod(p if holds else 1 - p for p, holds in inputs) * np.array(
                [(0, 1, r) in known for r in (0, 1)]
            )
    np.testing.assert_allclose(answer(program, problem_of(program, facts), "topk", k=512)[0], expected, atol=1e-12)


@pytest.mark.parametrize(("provenance", "combine"), [("max", math.prod), ("minmax", min)])
@given(worlds())
def test_best_proofs_match_naive_iteration(provenance, combine, world):
    program, facts = world
    known = fixpoint(facts, ground(program.clauses), combine)
    expected = [known.get((0, 1, r), 0) for r in (0, 1)]
    np.testing.assert_allclose(answer(program, problem_of(program, facts), provenance)[0], expected)
    assert answer(program, problem_of(program, facts), provenance, best_only=True).max() == pytest.approx(max(expected))


@given(worlds())
def test_sum_matches_a_loop_over_groundings(world):
    program, facts = world
    known = dict(facts)
    for round_number in itertools.count():
        total = dict(facts)
        for weight, head, body in ground(program.clauses):
            if all(atom in known for atom in body):
                total[head] = min(1, total.get(head, 0) + weight * math.prod(known[atom] for atom in body))
        if round_number and set(total) == set(known):
            break
        known = total
    np.testing.assert_allclose(
        answer(program, problem_of(program, facts), "sum")[0], [known.get((0, 1, r), 0) for r in (0, 1)]
    )


def dense_case(seed, size, stories=1):
    """Too large for the wide search of small problems, and with more inputs than one machine word."""
    torch.manual_seed(seed)
    program = parse_program("relation a, b, c\nexclusive\nlearn composite", "test")
    facts = torch.rand(stories, size, size, 4, dtype=torch.float64).mul(4).softmax(-1)[..., :3]
    facts = facts * (1 - torch.eye(size))[..., None]
    facts[:, 0, 1] = 0
    rules = encode(program.candidates())
    return program, Problem(facts, np.full(stories, size), np.array([(0, 1)] * stories), rules, torch.rand(27).double())


@pytest.mark.parametrize("provenance", ["sum", "max", "minmax", "topk"])
def test_gradients_match_finite_differences(provenance):
    program, problem = dense_case(0, size=4, stories=2)
    stated = problem.facts > 0

    def answers(values, weights):
        facts = torch.zeros_like(problem.facts).masked_scatter(stated, values)
        return answer(program, Problem(facts, problem.sizes, problem.queries, problem.rules, weights), provenance)

    for weights in (problem.weights, torch.rand(2, 27).double()):
        assert torch.autograd.gradcheck(answers, (problem.facts[stated].requires_grad_(), weights.requires_grad_()))


@pytest.mark.parametrize("seed", range(5))
def test_topk_on_a_large_problem_finds_the_best_one_step_proofs(seed):
    program, problem = dense_case(seed, size=9)
    facts = torch.zeros_like(problem.facts)
    facts[0, 0, 2:], facts[0, 2:, 1] = problem.facts[0, 0, 2:], problem.facts[0, 2:, 1]
    weights = problem.weights.view(3, 3, 3)
    got = answer(program, Problem(facts, problem.sizes, problem.queries, problem.rules, problem.weights), "topk")[0]
    for r3 in range(3):
        proofs = [
            {("in", y, r1): facts[0, 0, y, r1], ("out", y, r2): facts[0, y, 1, r2], (r1, r2): weights[r1, r2, r3]}
            for y, r1, r2 in itertools.product(range(2, 9), range(3), range(3))
        ]
        best = sorted(proofs, key=lambda proof: -math.prod(proof.values()))[:3]
        subsets = (subset for n in (1, 2, 3) for subset in itertools.combinations(best, n))
        expected = sum(
            (-1) ** (len(s) + 1) * math.prod({k: p for proof in s for k, p in proof.items()}.values()) for s in subsets
        )
        assert got[r3] == pytest.approx(float(expected))


@pytest.mark.parametrize("provenance", ["sum", "max", "minmax", "topk"])
def test_a_long_cycle_ends_and_is_not_cut_short(provenance):
    program = parse_program(
        "relation edge, path\npath(A, B) :- edge(A, B)\npath(A, B) :- path(A, C), edge(C, B)", "test"
    )
    ring = {(a, (a + 1) % 40, 0): 0.9 for a in range(40)}
    p = answer(program, problem_of(program, ring, size=40, query=(0, 39)), provenance)[0, 1]
    assert p == pytest.approx(0.9 if provenance == "minmax" else 0.9**39, rel=0.02)


def test_general_rules_and_negation_match_problog():
    from problog import get_evaluatable
    from problog.program import PrologString

    rules = [
        "0.7 :: p(A, B) :- q(C, A), q(C, B), A != B",
        "0.6 :: s(A, B) :- p(A, C), q(D, C), p(B, D)",
        "0.9 :: p(A, B) :- p(B, A)",
    ]
    program = parse_program("\n".join(["relation p, q, s, n", *rules, "n(A, B) :- not s(A, B)"]), "test")
    facts = {(2, 0, 1): 0.8, (2, 3, 1): 0.5, (1, 2, 0): 0.4, (3, 1, 1): 0.3, (3, 0, 1): 0.65, (1, 3, 0): 0.2}
    source = [f"{p}::{RELATIONS[r]}({a},{b})." for (a, b, r), p in facts.items()]
    for number, rule in enumerate(rules):
        weight, clause = rule.replace("!=", "\\=").split(" :: ")
        source += [f"{weight}::on{number}.", f"{clause}, on{number}."]
    source += ["n :- \\+s(0,1).", "query(p(0,1)). query(s(0,1)). query(n)."]
    expected = {str(q): p for q, p in get_evaluatable().create_from(PrologString("\n".join(source))).evaluate().items()}
    assert 0 < expected["s(0,1)"] < 1
    got = answer(program, problem_of(program, facts, size=4), "topk", k=1000)[0]
    np.testing.assert_allclose(got, [expected["p(0,1)"], 0, expected["s(0,1)"], expected["n"]])


def test_the_probability_of_a_violation():
    text = "relation p, q, r\nexclusive\nconstraint p(A, B) -> q(B, A) | r(B, A)\n"
    text += "constraint q(A, B), q(B, C), A != C -> false"
    program = parse_program(text, "test")
    facts = problem_of(program, {(0, 1, 0): 0.8, (1, 0, 1): 0.5, (1, 0, 2): 0.2, (0, 2, 1): 0.4, (0, 1, 1): 0.1}).facts
    assert violation(program, facts).item() == pytest.approx(1 - (1 - 0.8 * 0.3) * (1 - 0.5 * 0.4))


def test_limits_and_impossible_values_are_refused():
    program = parse_program("relation p\nsymmetric(p)", "test")
    with pytest.raises(UserError, match="limit is 200"):
        answer(program, problem_of(program, {}, size=201), "max")
    with pytest.raises(FloatingPointError):
        answer(program, problem_of(program, {(0, 1, 0): math.nan}), "max")
