import numpy as np
import pytest
from scipy.special import expit

from benchmarks.statistics import simulate
from harness.analysis import statistics
from harness.reporting.formats import Table, table_files


@pytest.mark.parametrize(("seeds", "seed_spread"), [(3, 0.0), (3, 0.15), (3, 0.6), (10, 0.15)])
def test_intervals_cover_and_equal_arms_are_rarely_called_different(seeds, seed_spread):
    covered, covered_difference, false_alarms = simulate(seeds, seed_spread, repeats=300, rows=300)
    assert 0.92 <= covered <= 0.995
    assert covered_difference >= 0.92
    assert false_alarms <= 0.07


def test_a_real_difference_is_found():
    rng = np.random.default_rng(0)
    ease = rng.normal(1, 2, 1000)
    better, worse = (rng.random((3, 1000)) < expit(ease + shift) for shift in (0.5, -0.5))
    difference = statistics.estimate(better.astype(float) - worse)
    assert difference.p_value < 0.05 and 0 < difference.low < difference.mean < difference.high


def test_too_few_seeds_give_no_interval():
    assert statistics.estimate(np.array([[1.0, 0], [1, 1]])) == (0.75, None, None, None)


def test_perfect_scores_still_have_an_interval():
    assert 0.95 < statistics.accuracy(np.ones((3, 100))).low < 0.99


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_names_stay_text_in_every_table():
    written = table_files(Table(["arm", "change"], [["=a|b_c & <d>", "-1.5"]]))
    assert written["csv"].splitlines()[1] == "'=a|b_c & <d>,-1.5"
    assert written["md"].splitlines()[2] == r"| =a\|b\_c \& \<d\> | -1.5 |"
    assert r"=a\textbar{}b\_c \& $<$d$>$ & -1.5 \\" in written["tex"]
