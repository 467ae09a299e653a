"""Search, pruning and bookkeeping on made-up curves, with a real record and no Ray."""

import json
from pathlib import Path

import pytest
from harness.record import Record, ranked
from harness.results import check_seeds
from harness.schedule import KEPT_WEIGHTS, MAX_CRASHES, Schedule

from dsrlm.errors import UserError
from dsrlm.training.progress import Report
from harness.execution.capacity import Share
from harness.execution.training import Outcome
from harness.plan import plan_ablation, plan_sweep
from harness.spec import AblationSpec, SweepSpec

STEPS = 8
RANGE = {"loss.w2": {"low": 0, "high": 1}}


def schedule_for(folder, schema=SweepSpec, **spec):
    spec = schema.model_validate({"name": "made up", "space": RANGE, **spec})
    plan = (plan_sweep if schema is SweepSpec else plan_ablation)(spec, Path(), {}, [Share(1, 0)])
    folder.mkdir(exist_ok=True)
    record = Record(folder, create=True)
    record.note("study", {"kind": plan.kind})
    return Schedule(plan, record)


def outcome_of(job):
    step = len(job.reports) + 1
    report = Report(step, step / STEPS, 0.0, {"val/accuracy": (1 - abs(job.settings["loss.w2"] - 0.3)) * step / STEPS})
    if step < STEPS:
        return Outcome("running", report, job.settings, checkpoint=b"state")
    files = {"weights.safetensors": b"weights", "metrics.json": json.dumps(report.metrics).encode()}
    return Outcome("complete", report, job.settings, files=files)


def work(schedule, reports=10_000):
    while schedule.demand() and (job := schedule.take()):
        while True:
            if (reports := reports - 1) < 0:
                return schedule.record
            if not schedule.accept(job.key, outcome_of(schedule.record.jobs[job.key])):
                break
    return schedule.record


def history(record):
    return [(job.params, job.state, job.reports) for job in record.jobs.values()]


def test_a_search_starts_where_told_prunes_and_closes_in(tmp_path):
    trials = work(schedule_for(tmp_path, search={"trials": 30}, start_from=[{"loss.w2": 1}])).select("trial")
    assert trials[0].params == {"loss.w2": 1}
    assert sum(job.state == "pruned" for job in trials) > 10
    assert ranked(trials)[0].params["loss.w2"] == pytest.approx(0.3, abs=0.03)
    kept = sorted(int(path.parent.name) for path in tmp_path.rglob("*.safetensors"))
    assert kept == sorted(job.number for job in ranked(trials)[:KEPT_WEIGHTS])


def test_a_search_that_is_stopped_again_and_again_equals_an_undisturbed_one(tmp_path):
    whole = work(schedule_for(tmp_path / "whole", search={"trials": 14}))
    for trials in (5, 14):
        while (schedule := schedule_for(tmp_path / "broken", search={"trials": trials})).demand():
            work(schedule, reports=3)
    assert history(schedule.record) == history(whole)


def test_a_small_space_stops_when_it_is_used_up(tmp_path):
    space = {
        "reasoner.provenance": ["sum", "topk"],
        "reasoner.k": {"low": 1, "high": 9, "when": {"reasoner.provenance": "topk"}},
    }
    trials = work(schedule_for(tmp_path, space=space)).select("trial")
    assert sorted(job.params.get("reasoner.k", 0) for job in trials) == list(range(10))


@pytest.mark.parametrize("state", ["failed", "diverged"])
def test_a_broken_trial_cannot_win(tmp_path, state):
    schedule = schedule_for(tmp_path, search={"trials": 3})
    job = schedule.take()
    schedule.accept(
        job.key, Outcome("running", Report(1, 0.1, 0, {"val/accuracy": 1.0}), job.settings, checkpoint=b"x")
    )
    schedule.accept(job.key, Outcome(state, note="why"))
    trials = work(schedule).select("trial")
    assert (trials[0].state, trials[0].score) == (state, None)
    assert {job.number for job in ranked(trials)} == {1, 2}


def test_failures_are_tried_again_only_if_the_search_never_worked(tmp_path):
    spec = {"search": {"trials": 4, "pruner": "none"}, "start_from": [{"loss.w2": 1}]}
    schedule = schedule_for(tmp_path, **spec)
    while not schedule.hopeless():
        schedule.accept(schedule.take().key, Outcome("failed", note="no model"))
    schedule = schedule_for(tmp_path, **spec)
    schedule.accept(schedule.take().key, Outcome("failed", note="out of memory"))
    assert [job.state for job in work(schedule).select("trial")] == ["failed", *["complete"] * 3]
    assert schedule_for(tmp_path, **spec).demand() == 0


def test_an_arm_whose_search_failed_is_named_and_records_only_what_it_inherited(tmp_path):
    arms = {"broken": {"loss.anchor": 0, "space": RANGE}, "fixed": {"loss.w2": 0.9}}
    schedule = schedule_for(tmp_path, AblationSpec, arms=arms, seeds=1, search={"trials": 1})
    schedule.record.note("arms", dict.fromkeys(("base", *arms)))
    work(schedule, reports=STEPS)
    schedule.accept("trial-0/broken", Outcome("failed", note="no model"))
    assert [job.params for job in work(schedule).select("seed", "fixed")] == [{}]
    with pytest.raises(UserError, match="arm broken is complete"):
        check_seeds(schedule.record)


def test_a_trial_that_keeps_killing_its_worker_fails(tmp_path):
    schedule = schedule_for(tmp_path)
    for _ in range(MAX_CRASHES):
        job = schedule.take()
        assert job.number == 0
        schedule.lose(job.key, "killed")
    assert schedule.record.jobs[job.key].state == "failed"
    assert schedule.take().number == 1


def test_hours_count_across_runs(tmp_path):
    work(schedule_for(tmp_path, search={"hours": 1}), reports=STEPS + 2).note("seconds", 3601)
    schedule = schedule_for(tmp_path, search={"hours": 1})
    assert schedule.demand() == 0
    schedule.close()
    assert [(job.state, job.note) for job in schedule.record.select("trial")] == [
        ("complete", ""),
        ("pruned", "search.hours ran out"),
    ]


def test_arms_get_equal_searches_and_then_the_same_seeds(tmp_path):
    arms = {"own": {"loss.anchor": 0, "space": {"loss.w2": {"low": 0.5, "high": 1}}}, "../plain": {"loss.sparsity": 0}}
    record = work(schedule_for(tmp_path, AblationSpec, arms=arms, seeds=2, search={"trials": 4}))
    assert [len(record.select("trial", arm)) for arm in ("base", *arms)] == [4, 4, 0]
    for arm, searched in (("base", "base"), ("own", "own"), ("../plain", "base")):
        best = ranked(record.select("trial", searched))[0].params["loss.w2"]
        assert [(job.settings["train.seed"], job.settings["loss.w2"]) for job in record.select("seed", arm)] == [
            (0, best),
            (1, best),
        ]
    assert all(record.folder_of(job).resolve().parent.parent == tmp_path for job in record.jobs.values())


def test_a_record_of_a_later_format_is_refused(tmp_path):
    Record(tmp_path, create=True)._run("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="format version 2"):
        Record(tmp_path)
