"""The paths that large problems take, against those of small ones, which test_oracles checks."""

import numpy as np
import pytest
import torch

from dsrlm.reasoner import constraints, joins, memory, sums
from dsrlm.reasoner.encoding import encode
from dsrlm.reasoner.engine import Problem, answer
from dsrlm.reasoner.parser import parse_program, parse_rule

SIZES = np.array([3, 6, 2, 5])
PROGRAM = """
relation p, q, r
composite(p|q, q|r, p|r)
inverse(p, q)
r(A, B) :- p(D, B), q(A, C), r(C, D), B != C, A != D
q(A, B) :- p(A, C), p(D, B), C != D
constraint p(A, B) -> q(B, A) | r(B, A)
constraint q(A, B), r(B, C), A != C -> p(A, C) | p(C, B)
constraint p(A, B), q(C, D), r(D, B) -> false
"""


def random_facts(seed):
    torch.manual_seed(seed)
    real = torch.arange(SIZES.max()) < torch.from_numpy(SIZES)[:, None]
    present = (torch.rand(4, 6, 6, 3) < 0.4) & real[:, :, None, None] & real[:, None, :, None]
    return present, torch.rand(int(present.sum()), dtype=torch.float64).mul(0.4).requires_grad_()


def with_gradients(result, inputs):
    for tensor in inputs:
        tensor.grad = None
    result.backward(torch.linspace(1, 2, result.numel()).view_as(result).double())
    return result, [tensor.grad for tensor in inputs]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("own_weights", [False, True])
def test_sum_story_by_story_equals_sum_together(seed, exclusive, own_weights, monkeypatch):
    program = parse_program(PROGRAM + "exclusive" * exclusive, "test")
    present, values = random_facts(seed)
    weights = torch.rand(*[4] * own_weights, len(program.clauses), dtype=torch.float64).requires_grad_()
    queries = np.array([(0, 2), (5, 1), (1, 0), (2, 3)])

    def solved():
        facts = values.new_zeros(present.shape).masked_scatter(present, values)
        problem = Problem(facts, SIZES, queries, encode(program.clauses), weights)
        return with_gradients(answer(program, problem, "sum"), (values, weights))

    together = solved()
    assert together[1][1].any()
    for module, name in (
        (sums, "TOGETHER_BYTES"),
        (sums, "KEPT_BYTES"),
        (memory, "SMALL_TABLE"),
        (memory, "CELLS_A_RULE"),
    ):
        monkeypatch.setattr(module, name, 0)
        torch.testing.assert_close(solved(), together, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("at_once", [1, 80, 500])
def test_constraints_in_slices_equal_constraints_whole(at_once, monkeypatch):
    program, (present, values) = parse_program(PROGRAM, "test"), random_facts(0)

    def violated():
        facts = values.new_zeros(present.shape).masked_scatter(present, values)
        return with_gradients(constraints.violation(program, facts, SIZES.tolist()), [values])

    whole = violated()
    monkeypatch.setattr(constraints, "GROUNDINGS_AT_ONCE", at_once)
    torch.testing.assert_close(violated(), whole, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("body", ["p(A, C), p(D, B), p(C, D)", "p(A, C), p(D, B), C != D", "p(C, D), p(B, D), p(A, C)"])
def test_a_chain_is_joined_two_variables_at_a_time_however_it_is_written(body):
    rule = parse_rule(parse_program("relation p", "test"), f"p(A, B) :- {body}")
    assert {len(join.kept) for join in joins.plan_joins(rule.shape)} == {2}
