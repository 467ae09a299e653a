import numpy as np
import pytest

from benchmarks.statistics import Scenario, draw, each_alone, moderated, terms_for
from harness.analysis.comparisons import Verdict, compare
from harness.analysis.terms import Term

ROWS = 200
ARM = Term.of_arm("arm")


def answers(right, seeds=(0, 1, 2)):
    return {seed: (np.arange(ROWS) < right + seed).astype(float) for seed in seeds}


@pytest.mark.parametrize(
    ("arm", "rows", "incomplete", "verdict"),
    [
        (answers(150), {}, set(), Verdict.BETTER),
        (answers(50), {}, set(), Verdict.WORSE),
        (answers(101), {}, set(), Verdict.UNCLEAR),
        (answers(100), {}, set(), Verdict.UNCLEAR),
        (answers(150, seeds=(0, 1)), {}, set(), Verdict.TOO_FEW_SEEDS),
        (answers(150), {}, {"base"}, Verdict.LOST_SEED),
        (answers(150), {"arm": "other"}, set(), Verdict.UNPAIRED),
        (answers(150, seeds=(3, 4, 5)), {}, set(), Verdict.UNPAIRED),
    ],
)
def test_verdicts(arm, rows, incomplete, verdict):
    assert compare([ARM], {"base": answers(100), "arm": arm}, rows, incomplete)[0].verdict == verdict


def test_an_arm_with_no_result_yet_counts_in_the_correction_and_a_repeated_test_does_not():
    results = {"base": answers(100), "arm": answers(106)}
    reverse = Term("reverse", {"base": 1, "arm": -1})
    alone, among_two, repeated = (
        compare(terms, results)[0].p_value for terms in ([ARM], [ARM, Term.of_arm("later")], [ARM, reverse])
    )
    assert among_two == pytest.approx(2 * alone) and repeated == alone


@pytest.mark.parametrize("seeds", [3, 8])
def test_a_lone_arm_gets_the_paired_t_test(seeds):
    scenario, rng = Scenario([0.1, 0.3], seeds), np.random.default_rng(0)
    for _ in range(10):
        study = terms_for(scenario), draw(scenario, 0.03, 500, rng)
        assert moderated(*study)[0] == pytest.approx(each_alone(*study)[0], rel=0.03, abs=1e-3)


def test_no_interval_is_narrower_than_the_paired_t_tests():
    scenario, rng = Scenario([0.05] * 10, of_family=0.3, is_grid=True), np.random.default_rng(0)
    for _ in range(10):
        study = terms_for(scenario), draw(scenario, 0, 500, rng)
        assert all(
            ours.high >= own.high - 1e-9 for ours, own in zip(moderated(*study), each_alone(*study), strict=True)
        )


def test_the_order_of_the_arms_changes_nothing():
    scenario = Scenario([0.1, 0.2, 0.5, 0.1, 0.3])
    terms, tables = terms_for(scenario), draw(scenario, 0.08, 500, np.random.default_rng(0))
    reordered = moderated(terms[::-1], dict(reversed(tables.items())))[::-1]
    assert np.allclose(moderated(terms, tables), reordered)


def test_arms_whose_seeds_all_agree_are_judged_by_their_rows():
    results = {arm: dict.fromkeys(range(3), answers(right)[0]) for arm, right in (("base", 100), ("arm", 140))}
    mean, low, high, p_value = compare([ARM], results)[0].difference
    assert (mean, high - low) == pytest.approx((0.2, 2 * 1.97 * np.sqrt(0.2 * 0.8 / ROWS)), rel=0.01) and p_value < 1e-6
