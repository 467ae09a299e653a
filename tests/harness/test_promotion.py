"""Pausing and promoting, through the real controller, on made-up curves."""

import json

import pytest

import harness
from benchmarks.search.problems import own_curves
from dsrlm.training.types import TrialResult
from harness.record.leaders import leaders
from harness.search.promotion import MOST_PAUSED
from harness.search.strategy import Decision
from harness.spec.schema import AblationSpec
from tests.harness.test_controller import (
    STEPS,
    controller_for,
    history,
    new_worker,
    peaked,
    report,
    result_of,
    start,
    states,
    work,
)
from tests.helpers import run

NO_SEEDS = {"seed_share": 0}


def spent(record):
    return sum(job.reports[-1].progress for job in record.select("trial"))


def checkpoints(folder):
    return sorted(int(path.parent.name.removeprefix("trial-")) for path in folder.rglob("checkpoint-*"))


@pytest.mark.parametrize("workers", [1, 8])
def test_it_finds_the_peak_in_under_half_the_compute_and_with_few_checkpoints(tmp_path, workers):
    controller, most = controller_for(tmp_path, search={"trials": 30} | NO_SEEDS), 0
    while not controller.finished():
        while len(controller.active) < workers and start(controller, new_worker()):
            pass
        for key in list(controller.active):
            report(controller, controller.record.jobs[key])
            most = max(most, len(checkpoints(tmp_path)) - len(controller.active))
    record = controller.record
    assert leaders(record)[0].params["loss.w2"] == pytest.approx(0.3, abs=0.02)
    assert record.metadata.winner == leaders(record)[0].key and spent(record) < 14
    assert most == MOST_PAUSED
    assert checkpoints(tmp_path) == [job.number for job in record.select("trial") if job.paused]


def test_a_paused_trial_counts_as_pruned_until_the_search_goes_on(tmp_path):
    def sweep(low):
        starts = [{"loss.w2": value} for value in (0.3, 0.6, 0.8, 1) if value >= low]
        space = {"loss.w2": {"low": low, "high": 1}}
        return controller_for(tmp_path, space=space, search={"trials": 4} | NO_SEEDS, start_from=starts)

    record = work(sweep(low=0))
    second = record.select("trial")[1]
    assert second.paused and states(record) == ["complete", *["pruned"] * 3] and sweep(low=0).finished()
    assert harness.load_study(tmp_path).optuna.trials[1].state.name == "PRUNED"

    controller = sweep(low=0.5)  # which leaves the winner out
    assert controller.spec_of(start(controller, new_worker())).checkpoint.read_bytes() == b"state"
    winner = leaders(work(sweep(low=0.5)))[0]
    assert winner.key == second.key and winner.reports[: len(second.reports)] == second.reports


@pytest.mark.parametrize("trials", [1, 2, 3, 5])
def test_a_small_search_finishes_its_best_trial(tmp_path, trials):
    starts = [{"loss.w2": value} for value in (0.9, 0.7, 0.35, 0.0, 0.5)]
    record = work(controller_for(tmp_path, search={"trials": trials}, start_from=starts))
    assert record.metadata.winner == f"trial-{min(trials - 1, 2)}/base"


def test_trials_run_past_a_flat_start_even_if_it_points_the_wrong_way(tmp_path):
    def slow(settings, progress):
        return peaked(settings, progress) if progress >= 0.5 else 0.05 - 0.01 * peaked(settings, 1)

    record = work(controller_for(tmp_path, search={"trials": 14} | NO_SEEDS), curve=slow)
    assert leaders(record)[0].params["loss.w2"] == pytest.approx(0.3, abs=0.03)
    assert min(job.reports[-1].progress for job in record.select("trial")) == 0.5 and "pruned" in states(record)


def test_a_kill_while_a_trial_saves_its_state_does_not_promote_it(tmp_path):
    spec = {"search": {"trials": 6}}
    controller = controller_for(tmp_path / "killed", **spec)
    job = start(controller, new_worker())
    assert controller.accept(job.key, result_of(job)) is Decision.CONTINUE and controller.must_stop(job.key)
    assert history(work(controller_for(tmp_path / "killed", **spec))) == history(
        work(controller_for(tmp_path / "whole", **spec))
    )


def test_a_promoted_trial_whose_checkpoint_was_deleted_starts_again(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 2}, start_from=[{"loss.w2": 0.3}, {"loss.w2": 1}])
    work(controller, reports=2)
    [job] = [controller.record.jobs[key] for key in controller.active]
    assert job.number == 0 and controller.spec_of(job).checkpoint.read_bytes() == b"state"
    controller.accept(job.key, TrialResult("damaged checkpoint"))
    assert len(work(controller).jobs[job.key].reports) == STEPS


@pytest.mark.parametrize("seconds_a_report", [60 / STEPS, 3 * 60 / STEPS])
def test_a_search_with_little_time_ends_with_a_winner(tmp_path, seconds_a_report):
    """In the second case, on a machine where a CPU minute takes three."""
    controller = controller_for(tmp_path, search={"hours": 2.2 * STEPS * seconds_a_report / 3600})
    while job := start(controller, new_worker()):
        while job.key in controller.active:
            controller.record.update(seconds=controller.record.metadata.seconds + seconds_a_report)
            report(controller, job)
        controller.release_all()
    assert controller.record.metadata.winner and len(states(controller.record)) > 2


def test_an_ablation_keeps_no_paused_trial_once_its_seeds_run(tmp_path):
    spec = {"arms": {"a": {"loss.anchor": 0}}, "seeds": 1, "search": {"trials": 8}}
    record = work(controller_for(tmp_path, AblationSpec, **spec))
    assert "pruned" in states(record) and not checkpoints(tmp_path)
    assert controller_for(tmp_path, AblationSpec, **spec).finished()


def test_the_benchmark_shows_the_lead_on_two_tuning_tasks(shared):
    options = ("--tasks", "17,23", "--seeds", 3, "--only", "default", "--only", "tpe-halving")
    medians = json.loads(run("benchmarks.search", shared / "search", *options).splitlines()[-1])
    assert 1 < medians["default"] <= medians["tpe-halving"] / 2


def test_the_benchmark_replays_each_of_our_own_curves_once():
    problem = own_curves(repeats=False)
    train, [point] = problem.new_trainer(), problem.random_points[-1:]
    curves = [tuple(train([point])[0]) for _ in range(128)]
    assert len(set(curves)) == 128 and max(curves[0]) == max(map(max, curves)) > problem.target
