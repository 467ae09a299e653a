"""What runs in tensors, against the proof search and plain loops, on random batches. The GPU may be a pretend one."""

import contextlib
import dataclasses
import itertools
import math
import random

import numpy as np
import pytest
import torch

from benchmarks.pretend import pretend_cuda
from dsrlm.reasoner import engine, maxima
from dsrlm.reasoner.constraints import violation
from dsrlm.reasoner.encoding import encode
from dsrlm.reasoner.engine import Problem, answer
from dsrlm.reasoner.parser import parse_program
from dsrlm.reasoner.rounds import count_rounds
from dsrlm.reasoner.steps import JoinStep
from dsrlm.reasoner.tensors import weighted_shapes

HAS_GPU = torch.cuda.is_available()


def random_atom(rng, variables):
    return "{}({}, {})".format(rng.choice("pqr"), *rng.sample(variables, 2))


def random_body(rng, variables="ABCD"):
    """Any that has A and B, and the variables in it."""
    atoms = [random_atom(rng, variables) for _ in range(rng.randint(1, 3))]
    used = [variable for variable in variables if variable in "".join(atoms)]
    unequal = [f"{a} != {b}" for a, b in itertools.combinations(used, 2) if rng.random() < 0.25]
    return (", ".join(atoms + unequal), used) if used[:2] == ["A", "B"] else random_body(rng, variables)


def random_batch(seed, sizes=(2, 5, 3, 4), variables="ABCD", density=0.25):
    """Odd seeds have few different values, and so many ties."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    lines = ["relation p, q, r, n", *(line for line in ("exclusive", "n(A, B) :- not p(A, B)") if rng.random() < 0.4)]
    lines += {f"composite({', '.join(rng.choices('pqr', k=3))})": None for _ in range(rng.randint(0, 6))}
    lines += [f"{head}(A, B) :- {random_body(rng, variables)[0]}" for head in "pqr" if rng.random() < 0.7]
    for body, used in (random_body(rng, variables) for _ in range(3)):
        conclusion = " | ".join(random_atom(rng, used) for _ in range(rng.randint(0, 3))) or "false"
        lines += [f"constraint {body} -> {conclusion}", f"constraint {body.replace('p', 'q')} -> {conclusion}"]
    program = parse_program("\n".join(lines), "test")

    def values(shape, share):
        drawn = numbers.choice([0.3, 0.7, 1, 1], shape) if seed % 2 else numbers.random(shape)
        return torch.from_numpy(drawn * (numbers.random(shape) < share))

    facts = torch.zeros(len(sizes), max(sizes), max(sizes), 4, dtype=torch.float64)
    for story, size in enumerate(sizes):
        facts[story, :size, :size] = values((size, size, 4), density)
    weights = values((*[len(sizes)] * rng.randint(0, 1), len(program.clauses)), 0.85)
    queries = np.array([rng.choices(range(size), k=2) for size in sizes])
    return program, Problem(facts, np.array(sizes), queries, encode(program.clauses), weights)


def on_gpu(problem):
    return dataclasses.replace(problem, facts=problem.facts.to("cuda"), weights=problem.weights.to("cuda"))


def max_on_gpu(program, problem, best_only=False):
    with contextlib.nullcontext() if HAS_GPU else pretend_cuda():
        return answer(program, on_gpu(problem), "max", best_only=best_only).cpu()


def chain(text, links):
    """One story, whose question spans all its links."""
    program, size = parse_program(f"relation p, q, r, s, t\n{text}", "test"), len(links) + 1
    facts = torch.zeros(1, size, size, 5, dtype=torch.float64)
    facts[0, range(size - 1), range(1, size), 0] = torch.tensor(links, dtype=torch.float64)
    rules = encode(program.clauses)
    return program, Problem(facts, np.array([size]), np.array([(0, size - 1)]), rules, torch.ones(len(rules)))


@pytest.mark.parametrize("cells_at_once", [maxima.CELLS_AT_ONCE, 4 * 5**4])
def test_max_in_tensors_gives_what_the_search_does(cells_at_once, monkeypatch):
    monkeypatch.setattr(maxima, "CELLS_AT_ONCE", cells_at_once)
    monkeypatch.setattr(maxima, "MOST_FIRST_ROUNDS", 1)  # so that the test of being done decides
    monkeypatch.setattr(maxima, "ROUNDS_BETWEEN_READS", 1)
    for seed, best_only in itertools.product(range(30), (False, True)):
        program, problem = random_batch(seed)
        searched = answer(program, problem, "max", best_only=best_only)
        with monkeypatch.context() as patch:
            patch.delattr(engine, "answer_batch")
            in_tensors = max_on_gpu(program, problem, best_only)
        torch.testing.assert_close(in_tensors, searched, rtol=1e-14, atol=1e-15)
        assert not best_only or torch.equal(in_tensors[:, :3].argmax(1), searched[:, :3].argmax(1))


def test_a_search_that_stops_early_finds_the_likeliest_relation():
    for seed in range(100):
        program, problem = random_batch(seed, sizes=(7, 5, 6), density=0.1)
        whole, early = (answer(program, problem, "max", best_only=best_only) for best_only in (False, True))
        torch.testing.assert_close(early.amax(1), whole.amax(1), rtol=1e-10, atol=1e-10)
        torch.testing.assert_close(early[early > 0], whole[early > 0], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("negation", ["", "t(A, B) :- not p(A, B)"])
def test_rounding_does_not_choose_between_proofs_of_the_same_factors(negation):
    rules = f"composite(p, p, q)\ncomposite(q, p, s)\ncomposite(p, q, r)\n{negation}"
    for links in np.random.default_rng(0).random((20, 3)).tolist():
        program, problem = chain(rules, links)
        problem.facts[0, 0, 3, 4] = bool(negation)  # likelier than both, but never the answer to a question
        for answers in (answer(program, problem, "max", best_only=True), max_on_gpu(program, problem, best_only=True)):
            assert answers[0, 2] == answers[0, 3] == pytest.approx(math.prod(links))


def test_the_shorter_of_two_equal_proofs_wins():
    program, problem = chain("composite(p, p, q)", [1, 1])
    problem.facts[0, 0, 2, 4] = 1
    assert answer(program, problem, "max", best_only=True).argmax() == max_on_gpu(program, problem, True).argmax() == 4


def test_max_in_tensors_follows_a_long_chain_and_ends_on_a_cycle_just_above_one():
    program, problem = chain("implies(p, q)\ncomposite(q, p, q)\nsymmetric(q)", [0.9] * 30)
    problem.weights.add_(5e-7)
    assert max_on_gpu(program, problem)[0, 1] == pytest.approx(0.9**30)


@pytest.mark.parametrize("limit", ["CELLS_AT_ONCE", "CELLS_A_ROUND"])
def test_a_batch_too_large_for_tensors_is_searched(limit, monkeypatch):
    monkeypatch.setattr(maxima, limit, 26)
    monkeypatch.delattr(maxima, "best_products")
    assert max_on_gpu(*chain("composite(p, p, q)", [0.5, 0.5]))[0, 1] == 0.25


def rounds_by_trying(problem, story):
    size, weights = problem.sizes[story], problem.weights.expand(len(problem.sizes), -1)[story]
    steps = [JoinStep(*shape) for shape in weighted_shapes(problem.rules, weights)]
    known = problem.facts[story : story + 1].sign()
    for count in itertools.count():
        following = (known + sum(step.add(known, known) for step in steps)).sign()
        if torch.equal(following, known):
            return max(count, size - 2, 1)
        known = following


def test_rounds_are_counted_as_trying_them_would():
    beyond_the_least = 0
    for seed in range(150):
        _, problem = random_batch(seed, density=0.1)
        counts = count_rounds(problem.facts.numpy(), np.atleast_2d(problem.weights), problem.sizes, problem.rules)
        assert counts.tolist() == [rounds_by_trying(problem, story) for story in range(4)]
        beyond_the_least += (counts > (problem.sizes - 2).clip(1)).sum()
    assert beyond_the_least > 50


@pytest.mark.parametrize("size", [64, 65, 130])
@pytest.mark.parametrize("body", ["r(A, C), p(C, B), A != B", "p(A, C), r(C, B)", "r(A, C), p(C, D), s(B, D), C != B"])
def test_rounds_are_counted_for_more_entities_than_a_word_holds(size, body):
    """Each turn through the last two rules adds one link, or two. So the chain takes more than its least rounds."""
    rules = f"implies(p, q)\ninverse(p, s)\nimplies(q, t)\nimplies(t, r)\nq(A, B) :- {body}"
    _, problem = chain(rules, [1] * (size - 1))
    [count] = count_rounds(problem.facts.numpy(), np.ones((1, 5)), problem.sizes, problem.rules)
    assert count == 3 * (size // 2 if "D" in body else size - 1)


def test_a_story_has_the_same_sum_in_any_batch():
    for seed in range(40):
        program, problem = random_batch(seed)
        weights = problem.weights.expand(4, -1)
        for story, together in enumerate(answer(program, problem, "sum")):
            own, size = slice(story, story + 1), problem.sizes[story]
            facts = problem.facts[own, :size, :size]
            alone = Problem(facts, problem.sizes[own], problem.queries[own], problem.rules, weights[own])
            torch.testing.assert_close(answer(program, alone, "sum")[0], together, rtol=1e-12, atol=1e-15)


def violation_by_groundings(program, facts):
    satisfied = 1
    for constraint in program.fact_constraints:
        for entity in itertools.product(range(len(facts)), repeat=constraint.variables):
            violated = math.prod(facts[entity[a], entity[b], r] for r, a, b in constraint.body)
            violated *= all(entity[a] != entity[b] for a, b in constraint.unequal)
            for pair in {atom[1:] for atom in constraint.alternatives}:
                options = [facts[entity[a], entity[b], r] for r, a, b in constraint.alternatives if (a, b) == pair]
                violated *= max(0, 1 - sum(options)) if program.exclusive else math.prod(1 - p for p in options)
            satisfied *= 1 - violated
    return 1 - satisfied


def test_constraints_by_shape_match_a_loop_over_groundings():
    for seed in range(30):
        program, problem = random_batch(seed, sizes=(3, 2), density=0.3)
        facts = 0.6 * problem.facts
        expected = [violation_by_groundings(program, own) for own in facts.numpy()]
        np.testing.assert_allclose(violation(program, facts), expected, atol=1e-12)


@pytest.mark.skipif(HAS_GPU, reason="pretend tensors would stay in the caches that the real device uses")
@pytest.mark.parametrize("provenance", ["sum", "max"])
def test_a_training_step_waits_for_the_device_once(provenance):
    for seed in range(6):
        program, problem = random_batch(seed)
        with pretend_cuda() as counts:
            problem = on_gpu(problem)
            problem.facts.requires_grad_()
            counts.clear()
            (answer(program, problem, provenance).sum() + violation(program, problem.facts).sum()).backward()
        assert counts.syncs.total() == 1 and not counts.mix_ups


@pytest.mark.parametrize("value", [-0.1, 1.1, math.nan])
def test_impossible_values_are_refused_on_a_gpu(value):
    program, problem = chain("composite(p, p, q)", [0.5, 0.5])
    for wrong in ({"facts": problem.facts + value}, {"weights": problem.weights * value}):
        with pytest.raises(FloatingPointError, match="from 0 to 1"):
            max_on_gpu(program, dataclasses.replace(problem, **wrong))
