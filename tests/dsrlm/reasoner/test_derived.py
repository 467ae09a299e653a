"""Derived relations, answers, conditions and quoted names."""

import contextlib
import itertools
import math
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.pretend import pretend_cuda
from dsrlm.reasoner import maxima
from dsrlm.reasoner.encoding import asked_mask, encode
from dsrlm.reasoner.engine import Problem, answer
from dsrlm.reasoner.explain import best_proof
from dsrlm.reasoner.names import written
from dsrlm.reasoner.parser import parse_program, parse_rule
from dsrlm.reasoner.program import TEMPLATES
from dsrlm.reasoner.steps import BlockStep
from dsrlm.utils.errors import UserError

LINE = parse_program(
    """
    relation step: x=-1..1
    derived total: x=-4..4
    answer behind: x=-1
    answer level: x=0
    answer "well ahead": x=1
    exclusive
    implies(S in step, T in total) where x(T) == x(S)
    composite(T in total, S in step, U in total) where x(U) == max(-4, min(4, x(T) + x(S)))
    0.9 :: implies(T in total, A in answer) where x(A) == sign(x(T))
    """,
    "line",
)


def problem_of(steps, doubt=0.0):
    """A chain from the first entity to the last."""
    size = len(steps) + 1
    facts = torch.zeros(1, size, size, len(LINE.relations), dtype=torch.float64)
    for place, step in enumerate(steps):
        facts[0, place, place + 1, :3] = doubt * torch.rand(3)
        facts[0, place, place + 1, step + 1] = 0.8
    weights = torch.tensor([clause.weight for clause in LINE.clauses], dtype=torch.float64)
    return Problem(facts, np.array([size]), np.array([(0, size - 1)]), encode(LINE.clauses), weights)


@pytest.mark.parametrize("provenance", ["sum", "max", "minmax", "topk"])
@given(st.lists(st.integers(-1, 1), min_size=1, max_size=7))
def test_the_answer_is_the_sign_of_the_sum(provenance, steps):
    expected = LINE.asked[int(np.sign(sum(steps))) + 1]
    value = 0.8 if provenance == "minmax" else 0.9 * 0.8 ** len(steps)
    for best_only in (False, True):
        answers = answer(LINE, problem_of(steps), provenance, best_only=best_only)[0]
        assert [r for r in LINE.asked if answers[r] > 0] == [expected]
        assert float(answers[expected]) == pytest.approx(value)


@pytest.mark.parametrize("provenance", ["sum", "max"])
def test_a_gpu_gives_what_the_cpu_does(provenance, monkeypatch):
    monkeypatch.setattr("dsrlm.reasoner.memory.Load.uses_table", lambda load, shape: False)
    problem = problem_of([1, -1, -1], doubt=0.1)
    with contextlib.nullcontext() if torch.cuda.is_available() else pretend_cuda():
        moved = replace(problem, facts=problem.facts.to("cuda"), weights=problem.weights.to("cuda"))
        answers = answer(LINE, moved, provenance, best_only=True).cpu()
    torch.testing.assert_close(answers, answer(LINE, problem, provenance, best_only=True))


def test_stopping_early_finds_the_best_answer_and_its_proof():
    torch.manual_seed(0)
    for steps in itertools.product((-1, 0, 1), repeat=3):
        problem, asked = problem_of(steps, doubt=0.7), torch.from_numpy(asked_mask(LINE, len(LINE.relations)))
        whole = answer(LINE, problem, "max")[0] * asked
        on_tensors = maxima.best_products(problem.facts, problem.queries, problem.rules, problem.weights, asked)
        for early in (answer(LINE, problem, "max", best_only=True)[0], on_tensors[0] * asked):
            assert early.argmax() == whole.argmax() and early.max() == pytest.approx(float(whole.max()))
        proof = best_proof(LINE, problem, int(whole.argmax()), "max", 1, likeliest=True)
        assert proof.value == pytest.approx(float(whole.max()))


def test_a_block_of_composites_gives_the_sums_and_gradients_of_single_rules(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr("dsrlm.reasoner.memory.Load.uses_table", lambda load, shape: False)
    problem, order = problem_of([1, 1, -1, 0], doubt=0.1), torch.randperm(len(LINE.clauses))
    assert BlockStep.fits(problem.rules[problem.rules[:, 2] >= 0])
    results = []
    for fits in (True, False):
        monkeypatch.setattr(BlockStep, "fits", staticmethod(lambda rules, fits=fits: fits))
        facts, weights = problem.facts.clone().requires_grad_(), torch.linspace(0.2, 1, len(order)).requires_grad_()
        answers = answer(LINE, replace(problem, facts=facts, rules=problem.rules[order], weights=weights), "sum")
        results.append([answers, *torch.autograd.grad(answers.square().sum(), (facts, weights))])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("conditions", "holds"),
    [
        ("x(C) == (x(A) + x(B)) % 3", lambda a, b, c: c == (a + b) % 3),
        ("-x(A) * 2 == abs(x(C)), x(B) != x(C)", lambda a, b, c: -a * 2 == abs(c) and b != c),
        ("x(C) + x(A) <= x(B), x(A) > 0", lambda a, b, c: c + a <= b and a > 0),
        ("x(C) == x(C) * x(B), kind(A) == whole", lambda a, b, c: c == c * b),
    ],
)
def test_conditions_choose_what_trying_every_instance_would(conditions, holds):
    text = f"relation n: x=-2..2, kind=whole\ncomposite(A in n, B in n, C in relation) where {conditions}"
    found = [tuple(slot - 2 for slot in clause.slots) for clause in parse_program(text, "test").clauses]
    assert found == [values for values in itertools.product(range(-2, 3), repeat=3) if holds(*values)]


def test_a_sum_over_a_large_family_does_not_try_every_instance():
    text = "relation n: x=1..101\ncomposite(A in n, B in n, C in n) where x(C) {} x(A) + x(B)"
    assert len(parse_program(text.format("=="), "test").clauses) == math.comb(101, 2)
    with pytest.raises(UserError, match="1,030,301 rules"):
        parse_program(text.format("<"), "test")


def test_only_extracted_relations_are_learnt_and_only_answers_asked():
    program = parse_program(f"{LINE.text}\nlearn composite", "test")
    assert program.answers == ("behind", "level", "well ahead") and program.extracted == 3
    assert len(program.candidates()) == len(LINE.clauses) + 3**3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("total[1](A, B) :- level(A, B)", "level is an answer"),
        ("implies(level, total[0])", "level is an answer"),
        ("relation late", "before the first"),
        ("constraint total[1](A, B) -> false", r"total\[1\] is not extracted"),
        ("derived step: x=5..6", "declared twice"),
    ],
)
def test_a_misuse_is_refused(line, message):
    with pytest.raises(UserError, match=message):
        parse_program(f"{LINE.text}\n{line}", "test")


def test_any_text_can_name_a_relation():
    rng = random.Random(0)
    parts = ["a", " b", ",", "(", ")", "#", '"', "\\", ":-", "::", "|", "!=", "->", " not ", "é", ".", "[1]", " in "]
    names = {"".join(rng.choices(parts, k=3)) for _ in range(200)}
    for name in (*names, *TEMPLATES, "not", "answer", "relation", "where", "in", "learn", "1"):
        program = parse_program(f"relation {written(name)}, z  # two\n0.5 :: inverse({written(name)}, z).", "test")
        [clause] = program.clauses
        assert program.relations == [name, "z"]
        assert parse_rule(program, program.format(replace(clause, template=None))) == clause.rule
