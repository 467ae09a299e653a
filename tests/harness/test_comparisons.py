import numpy as np
import pytest

from harness.analysis.comparisons import Verdict, compare
from harness.analysis.curves import Curve, Predictions
from harness.analysis.statistics import Estimate

ROWS = 200


def curve(name, right, seeds=(0, 1, 2)):
    answers = {seed: ["yes"] * (right + seed) + ["no"] * (ROWS - right - seed) for seed in seeds}
    predictions = {seed: Predictions(np.full(ROWS, 2), ["yes"] * ROWS, answers[seed]) for seed in seeds}
    return Curve(name, Estimate(right / ROWS), {}, predictions)


@pytest.mark.parametrize(
    ("arm", "other_rows", "incomplete", "verdict"),
    [
        (curve("arm", 150), set(), set(), Verdict.BETTER),
        (curve("arm", 50), set(), set(), Verdict.WORSE),
        (curve("arm", 101), set(), set(), Verdict.UNCLEAR),
        (curve("arm", 150, seeds=(0, 1)), set(), set(), Verdict.TOO_FEW_SEEDS),
        (curve("arm", 150), set(), {"base"}, Verdict.LOST_SEED),
        (curve("arm", 150), {"arm"}, set(), Verdict.UNPAIRED),
        (curve("arm", 150, seeds=(3, 4, 5)), set(), set(), Verdict.UNPAIRED),
    ],
)
def test_verdicts(arm, other_rows, incomplete, verdict):
    base, compared = compare([curve("base", 100), arm], ["arm"], other_rows, incomplete)
    assert (base.verdict, compared.verdict) == (None, verdict)


def test_an_arm_with_no_result_yet_counts_in_the_correction():
    curves = [curve("base", 100), curve("arm", 110)]
    alone, among_two = (compare(curves, family, set(), set())[1].p_value for family in (["arm"], ["arm", "later"]))
    assert among_two == pytest.approx(2 * alone)
