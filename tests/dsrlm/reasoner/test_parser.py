import pytest

from dsrlm.reasoner.parser import parse_program, parse_rule
from dsrlm.reasoner.program import TEMPLATES, Clause, instantiate, slot_count
from dsrlm.utils.errors import UserError


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("p(A, B) :- r(A, B)", "r is not declared"),
        ("p(A, B) :- q(A, C)", "B occurs in no atom"),
        ("p(A, B) :- q(A, b)", "capital letter"),
        ("p(A, B) :- q(A, B), A != C", "C occurs in no atom"),
        ("p(A, B) :- q(A, C), q(C, D), q(E, B)", "at most 4 variables"),
        ("p(A, B) :- q(A, B), q(B, A), p(A, B), p(B, A)", "1 to 3 atoms"),
        ("1.5 :: symmetric(p)", "from 0 to 1"),
        ("composite(p, q)", "takes 3 relations"),
        ("p(A, B) :- q(A, B), not q(B, A)", "negation has one form"),
        ("p(A, B) :- n(A, B)", "negation stands on top"),
        ("learn composit", "Did you mean composite"),
        ('learn inverse "{r1} only"', "the prompt needs"),
        ("constraint p(A, B) -> q(B, C)", "C does not occur before"),
        ("constraint inverse(X, Y) -> rank(X) == rank(Y)", "no attribute rank"),
        ("relation p", "declared twice"),
        ("symmetric(p|p)", "stands twice"),
        ("relation r: x=2..1", "range of x is empty"),
        ("derived d: x=0..40, y=0..40", "over 1,000 relations"),
        ("relation line manager", "in double quotes"),
        ('symmetric("a, b")', "a, b is not declared"),
        ("symmetric(X in p) where rank(X) == 1", "p has no attribute rank"),
        ("symmetric(X in p) where 1 == 2", "no relations meet"),
        ("symmetric(X in p) where 1 % 0 == 2", "cannot be worked out"),
        ("symmetric(X in p) where 1 = 2", "expected conditions"),
        ("symmetric(X in p) where open(1) == 2", "cannot stand in a condition"),
        ("inverse(X in p, X in q)", "two slots have the variable X"),
        ("p(A, B) :- q(A, B) where 1 == 1", "follows a template"),
        ("hello world", "expected a rule"),
    ],
)
def test_a_faulty_line_is_refused_with_its_number(line, message):
    with pytest.raises(UserError, match=f"mine.dsr, line 4: .*{message}"):
        parse_program(f"relation p, q, n\r\n\r\nn(A, B) :- not q(A, B)  # closed\r\n{line}", "mine.dsr")


@pytest.mark.parametrize(
    ("template", "meaning"),
    [
        ("composite", "r(X, Z) :- p(X, Y), q(Y, Z), X != Z"),
        ("transitive", "p(X, Z) :- p(X, Y), p(Y, Z)"),
        ("symmetric", "p(Y, X) :- p(X, Y)"),
        ("inverse", "q(Y, X) :- p(X, Y)"),
        ("implies", "q(X, Y) :- p(X, Y)"),
    ],
)
def test_templates_mean_what_the_paper_says(template, meaning):
    program = parse_program("relation p, q, r", "test")
    rule = instantiate(template, (0, 1, 2)[: slot_count(template)])
    assert rule == parse_rule(program, meaning) == parse_rule(program, program.format(Clause(rule)))


def test_learning_does_not_see_the_given_table():
    lines = ["relation p, q", *(f"learn {template}" for template in TEMPLATES), "0.9 :: composite(p|q, p, q)"]
    program = parse_program("\n".join(lines), "test")
    assert len(program.clauses) == 2
    assert [clause.weight for clause in program.candidates()] == [0] * (8 + 2 + 2 + 4 + 2)
