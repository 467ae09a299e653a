import numpy as np
import pytest

from benchmarks.statistics import SCENARIOS, accuracy_coverage, each_alone, moderated, simulate
from harness.analysis import statistics
from harness.reporting.formats import Table, table_files


@pytest.mark.parametrize(("seeds", "spread"), [(3, 0.0), (3, 0.15), (3, 0.6), (10, 0.15)])
def test_an_accuracys_interval_covers(seeds, spread):
    assert 0.92 <= accuracy_coverage(seeds, spread, repeats=400, rows=300) <= 0.995


@pytest.mark.parametrize("name", ["one arm at 1.0", "the base at 0.6", "5 x 2, two families, 0.3"])
def test_a_noisy_arm_is_covered_and_equal_arms_are_rarely_called_different(name):
    rates = simulate(SCENARIOS[name], moderated, repeats=100, rows=300)
    assert rates.false_alarms <= 0.07 and rates.coverage >= 0.92 and rates.worst_coverage >= 0.9


def test_moderation_finds_a_drop_that_each_arm_alone_mostly_misses():
    ours, alone = (simulate(SCENARIOS["12 arms"], method, repeats=50).power for method in (moderated, each_alone))
    assert ours > 0.6 and alone < 0.25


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
