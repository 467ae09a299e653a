"""Search, pruning and the failure policy on made-up curves, with a real record and no Ray."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import pytest

from dsrlm.training import precision
from dsrlm.training.disk import Disk
from dsrlm.training.integrity import file_checksum
from dsrlm.training.loop import run_training
from dsrlm.training.progress import Report
from dsrlm.training.types import TrialResult
from dsrlm.utils.errors import UserError
from harness.driver.results import check_seeds
from harness.record.artifacts import KEPT_WEIGHTS
from harness.record.storage import FILE, Record
from harness.record.types import Metadata, WorkerInfo, ranked
from harness.search.forecast import Prior
from harness.search.strategy import Decision, Strategy
from harness.spec.ablation import plan_ablation
from harness.spec.planning import plan_sweep
from harness.spec.resources import Node
from harness.spec.schema import AblationSpec, SweepSpec
from harness.study import comparability, failures
from harness.study.controller import Controller

STEPS = 8
BASE = {"data": {"path": "generated", "rows": 40, "eval_rows": 4}, "model": {"backbone": "bilstm"}}
RANGE = {"loss.w2": {"low": 0, "high": 1}}
ONE_CPU = [Node(1, 0)]
PIDS = itertools.count(1)


def new_worker(gpu="0"):
    return WorkerInfo("node", gpu, next(PIDS), 0.0)


def controller_for(folder, schema=SweepSpec, capacity=ONE_CPU, **spec):
    spec = schema.model_validate({"name": "made up", "base": BASE, "space": RANGE, **spec})
    plan = (plan_sweep if schema is SweepSpec else plan_ablation)(spec, Path(), {}, capacity)
    record, inputs = Record(folder, Metadata(id="1", kind=plan.kind, name="made up", started=0)), comparability.Inputs()
    plan = comparability.with_stored_search(plan, record)
    record.update(seed_share=plan.search.seed_share)
    comparability.adopt(record, plan, inputs, {})
    comparability.adopt_code(record, plan, accept_changed_code=False)
    controller = Controller(plan, record, inputs, say=lambda line: None)
    record.start_writing()
    return controller


def peaked(settings, progress):
    return (1 - abs(settings["loss.w2"] - 0.3)) * progress


def result_of(job, curve=peaked):
    """A whole training takes a CPU minute."""
    step = STEPS if job.kind == "test" else len(job.reports) + 1
    report = Report(step, step / STEPS, 60 * step / STEPS, {"val/accuracy": curve(job.settings, step / STEPS)})
    if step < STEPS:
        return TrialResult("running", report, job.settings)
    files = {"weights.safetensors": b"", "predictions.csv": b"id,k,label,prediction\n1,2,son,son\n"}
    metrics = report.metrics | ({"test/accuracy": 1.0} if job.kind == "test" else {})
    files |= {"metrics.json": json.dumps(metrics).encode(), "config.yaml": b"train: {threads: 1}"}
    run = {"files": {name: file_checksum(name, [files[name]]) for name in ("weights.safetensors", "predictions.csv")}}
    return TrialResult("complete", report, job.settings, files=files | {"run.json": json.dumps(run).encode()})


def report(controller, job, saves=True, curve=peaked):
    """A validation, and the checkpoint after it."""
    decision = controller.accept(job.key, result_of(controller.record.jobs[job.key], curve))
    stops = decision is Decision.CONTINUE and controller.must_stop(job.key)
    if stops or (decision is Decision.CONTINUE and saves):
        checkpoint = Disk(controller.record.folder_of(job)).stage([b"state"])
        return controller.accept(job.key, TrialResult("stopped" if stops else "saved", checkpoint=checkpoint))
    return decision


def finish(controller, job):
    while report(controller, job) is Decision.CONTINUE:
        pass


def start(controller, worker):
    """The job that starts on this worker, if any."""
    job = controller.take(worker)
    return job if job and controller.start(job.key, worker) else None


def work(controller, reports=10_000, raises=lambda job: False, curve=peaked):
    """One worker at a time, which is replaced when it raises."""
    worker = new_worker()
    while job := start(controller, worker):
        if raises(job):
            controller.set_back(job.key, "no model", raised=True)
            worker = new_worker()
            continue
        while job.key in controller.active:
            if (reports := reports - 1) < 0:
                return controller.record
            report(controller, job, curve=curve)
    return controller.record


def history(record):
    return [(job.params, job.state, job.reports) for job in record.jobs.values()]


def states(record):
    return [job.state for job in record.select("trial")]


def test_a_search_starts_where_told_prunes_and_closes_in(tmp_path):
    trials = work(controller_for(tmp_path, search={"trials": 30}, start_from=[{"loss.w2": 1}])).select("trial")
    assert trials[0].params == {"loss.w2": 1}
    assert sum(job.state == "pruned" for job in trials) > 10
    assert ranked(trials)[0].params["loss.w2"] == pytest.approx(0.3, abs=0.03)
    kept = sorted(int(path.parent.name) for path in tmp_path.glob("trials/*/weights.safetensors"))
    assert kept == sorted(job.number for job in ranked(trials)[:KEPT_WEIGHTS])


@pytest.mark.parametrize(
    ("search", "budgets"), [({}, [14]), ({"sampler": "tpe", "pruner": "halving", "seed_share": 0}, [5, 14])]
)
def test_a_search_that_is_stopped_again_and_again_equals_an_undisturbed_one(tmp_path, search, budgets):
    whole = work(controller_for(tmp_path / "whole", search=search | {"trials": 14}))
    for trials in budgets:
        while (controller := controller_for(tmp_path / "broken", search=search | {"trials": trials})).demand():
            work(controller, reports=3)
    assert history(controller.record) == history(whole)


def test_a_small_space_stops_when_it_is_used_up(tmp_path):
    space = {
        "reasoner.provenance": ["sum", "topk"],
        "reasoner.k": {"low": 1, "high": 9, "when": {"reasoner.provenance": "topk"}},
    }
    trials = work(controller_for(tmp_path, space=space)).select("trial")
    assert sorted(job.params.get("reasoner.k", 0) for job in trials) == list(range(10))
    assert controller_for(tmp_path, space=space).demand() == 0


def test_a_trial_that_diverges_cannot_win(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 3})
    job = controller.take(new_worker())
    report = Report(1, 0.1, 0, {"val/accuracy": 1.0})
    controller.accept(job.key, TrialResult("running", report, job.settings))
    controller.accept(job.key, TrialResult("diverged", note="why"))
    trials = work(controller).select("trial")
    assert (trials[0].state, trials[0].score) == ("diverged", None)
    assert {job.number for job in ranked(trials)} == {1, 2}


def test_a_trial_that_fails_on_a_sound_worker_stays_failed(tmp_path):
    spec = {"search": {"trials": 4, "pruner": "none"}}
    record = work(controller_for(tmp_path, **spec), raises=lambda job: job.number == 0)
    assert states(record) == ["failed", *["complete"] * 3] and record.select("trial")[0].errors == 2
    assert controller_for(tmp_path, **spec).demand() == 0


def test_a_trial_that_failed_only_on_untried_workers_gets_another_chance(tmp_path):
    spec = {"search": {"trials": 2, "pruner": "none"}}
    record = work(controller_for(tmp_path, **spec), raises=lambda job: job.number == 1)
    assert states(record) == ["complete", "failed"] and not record.select("trial")[1].settled
    assert states(work(controller_for(tmp_path, **spec))) == ["complete"] * 2


def test_a_gpu_on_which_every_worker_raises_rests_and_fails_no_trial(tmp_path, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(failures.time, "monotonic", lambda: next(clock))
    controller = controller_for(tmp_path, search={"trials": 40, "pruner": "none"})
    controller.policy.places, sound, raised = 2, new_worker("1"), 0
    while controller.demand():
        running = start(controller, sound)
        while job := start(controller, new_worker("0")):
            controller.set_back(job.key, "CUDA error", raised=True)
            raised += 1
        if running:
            finish(controller, running)
    assert states(controller.record) == ["complete"] * 40 and 2 <= raised < 15


def test_a_job_that_failed_twice_waits_for_the_sound_worker(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 2})
    sound = new_worker()
    slow = controller.take(sound)
    for _ in range(2):
        controller.set_back(controller.take(new_worker()).key, "CUDA error", raised=True)
    assert controller.take(new_worker()) is None
    finish(controller, slow)
    assert controller.demand() == 1
    finish(controller, controller.take(sound))
    assert states(controller.record) == ["complete"] * 2


def test_each_run_of_a_halted_sweep_gets_further(tmp_path):
    spec, raises = {"search": {"trials": 8, "pruner": "none"}}, lambda job: job.number < 6
    controller = controller_for(tmp_path, **spec)
    assert len(work(controller, raises=raises).jobs) == failures.FIRST_STREAK
    with pytest.raises(UserError, match="no model"):
        controller.close()
    assert states(work(controller_for(tmp_path, **spec), raises=raises)) == ["failed"] * 6 + ["complete"] * 2


def test_a_study_with_no_result_may_be_changed(tmp_path):
    work(controller_for(tmp_path), raises=lambda job: True)
    record = work(controller_for(tmp_path, space={"loss.w2": [0.1, 0.2]}))
    assert states(record) == states(Record(tmp_path)) == ["complete"] * 2
    with pytest.raises(UserError, match=r"space.loss.w1: not searched -> "):
        controller_for(tmp_path, space={"loss.w2": [0.1, 0.2], "loss.w1": [1, 2]})


def test_an_arm_whose_search_failed_is_named_and_records_only_what_it_inherited(tmp_path):
    arms = {"broken": {"loss.anchor": 0, "space": RANGE}, "fixed": {"loss.w2": 0.9}}
    controller = controller_for(tmp_path, AblationSpec, arms=arms, seeds=1, search={"trials": 1})
    record = work(controller, raises=lambda job: job.arm == "broken")
    assert [job.params for job in record.select("seed", "fixed")] == [{}]
    with pytest.raises(UserError, match="arm broken is complete"):
        check_seeds(controller.plan, controller.record)


def test_a_search_is_not_reopened_once_seeds_have_used_its_result(tmp_path):
    spec = {"arms": {"a": {"loss.anchor": 0}}, "seeds": 1, "search": {"trials": 2}}
    record = work(controller_for(tmp_path, AblationSpec, **spec), raises=lambda job: job.key == "trial-1/base")
    assert states(record) == ["complete", "failed"] and len(ranked(record.select("seed"))) == 2
    assert controller_for(tmp_path, AblationSpec, **spec).demand() == 0


def test_a_trial_that_keeps_killing_its_worker_fails(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 1})
    for _ in range(failures.MAX_DEATHS):
        controller.set_back(controller.take(new_worker()).key, "killed")
    assert states(controller.record) == ["failed"] and controller.demand() == 0


def test_hours_count_across_runs(tmp_path):
    work(controller_for(tmp_path, search={"hours": 1, "pruner": "halving"}), reports=STEPS + 2).update(seconds=3601)
    controller = controller_for(tmp_path, search={"hours": 1, "pruner": "halving"})
    assert work(controller).metadata.winner == "trial-0/base"
    controller.close()
    assert states(controller.record) == ["complete", "pruned"]
    controller = controller_for(tmp_path, search={"hours": 2})
    spec = controller.spec_of(controller.take(new_worker()))
    assert (len(spec.reports), spec.checkpoint.read_bytes(), spec.test_set) == (2, b"state", None)


def test_a_trial_goes_back_to_its_checkpoint_and_keeps_the_numbers_that_it_then_gets(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 1})
    job = start(controller, new_worker())
    for saves in (False, True, False, False):
        report(controller, job, saves)
    controller = controller_for(tmp_path, search={"trials": 1})
    controller.tidy()
    spec = controller.spec_of(start(controller, new_worker()))
    assert ([report.step for report in spec.reports], spec.checkpoint.read_bytes()) == ([1, 2], b"state")
    other = Report(3, 3 / STEPS, 0, {"val/accuracy": 0.0123})
    controller.accept(job.key, TrialResult("running", other, job.settings))
    assert Record(tmp_path).jobs[job.key].reports == (*spec.reports, other)


def test_a_trial_that_always_fails_after_the_steps_that_it_repeats_is_given_up(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 1})
    for _ in range(failures.MAX_DEATHS):
        job = start(controller, new_worker())
        report(controller, job, saves=False)
        controller.set_back(job.key, "killed")
    assert states(controller.record) == ["failed"] and controller.finished()


def test_the_winner_is_tested_when_the_hours_run_out_and_the_running_trial_saves_its_state(tmp_path):
    controller = controller_for(tmp_path, search={"hours": 1, "pruner": "halving"})
    finish(controller, start(controller, new_worker()))
    running = start(controller, new_worker())
    report(controller, running, saves=False)
    controller.record.update(seconds=3601)
    assert not controller.finished() and report(controller, running, saves=False) is Decision.STOP
    controller.release_all()
    record = work(controller)
    controller.close()
    assert record.metadata.winner == "trial-0/base"
    assert [(job.state, len(job.saved_reports)) for job in record.select("trial")[1:]] == [("pruned", 2)]


def test_a_winners_test_is_tried_again_as_a_training_is_and_never_fails_its_trial(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 1})
    record = work(controller, raises=lambda job: job.kind == "test")
    assert record.select("test")[0].errors > 1 and states(record) == ["complete"]
    with pytest.raises(UserError, match=r"the test of trial 0 failed.*\nno model"):
        controller.close()
    assert work(controller_for(tmp_path, search={"trials": 1})).metadata.winner == "trial-0/base"
    assert list(Record(tmp_path).jobs) == ["trial-0/base"] and not (tmp_path / "trials/0/error.txt").exists()


def test_a_trial_that_starts_again_is_not_pruned_where_it_had_passed(tmp_path):
    starts = [{"loss.w2": value} for value in (1, 0.3, 0.31, 0.32)]
    spec = {"search": {"trials": 4, "pruner": "halving"}, "start_from": starts}
    controller, worker = controller_for(tmp_path, **spec), new_worker()
    weak = controller.take(worker)
    for _ in range(5):
        report(controller, weak)
    work(controller)
    controller.accept(weak.key, TrialResult("damaged checkpoint"))
    assert states(work(controller))[0] == "complete"


def test_arms_get_equal_searches_and_then_the_same_seeds(tmp_path):
    arms = {"own": {"loss.anchor": 0, "space": {"loss.w2": {"low": 0.5, "high": 1}}}, "../plain": {"loss.sparsity": 0}}
    record = work(controller_for(tmp_path, AblationSpec, arms=arms, seeds=2, search={"trials": 4}))
    assert [len(record.select("trial", arm)) for arm in ("base", *arms)] == [4, 4, 0]
    for arm, searched in (("base", "base"), ("own", "own"), ("../plain", "base")):
        best = ranked(record.select("trial", searched))[0].params["loss.w2"]
        assert [(job.settings["train.seed"], job.settings["loss.w2"]) for job in record.select("seed", arm)] == [
            (0, best),
            (1, best),
        ]
    assert all(record.folder_of(job).resolve().parent.parent == tmp_path for job in record.jobs.values())


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:5000])])
def test_a_lost_record_is_rebuilt_with_every_finished_trial(tmp_path, damage):
    before = history(work(controller_for(tmp_path, search={"trials": 9})))
    damage(tmp_path / FILE)
    assert history(controller_for(tmp_path, search={"trials": 9}).record) == before
    assert not Record(tmp_path).rebuilt


def test_a_record_of_a_later_format_is_refused(tmp_path):
    controller_for(tmp_path).record._database.execute("PRAGMA user_version = 3")
    with pytest.raises(UserError, match="format version 3"):
        Record(tmp_path)


def test_an_arm_cannot_drop_a_setting_that_the_base_searches(tmp_path):
    spec = {"seeds": 1, "search": {"trials": 1}}
    work(controller_for(tmp_path, AblationSpec, arms={"a": {"loss.anchor": 0, "loss.w2": 0.9}}, **spec))
    with pytest.raises(UserError, match=r"loss.w2 from the base's search: False -> True"):
        controller_for(tmp_path, AblationSpec, arms={"a": {"loss.anchor": 0}}, **spec)


def test_a_setting_counts_where_a_condition_leaves_it_unsearched(tmp_path):
    space = {"loss.w2": [0.1, 0.2], "loss.w1": {"choices": [2], "when": {"loss.w2": 0.1}}}
    work(controller_for(tmp_path, space=space))
    with pytest.raises(UserError, match=r"loss.w1, where it is not searched: 1.0 -> 3.0"):
        controller_for(tmp_path, space=space, base=BASE | {"loss.w1": 3})


def test_searched_files_may_move_but_not_trade_their_content(tmp_path):
    def sweep_in(folder):
        space = {"model.vectors": [str(tmp_path / folder / name) for name in "ab"], "loss.w2": [0.1, 0.2]}
        return controller_for(tmp_path / "out", space=space, search={"pruner": "none"})

    (tmp_path / "old").mkdir()
    for name in "ab":
        (tmp_path / "old" / name).write_text(f"{name} 1 2")
    work(sweep_in("old"), reports=STEPS + 2)
    new = (tmp_path / "old").rename(tmp_path / "new")
    controller = sweep_in("new")
    assert Path(controller.spec_of(controller.take(new_worker())).settings["model.vectors"]).parent == new
    assert states(work(sweep_in("new"))) == ["complete"] * 4
    for name, other in ("ab", "ba"):
        (new / name).write_text(f"{other} 1 2")
    with pytest.raises(UserError, match=r"the content of model.vectors changed"):
        sweep_in("new")


def test_a_study_keeps_to_the_precision_of_its_first_training(tmp_path, tiny):
    controller = controller_for(tmp_path, base=BASE | {"model": {"backbone": tiny["bert"]}})
    jobs = [controller.take(new_worker()) for _ in range(2)]
    decisions = [
        controller.accept(job.key, result_of(job.changed(settings=job.settings | {"train.precision": precision})))
        for job, precision in zip(jobs, ("fp32", "bf16"), strict=True)
    ]
    again = controller.take(new_worker())
    assert (decisions, again.key, again.reports) == ([Decision.CONTINUE, Decision.STOP], jobs[1].key, ())
    assert controller.spec_of(again).settings["train.precision"] == "fp32"


def test_a_settled_precision_is_stored_and_given_to_every_worker(tmp_path, tiny):
    base = BASE | {"model": {"backbone": tiny["bert"]}}
    first = controller_for(tmp_path, base=base)
    first.record.update(precision=precision.common(["bf16", "fp16", "bf16"]))
    job = first.take(new_worker())  # a study with no result would settle it anew
    first.accept(job.key, replace(result_of(job), settings=first.spec_of(job).settings))
    controller = controller_for(tmp_path, base=base)
    spec = controller.spec_of(controller.take(new_worker()))
    with pytest.raises(UserError, match="this study trains in fp16, which this node cannot run"):
        next(run_training(replace(spec, settings=spec.settings | {"train.device": "cpu"})))


def test_a_failed_seed_that_is_no_longer_asked_for_is_no_error(tmp_path):
    spec = {"arms": {"a": {"loss.anchor": 0}}, "space": None}
    controller = controller_for(tmp_path, AblationSpec, seeds=2, **spec)
    with pytest.raises(UserError, match="a, seed 1"):
        check_seeds(controller.plan, work(controller, raises=lambda job: job.key == "seed-1/a"))
    controller = controller_for(tmp_path, AblationSpec, seeds=1, **spec)
    check_seeds(controller.plan, controller.record)


def test_failures_here_and_there_do_not_halt_a_search(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 3 * failures.LATER_STREAK, "pruner": "none"})
    record = work(controller, raises=lambda job: job.number % 2 == 0)
    assert states(record) == ["failed", "complete"] * (3 * failures.LATER_STREAK // 2)


def test_a_trial_that_makes_progress_between_its_setbacks_does_not_fail(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 1})
    for _ in range(STEPS):
        job = controller.take(new_worker())
        if report(controller, job) is Decision.CONTINUE:
            controller.set_back(job.key, "CUDA error", raised=True)
    assert states(controller.record) == ["complete"]


def test_a_gpu_that_failed_gives_way_to_one_that_is_still_untried(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 1})
    controller.policy.places = 2
    controller.set_back(start(controller, new_worker("0")).key, "CUDA error", raised=True)
    assert start(controller, new_worker("0")) is None
    assert start(controller, new_worker("1")).errors == 1


@pytest.mark.parametrize("hog", range(4))
def test_only_the_trial_that_uses_up_the_memory_is_blamed(tmp_path, hog):
    controller = controller_for(tmp_path, search={"trials": 6, "pruner": "none"})
    while not controller.finished():
        while len(controller.active) < 4 and start(controller, new_worker()):
            pass
        if f"trial-{hog}/base" in controller.active:
            controller.restart("No memory.", suspects=list(controller.active))
        for key in list(controller.active):
            assert controller.record.jobs[key].deaths == 0
            report(controller, controller.record.jobs[key])
    assert states(controller.record) == ["failed" if number == hog else "complete" for number in range(6)]


def test_restarts_without_progress_end_the_command(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 1})
    with pytest.raises(UserError, match="none made progress"):
        for _ in range(failures.MAX_RESTARTS):
            assert start(controller, new_worker()).deaths == 0
            controller.restart("No store.")


def test_workers_that_cannot_start_end_the_command():
    policy = failures.FailurePolicy(has_results=False)
    with pytest.raises(UserError, match="No module named"):
        for _ in range(failures.MAX_FAILED_STARTS):
            policy.failed_to_start("No module named dsrlm")


def test_a_secret_in_an_error_is_not_stored(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 1})
    while job := controller.take(new_worker()):
        controller.set_back(job.key, "cannot reach https://me:hunter22@host", raised=True)
    assert "cannot reach" in (tmp_path / "trials/0/error.txt").read_text()
    assert not [path for path in tmp_path.rglob("*.*") if b"hunter22" in path.read_bytes()]


def test_the_sampler_does_not_see_a_failure_that_may_be_a_workers(tmp_path):
    controller = controller_for(tmp_path, search={"trials": 12, "pruner": "none"})
    trials = work(controller).select("trial")
    best = trials.pop(ranked(trials)[0].number)
    failed = best.changed(state="failed")
    unproven, elsewhere, proven = (
        Strategy(controller.plan.arms[0].space, Prior(), controller.plan.search).next_point([*trials, job])
        for job in (failed, failed.changed(params={"loss.w2": 0.99}), failed.changed(own_fault=True))
    )
    assert unproven == elsewhere != proven


def test_seeds_wait_for_the_last_trial_and_an_arm_that_equals_its_result_gets_none(tmp_path):
    spec = {"space": {"loss.w2": [0.9, 0.3]}, "start_from": [{"loss.w2": 0.3}], "seeds": 1}
    controller = controller_for(tmp_path, AblationSpec, arms={"same": {"loss.w2": 0.3}}, **spec)
    best = controller.take(new_worker())
    finish(controller, controller.take(new_worker()))
    assert controller.demand() == 0
    finish(controller, best)
    assert [(job.arm, job.params) for job in work(controller).select("seed")] == [("base", {"loss.w2": 0.3})]


def test_the_base_cannot_change_once_an_arm_has_a_result(tmp_path):
    spec = {"space": None, "seeds": 1, "arms": {"a": {"loss.anchor": 0}}}
    work(controller_for(tmp_path, AblationSpec, **spec), raises=lambda job: job.arm == "base")
    with pytest.raises(UserError, match="the arm base"):
        controller_for(tmp_path, AblationSpec, **spec, base=BASE | {"loss.anchor": 2})
