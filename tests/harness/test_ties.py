"""Further seeds of a sweep's tied leaders, through the real controller, on made-up curves."""

import math

import pytest

import harness
from dsrlm.training.types import TrialResult
from dsrlm.utils.errors import UserError
from harness.analysis.findings import Findings
from harness.record.leaders import scores_over_seeds
from harness.reporting import sentences
from harness.spec.schema import AblationSpec
from tests.harness.test_controller import controller_for, finish, new_worker, start, states, work

# The search's own seed, 0, is lucky for 0.1. With any other, 0.2 is the best.
LUCKY = {0.1: 0.80, 0.2: 0.79, 0.3: 0.78, 0.4: 0.775}
TRUE = {0.1: 0.75, 0.2: 0.80, 0.3: 0.77, 0.4: 0.9}
VALUES = [*LUCKY, *(0.5 + number / 100 for number in range(20))]


def with_luck(settings, progress):
    return progress * (TRUE if settings["train.seed"] else LUCKY).get(settings["loss.w2"], 0.5)


def sweep(folder, trials, **search):
    starts = [{"loss.w2": value} for value in VALUES]
    return controller_for(folder, search={"trials": trials, "pruner": "none", **search}, start_from=starts)


def seeds(record):
    return sorted((job.of_trial, job.settings["train.seed"]) for job in record.select("seed"))


def test_the_best_mean_wins_and_its_seeds_are_no_trials(tmp_path):
    controller = sweep(tmp_path, 8)
    record = work(controller, curve=with_luck)
    assert seeds(record) == [(0, 1), (1, 1)] and len(states(record)) == 8
    assert record.metadata.winner == "trial-1/base"
    assert scores_over_seeds(record) == {0: [0.80, 0.75], 1: [0.79, 0.80]}
    assert all(controller.spec_of(job).test_set is None for job in record.select("seed"))
    assert not list(tmp_path.glob("seeds/**/*.safetensors")) and sweep(tmp_path, 8).finished()

    study = harness.load_study(tmp_path)
    assert study.best_config["loss"]["w2"] == 0.2 and study.best_config["train"]["seed"] == 0
    assert len(study.optuna.trials) == 8
    rows = study.results.query("kind == 'seed'")
    assert rows[["number", "split", "accuracy", "loss.w2"]].values.tolist() == [
        [1, "val", 0.75, 0.1],
        [1, "val", 0.8, 0.2],
    ]


@pytest.mark.parametrize("trials", [4, 5, 12, 24])
def test_the_seeds_keep_to_their_share_and_an_extension_reuses_them(tmp_path, trials):
    work(sweep(tmp_path, min(trials, 5)), curve=with_luck)
    record = work(sweep(tmp_path, trials), curve=with_luck)
    assert len(seeds(record)) == {4: 0, 5: 2, 12: 3, 24: 6}[trials] <= math.ceil(trials / 4)
    assert record.metadata.winner == f"trial-{int(trials > 4)}/base"


def test_a_clear_leader_gets_no_seeds(tmp_path):
    def clear(settings, progress):
        return with_luck(settings, progress) + 0.03 * (settings["loss.w2"] == 0.1)

    assert seeds(work(sweep(tmp_path, 8), curve=clear)) == []


def test_a_leader_that_diverges_with_another_seed_loses(tmp_path):
    controller = sweep(tmp_path, 5)
    work(controller, reports=5 * 8, curve=with_luck)
    [first] = controller.active
    controller.accept(first, TrialResult("diverged", note="why"))
    finish(controller, start(controller, new_worker()))
    assert scores_over_seeds(work(controller))[0] == [0.8, None] and controller.record.metadata.winner == "trial-1/base"


def test_a_seed_that_fails_decides_nothing_and_is_tried_again(tmp_path):
    record = work(sweep(tmp_path, 5), curve=with_luck, raises=lambda job: job.of_trial == 0)
    assert record.metadata.winner == "trial-0/base"
    assert "These failed, and do not count: seed 1 of trial 0" in " ".join(sentences.conclusion(Findings(record)))
    assert work(sweep(tmp_path, 5), curve=with_luck).metadata.winner == "trial-1/base"


def test_leaders_that_keep_changing_do_not_exceed_the_share(tmp_path):
    for trials in range(6, 15, 2):
        record = work(sweep(tmp_path, trials), curve=lambda settings, progress: progress * settings["loss.w2"])
        assert 0 < len(seeds(record)) <= math.ceil(trials / 4)


def test_a_sweep_that_ran_without_them_stays_finished_until_its_spec_asks(tmp_path):
    assert work(sweep(tmp_path, 8, seed_share=0), curve=with_luck).metadata.winner == "trial-0/base"
    assert sweep(tmp_path, 8).finished()
    assert work(sweep(tmp_path, 8, seed_share=0.25), curve=with_luck).metadata.winner == "trial-1/base"


def test_a_share_that_could_do_nothing_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"seed_share has no effect where the space searches train\.seed"):
        controller_for(tmp_path, space={"train.seed": [1, 2]}, search={"seed_share": 0.5})
    with pytest.raises(UserError, match="seed_share has no effect in an ablation"):
        controller_for(tmp_path, AblationSpec, arms={"a": {"loss.anchor": 0}}, search={"seed_share": 0.5})
