"""What the trials alone say of each setting, against planted effects."""

from pathlib import Path

import numpy as np
import pytest

from dsrlm.plugins.loading import schema_of
from harness.analysis.estimates import estimate_effects
from harness.reporting.sentences import about_estimates
from harness.search.cube import Cube
from harness.spec.space import parse_space
from tests.harness.test_search import curve, trial

WRITTEN = {"loss.w1": {"low": 0.1, "high": 1}, "loss.w2": {"low": 0, "high": 1}, "optim.toggle_period": [0, 1, 10]}
SPACE = parse_space(WRITTEN, Path(), schema_of())
WINNER = {"loss.w1": 0.5, "loss.w2": 0.9, "optim.toggle_period": 0}


def estimates(score, count=40, seed=0, is_pruned=lambda point: False, winner=WINNER):
    """Pruned trials end after a quarter, where every score is a quarter of its last."""
    rng, cube = np.random.default_rng(seed), Cube(SPACE)
    trials = []
    for number, point in enumerate([winner, *map(cube.point, rng.random((count - 1, 3)))]):
        state, done = ("pruned", 2) if is_pruned(point) else ("complete", 8)
        trials.append(trial(number, point, state, curve(score(point) + 0.02 * rng.normal(), done)))
    return estimate_effects(SPACE, trials, trials[0])


def toggled(point):
    return 0.2 if point["optim.toggle_period"] == 10 else 0.55


def found(estimated):
    return {term for term, (_, low, high, _) in estimated.terms if not low <= 0 <= high}


def test_a_large_effect_is_found_with_its_size_and_no_other():
    estimated = estimates(toggled)
    mean, low, high, _ = dict(estimated.terms)["optim.toggle_period=10"]
    assert low < -0.35 < high and mean == pytest.approx(-0.35, abs=0.03)
    assert found(estimated) == {"optim.toggle_period=10"} and estimated.progress == 1


def test_no_effect_is_seldom_found():
    alarms = [len(found(estimates(lambda point: 0.5, seed=seed))) for seed in range(40)]
    assert sum(alarms) <= 0.05 * 6 * 40


def test_an_interaction_shows_where_it_holds():
    def only_with_much_w2(point):
        return 0.6 - 0.4 * point["loss.w2"] * (point["optim.toggle_period"] == 10)

    _, low, high, _ = dict(estimates(only_with_much_w2).terms)["optim.toggle_period=10"]
    assert low < -0.36 < high < -0.2
    assert not found(estimates(only_with_much_w2, winner=WINNER | {"loss.w2": 0.0}))


def test_an_effect_that_only_pruned_trials_saw_is_found():
    estimated = estimates(toggled, is_pruned=lambda point: point["optim.toggle_period"] == 10)
    _, low, high, _ = dict(estimated.terms)["optim.toggle_period=10"]
    assert low < -0.35 / 4 < high < 0 and "after 25% of a training" in about_estimates(estimated)


def test_diverged_trials_count_as_the_worst_and_an_untried_choice_gets_no_number():
    points = [WINNER | {"loss.w1": 0.1 + n / 20, "optim.toggle_period": n % 3 // 2} for n in range(18)]
    trials = [
        trial(n, point, "diverged")
        if point["optim.toggle_period"]
        else trial(n, point, reports=curve(point["loss.w1"]))
        for n, point in enumerate(points)
    ]
    terms = dict(estimate_effects(SPACE, trials, trials[-2]).terms)
    assert terms["optim.toggle_period=1"].high < 0 and terms["optim.toggle_period=10"] == "no trial had it"


def test_too_few_trials_give_no_estimate():
    estimated = estimates(toggled, count=9)
    assert not estimated.terms and "too few" in about_estimates(estimated)


def test_trials_that_validate_at_different_points_give_no_estimate():
    once, often = {"reports": curve(0.9, 1, 1)}, {"state": "pruned", "reports": curve(0.9, 1, 8)}
    trials = [trial(n, WINNER | {"optim.toggle_period": n % 2}, **(often if n % 2 else once)) for n in range(20)]
    estimated = estimate_effects(SPACE, trials, trials[0])
    assert not estimated.terms and "different points" in about_estimates(estimated)
