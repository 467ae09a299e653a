"""What Optuna is given, and what it then decides, on made-up trials."""

import statistics
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.visualization import matplotlib as plots
from scipy import stats

from dsrlm.plugins.loading import schema_of
from dsrlm.training.progress import Report
from dsrlm.utils.errors import UserError
from harness.record.types import Job
from harness.search import as_study, gaussian_process
from harness.search.cube import Cube
from harness.search.forecast import Prior
from harness.search.gaussian_process import GaussianProcess, Inputs, fit_kernel
from harness.search.pruner import should_prune
from harness.search.strategy import Strategy
from harness.spec.schema import Search
from harness.spec.space import holds, parse_space

RANGE = parse_space({"loss.w2": {"low": 0, "high": 1}}, Path(), schema_of())
MIXED = parse_space(
    {
        "loss.w2": {"low": 0.01, "high": 1, "log": True},
        "rules.samples": [150, "all"],
        "reasoner.provenance": ["sum", "topk"],
        "reasoner.k": {"low": 1, "high": 5, "when": {"reasoner.provenance": "topk"}},
    },
    Path(),
    schema_of(),
)


def curve(score, done=8, of=8):
    return tuple(Report(step, step / of, 0.0, {"val/accuracy": score * step / of}) for step in range(1, done + 1))


def trial(number, params, state="complete", reports=(), **fields):
    return Job(arm="base", kind="trial", number=number, params=params, state=state, reports=reports, **fields)


def next_point(space, trials, **search):
    return Strategy(space, Prior(), Search(**search)).next_point(trials)


def peaked_at_half(count):
    values = [(number + 0.5) / count for number in range(count)]
    return [trial(n, {"loss.w2": value}, reports=curve(1 - abs(value - 0.5))) for n, value in enumerate(values)]


def test_optuna_gets_each_state_and_the_real_values():
    params = {"loss.w2": 0.5, "rules.samples": "all", "reasoner.provenance": "topk", "reasoner.k": 2}
    done = {"complete": 8, "pruned": 3, "running": 2, "diverged": 1, "failed": 0}
    study = as_study(MIXED, [trial(n, params, state, curve(0.8, done[state])) for n, state in enumerate(done)])
    assert [one.state.name for one in study.trials] == ["COMPLETE", "PRUNED", "RUNNING", "FAIL", "FAIL"]
    assert [one.user_attrs["state"] for one in study.trials] == list(done)
    assert [one.value for one in study.trials] == [0.8, pytest.approx(0.3), None, None, None]
    assert study.trials[1].intermediate_values == pytest.approx({125: 0.1, 250: 0.2, 375: 0.3})
    assert (study.best_trial.number, study.best_params) == (0, params)
    assert study.best_trial.distributions == {
        "loss.w2": FloatDistribution(0.01, 1, log=True),
        "rules.samples": CategoricalDistribution([150, "all"]),
        "reasoner.provenance": CategoricalDistribution(["sum", "topk"]),
        "reasoner.k": IntDistribution(1, 5),
    }


def test_choices_that_optuna_would_confuse_are_refused():
    with pytest.raises(UserError):
        parse_space({"rules.samples": [1, True]}, Path(), schema_of())


def test_trainings_of_different_lengths_have_the_same_steps():
    short, long = as_study({}, [trial(0, {}, reports=curve(1, 2, 2)), trial(1, {}, reports=curve(1, 24, 24))]).trials
    assert short.intermediate_values == {500: 0.5, 1000: 1}
    assert short.intermediate_values.items() < long.intermediate_values.items()


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_optunas_plots_draw():
    trials = []
    for number in range(16):
        point = next_point(MIXED, trials)
        state = ("complete", "pruned", "complete", "diverged")[number % 4]
        reports = curve(point["loss.w2"], 8 if state == "complete" else 1)
        trials.append(trial(number, point, state, reports, started=1e9 + number, updated=1e9 + number + 1))
    study = as_study(MIXED, trials)
    for plot in (plots.plot_optimization_history, plots.plot_intermediate_values, plots.plot_timeline):
        assert plot(study).has_data()
    assert plots.plot_param_importances(study).has_data()
    assert all(axes.has_data() for axes in plots.plot_slice(study))
    pyplot.close("all")


@pytest.mark.parametrize(
    ("pruner", "score", "stopped_at"),
    [
        ("halving", 0.85, []),
        ("halving", 0.55, [1, 3]),
        ("median", 0.55, []),
        ("median", 0.45, [1, 2, 3, 4, 5, 6, 7]),
        ("none", 0.0, []),
    ],
)
def test_a_pruner_keeps_its_share(pruner, score, stopped_at):
    rivals = [trial(number, {}, reports=curve(number / 10)) for number in range(1, 10)]
    assert [step for step in range(1, 9) if should_prune(curve(score, step), rivals, pruner)] == stopped_at


def test_halving_counts_running_rivals_but_no_diverged_one_and_needs_two():
    running, diverged = (trial(0, {}, state, curve(0.9, 2)) for state in ("running", "diverged"))
    assert should_prune(curve(0.1, 1), [running, running], "halving")
    assert not should_prune(curve(0.1, 1), [running, diverged], "halving")


@pytest.mark.parametrize("sampler", ["gp", "tpe"])
def test_trials_that_run_at_once_spread(sampler):
    def spread(state, seed):
        """Of 8 suggestions, each made beside the earlier ones in that state."""
        trials = peaked_at_half(12)
        for number in range(12, 20):
            trials.append(trial(number, next_point(RANGE, trials, seed=seed, sampler=sampler), state))
        return statistics.stdev(job.params["loss.w2"] for job in trials[12:])

    seen, unseen = (statistics.fmean(spread(state, seed) for seed in range(5)) for state in ("running", "failed"))
    assert seen > 1.5 * unseen


@pytest.mark.parametrize("fate", [{"state": "diverged"}, {"state": "failed", "own_fault": True}])
@pytest.mark.parametrize("sampler", ["gp", "tpe"])
def test_a_search_keeps_away_from_where_trials_are_lost(fate, sampler):
    """The score rises up to a cliff, so a search that did not see the lost trials would keep going over it."""
    trials = []
    for number in range(40):
        point = next_point(RANGE, trials, sampler=sampler)
        fields = fate if point["loss.w2"] > 0.5 else {"reports": curve(point["loss.w2"])}
        trials.append(trial(number, point, **fields))
    assert sum(job.params["loss.w2"] > 0.5 for job in trials[20:]) < 10
    assert len({job.params["loss.w2"] for job in trials}) == 40


def test_the_median_still_prunes_after_many_pruned_trials():
    complete = [trial(n, {}, reports=curve(0.9)) for n in range(2)]
    pruned = [trial(n, {}, "pruned", curve(0.5, 1)) for n in range(2, 60)]
    assert should_prune(curve(0.1, 1), [*complete, *pruned], "median")


def test_a_step_that_no_float_holds_keeps_the_end_of_its_range():
    space = parse_space({"loss.w2": {"low": 0, "high": 1, "step": 1 / 11}}, Path(), schema_of())
    assert as_study(space, [trial(0, {"loss.w2": 1.0}, reports=curve(1))]).best_params == {"loss.w2": 1.0}


def test_every_place_in_the_cube_is_a_point_of_the_space_and_leads_back_there():
    written = {
        "train.batch_size": {"low": 1, "high": 64, "log": True},
        "loss.w1": {"low": 0.1, "high": 0.75, "step": 0.1},
        "optim.rule_lr": [0.3, 0.001, 0.03, 0.01],
    }
    space = parse_space(written, Path(), schema_of()) | MIXED
    cube = Cube(space)
    positions = cube.snapped(np.random.default_rng(0).uniform(-0.2, 1.2, (500, len(space))))
    points = [cube.point(position) for position in positions]
    assert all(holds(space, point) for point in points)
    assert all(("reasoner.k" in point) == (point["reasoner.provenance"] == "topk") for point in points)
    assert {0.01, 1} < {point["loss.w2"] for point in points}
    np.testing.assert_allclose(cube.positions(points), positions, atol=1e-9)


def test_the_gaussian_process_is_fitted_and_conditioned_as_the_plain_formulas_have_it(monkeypatch):
    monkeypatch.setattr(gaussian_process, "FIT_STEPS", 200)
    rng, owners = np.random.default_rng(0), np.array([0, 1, 1])
    x, trend = rng.random((25, 3)), rng.normal(size=(25, 2))
    seen, asked = Inputs(x[:20], trend[:20]), Inputs(x[20:], trend[20:])
    targets = np.sin(5 * x[:20, 0]) + 0.1 * rng.normal(size=20)

    def covariance(logs):
        r = np.sqrt(5) * np.linalg.norm((x[:, None] - x) / np.exp(logs[owners]), axis=2)
        return np.exp(logs[2]) * (1 + r + r**2 / 3) * np.exp(-r) + trend @ trend.T

    def noisy(logs):
        return covariance(logs)[:20, :20] + np.exp(logs[3]) * np.eye(20)

    def log_posterior(logs):
        medians, deviations = np.array(
            [*[gaussian_process.LENGTH] * 2, gaussian_process.SIGNAL, gaussian_process.NOISE]
        ).T
        prior = stats.norm.logpdf(logs, np.log(medians), deviations).sum()
        return prior + stats.multivariate_normal.logpdf(targets, cov=noisy(logs))

    kernel = fit_kernel(seen, targets, owners)
    logs = np.log([*kernel.lengths[:2], kernel.signal, kernel.noise])
    assert all(log_posterior(logs + step) < log_posterior(logs) for step in np.vstack([np.eye(4), -np.eye(4)]) / 100)

    process, full = GaussianProcess.given(kernel, seen, targets), covariance(logs)
    gain = full[20:, :20] @ np.linalg.inv(noisy(logs))
    left = full[20:, 20:] - gain @ full[:20, 20:]
    np.testing.assert_allclose(process.predict(asked), [gain @ targets, np.sqrt(left.diagonal())], atol=1e-6)
    np.testing.assert_allclose(process.covariance(asked), left, atol=1e-6)
    means, deviations = process.with_its_means_at(asked).predict(asked)
    np.testing.assert_allclose(means, gain @ targets, atol=1e-6)
    assert (deviations < np.sqrt(kernel.noise)).all()


def test_the_sampler_finds_a_choice_and_the_setting_that_it_switches_on():
    trials = []
    for number in range(25):
        point = next_point(MIXED, trials)
        score = 0.5 + 0.1 * (point["rules.samples"] == "all") + 0.3 - 0.1 * abs(point.get("reasoner.k", 0) - 3)
        trials.append(trial(number, point, reports=curve(score)))
    best = max(trials, key=lambda job: job.score).params
    assert (best["rules.samples"], best["reasoner.k"]) == ("all", 3)


def test_trials_that_have_reported_but_reached_no_rung_teach_nothing_yet():
    early = [trial(n, {"loss.w2": n / 10}, "running", curve(0.5, 1, 40)) for n in range(4)]
    assert holds(RANGE, next_point(RANGE, early))
