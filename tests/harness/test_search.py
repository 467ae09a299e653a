"""What Optuna is given, and what it then decides, on made-up trials."""

import statistics
from pathlib import Path

import pytest
from matplotlib import pyplot
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.visualization import matplotlib as plots

from dsrlm.plugins.loading import schema_of
from dsrlm.training.progress import Report
from dsrlm.utils.errors import UserError
from harness.record.types import Job
from harness.search import as_study
from harness.search.pruner import should_prune
from harness.search.sampler import next_point
from harness.spec.schema import Search
from harness.spec.space import parse_space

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
    assert study.trials[1].intermediate_values == pytest.approx({1: 0.1, 2: 0.2, 3: 0.3})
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
    assert list(short.intermediate_values) == list(long.intermediate_values) == [1, 2, 3, 4, 5, 6, 7, 8]
    assert short.intermediate_values[4] == long.intermediate_values[4] == 0.5


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_optunas_plots_draw():
    trials = []
    for number in range(16):
        point = next_point(MIXED, (), trials, Search())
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


def test_trials_that_run_at_once_spread():
    def spread(state, seed):
        """Of 8 suggestions, each made beside the earlier ones in that state."""
        trials = peaked_at_half(12)
        for number in range(12, 20):
            trials.append(trial(number, next_point(RANGE, (), trials, Search(seed=seed)), state))
        return statistics.stdev(job.params["loss.w2"] for job in trials[12:])

    seen, unseen = (statistics.fmean(spread(state, seed) for seed in range(5)) for state in ("running", "failed"))
    assert seen > 1.5 * unseen


@pytest.mark.parametrize("fate", [{"state": "diverged"}, {"state": "failed", "own_fault": True}])
def test_a_search_keeps_away_from_where_trials_are_lost(fate):
    """The score rises up to a cliff, so a search that did not see the lost trials would keep going over it."""
    trials = []
    for number in range(40):
        point = next_point(RANGE, (), trials, Search())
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
