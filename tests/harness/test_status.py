"""A study's status and its time left, on made-up curves and a made-up clock, with no Ray."""

import json
import shutil
import sqlite3
import subprocess
import sys

import pytest

import harness
from dsrlm.training.types import TrialResult
from dsrlm.utils import heartbeat, progress_lines
from dsrlm.utils.errors import UserError
from harness.driver.monitor import Monitor
from harness.monitor.reading import read_status
from harness.monitor.text import one_line
from harness.record.storage import FILE, Record
from harness.spec.resources import Node
from harness.spec.schema import AblationSpec
from harness.study import stopwatch
from tests.harness.test_controller import BASE, RANGE, STEPS, controller_for, finish, new_worker, report, start, work
from tests.helpers import ROOT, run, unpack_format_1

WORKER = new_worker()
UNPRUNED = {"trials": 6, "pruner": "none", "sampler": "random", "seed_share": 0}
KILLED_STUDY = """
import os, pathlib, sys
from dsrlm.utils.heartbeat import beating
from harness.record.storage import Record

folder = pathlib.Path(sys.argv[1])
with beating(folder, lambda: {"total": 6}):
    os.kill(os.getpid(), 9)
"""


class Clock:
    now = 0.0


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(stopwatch, "monotonic", lambda: clock.now)
    return clock


def monitor_of(controller):
    monitor = Monitor(controller, show=lambda event: None)
    monitor.stage = None
    return monitor


def ablation(folder, arms, seeds=2, **spec):
    return controller_for(folder, AblationSpec, space=None, arms=arms, seeds=seeds, **spec)


def train(controller, clock, seconds, score=0.5):
    job = start(controller, WORKER)
    while job.key in controller.active:
        clock.now += seconds / STEPS
        report(controller, job, curve=lambda settings, progress: score * progress)


def counts(status):
    return {state: count for state, count in status.counts.items() if count}


def edit_beat(folder, **fields):
    file = folder / heartbeat.FILE
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def test_a_live_study_shows_each_state_and_an_interrupted_one_nothing_running(tmp_path, clock):
    controller = controller_for(tmp_path, capacity=[Node(2, 0)], search=UNPRUNED)
    train(controller, clock, 80, score=0.9)
    controller.accept(start(controller, new_worker()).key, TrialResult("diverged", note="a loss is not finite"))
    running = start(controller, new_worker())
    controller.stopwatch.expect(running.key, 10)
    controller.stopwatch.stepped(running.key, 5)
    controller.take(None)  # its worker has yet to start

    with pytest.raises(KeyboardInterrupt), monitor_of(controller).following():
        status = harness.load_study(tmp_path).status()
        assert (status.state, status.done, status.total, status.to_come) == ("running", 2, 6, 2)
        assert counts(status) == {"complete": 1, "diverged": 1, "running": 1, "waiting": 1}
        assert (status.leader.number, status.leader.score) == (0, 0.9)
        assert "running  trial 2 at 50%" in str(status) and "a loss is not finite" in str(status)
        assert one_line(status).startswith("2 of 6 done; running trial 2 at 50%; leader trial 0, val/accuracy 0.9000")
        raise KeyboardInterrupt
    status = read_status(tmp_path)
    assert (status.state, status.seconds_left, status.to_come) == ("interrupted", None, 2)
    assert counts(status) == {"complete": 1, "diverged": 1, "waiting": 2}


def test_a_killed_study_is_known_at_once_here_and_by_its_silence_elsewhere(tmp_path):
    work(controller_for(tmp_path, search=UNPRUNED), reports=STEPS + 2)
    assert subprocess.run([sys.executable, "-c", KILLED_STUDY, tmp_path], cwd=ROOT).returncode == -9
    status = read_status(tmp_path)
    assert (status.state, status.to_come, counts(status)) == ("killed", 4, {"complete": 1, "waiting": 1})

    for shift in (-60, 600):  # the other machine's clock may be ahead
        edit_beat(tmp_path, host="node7", pid_space="node7", at=status.updated + shift)
        assert read_status(tmp_path).state == "silent" and not read_status(tmp_path).counts["running"]
    assert "node7" in str(read_status(tmp_path))


def test_a_pid_of_another_machine_says_nothing_here(tmp_path):
    with monitor_of(controller_for(tmp_path / "live")).following():
        shutil.copytree(tmp_path / "live", tmp_path / "seen")
    edit_beat(tmp_path / "seen", pid_space="node7", pid=2**22 + 1)
    assert read_status(tmp_path / "seen").state == "running"


def test_a_failure_is_told_without_secrets_or_escape_codes(tmp_path):
    controller = controller_for(tmp_path, name="made up")
    with pytest.raises(UserError), monitor_of(controller).following():
        raise UserError("\x1b[2Jcannot reach postgresql://ann:hunter22@db/x")
    status = read_status(tmp_path)
    assert status.state == "failed" and "cannot reach" in str(status)
    assert "hunter22" not in status.model_dump_json() and "\x1b" not in str(status)


def test_the_time_left_follows_each_arms_cost_also_after_a_resume(tmp_path, clock):
    arms = {"long": {"train.epochs": 3}, "graph": {"model.backbone": "none"}}
    spec = {"base": BASE | {"train": {"epochs": 1}}}
    controller = ablation(tmp_path, arms, **spec)
    monitor = monitor_of(controller)
    assert monitor.status().time_left is None
    train(controller, clock, 100)
    assert monitor.status().time_left == (100 + 2 * 300, "at least")  # nothing tells what another model costs
    train(controller, clock, 240)
    train(controller, clock, 10)
    assert monitor.status().time_left == (100 + 240 + 10, "about")

    clock.now += 86_400
    controller = ablation(tmp_path, arms, capacity=[Node(2, 0)], **spec)
    monitor = monitor_of(controller)
    start(controller, new_worker())
    start(controller, new_worker())
    assert monitor.status().time_left == (240, "about")  # the other two fit beside the long one


def test_a_first_training_gives_a_lower_bound_and_its_slow_start_does_not_count(tmp_path, clock):
    controller = controller_for(tmp_path, search=UNPRUNED)
    job = start(controller, new_worker())
    controller.stopwatch.expect(job.key, 100)
    monitor = monitor_of(controller)
    for step, seconds in [(0, 500), (1, 60), (5, 4), (10, 5)]:
        assert monitor.status().time_left is None
        clock.now += seconds
        controller.stopwatch.stepped(job.key, step)
    assert monitor.status().time_left == (90 + 5 * 100, "at least")

    for seconds in [60, *[20] * (STEPS - 1)]:
        clock.now += seconds
        report(controller, job)
    assert monitor.status().time_left == (5 * 20 * STEPS, "about")


def test_pruning_and_search_hours_shorten_the_time_left(tmp_path, clock):
    search = {"trials": 40, "pruner": "halving", "sampler": "random", "seed_share": 0}
    controller = controller_for(tmp_path, search=search)
    monitor = monitor_of(controller)
    train(controller, clock, 80, score=0.9)
    assert monitor.status().time_left == (39 * 80, "at most")
    for number in range(1, 20):
        train(controller, clock, 80, score=0.9 - number / 50)
    status = monitor.status()
    assert status.counts["pruned"] > 15 and status.estimate == "about" and 20 * 10 < status.seconds_left < 20 * 30

    hurried = monitor_of(controller_for(tmp_path, search=search | {"trials": 4000, "hours": 0.5})).status()
    assert hurried.estimate == "about" and 1500 < hurried.seconds_left <= 1800


def test_an_ablation_is_led_by_validation_on_the_bases_rows(tmp_path, clock):
    arms = {"better": {"loss.w2": 0}, "other rows": {"data.eval_rows": 5}}
    controller = ablation(tmp_path, arms)
    for score in (0.5, 0.6, 1.0, 0.5, 0.8, 1.0):
        train(controller, clock, 1, score)
    base = controller.record.jobs["seed-0/base"]
    controller.record.save(base.changed(metrics={"test/accuracy": 1.0}))
    leader = monitor_of(controller).status().leader
    assert (leader.arm, leader.score, leader.trainings, leader.settings) == ("better", 0.7, 2, {"loss.w2": 0})


def test_the_text_stays_short_with_many_arms(tmp_path):
    controller = ablation(tmp_path, {f"arm {number}": {"loss.w2": number} for number in range(1, 40)})
    for _ in range(30):
        start(controller, new_worker())
    status = monitor_of(controller).status()
    assert len(status.jobs) == 30 and "and 22 more" in str(status)
    assert str(status).count("\n") < 15 and len(one_line(status)) < 200


def test_a_finished_sweep_shows_its_effects_while_they_are_measured(tmp_path):
    controller = controller_for(tmp_path, search=UNPRUNED | {"trials": 1})
    finish(controller, start(controller, new_worker()))
    controller.record.update(concluded=1.0)
    assert read_status(tmp_path).effects is None
    effects = ablation(tmp_path / "effects/trial-0", {"loss.w2=0": {"loss.w2": 0}})
    start(effects, new_worker())
    with monitor_of(effects).following():
        status = read_status(tmp_path)
    assert (status.state, status.effects.state, status.effects.total) == ("finished", "running", 4)
    assert "base, seed 0 at 0%" in str(status)


def test_stored_studies_are_read_past_a_writers_lock_and_stay_as_they_were(tmp_path):
    runs = unpack_format_1(tmp_path) / "runs"
    before = {path: path.read_bytes() for path in runs.rglob("*") if path.is_file()}
    writer = sqlite3.connect(runs / "sweep" / FILE, isolation_level=None)
    writer.execute("BEGIN EXCLUSIVE")
    found = {folder.name: read_status(folder) for folder in runs.iterdir()}
    writer.close()
    assert {path: path.read_bytes() for path in runs.rglob("*") if path.is_file()} == before

    unfinished = {name for name, status in found.items() if status.state != "finished"}
    assert unfinished == {"unfinished", "single"} and not any(status.counts["running"] for status in found.values())
    sweep = Record(runs / "sweep")
    assert found["sweep"].leader.number == sweep.jobs[sweep.metadata.winner].number
    assert (found["final-best"].done, found["final-best"].total, found["unfinished"].total) == (2, 2, None)


def test_the_command_prints_the_documented_keys_and_imports_nothing_slow(tmp_path):
    runs = unpack_format_1(tmp_path) / "runs"
    command = [sys.executable, "-X", "importtime", "-m", "harness.status", runs / "ablation", "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported and not imported & {"ray", "torch", "optuna", "mlflow", "pandas", "numpy"}
    status, manual = json.loads(done.stdout), (ROOT / "docs/sweeps.md").read_text()
    assert not [key for key in (*status, *status["counts"], *status["leader"]) if f"`{key}`" not in manual]

    assert f"Did you mean {runs / 'ablation'}?" in run("harness.status", runs, code=2)
    with pytest.raises(UserError, match="there is no folder"):
        read_status(tmp_path / "typo")


def test_a_log_gets_plain_lines_while_the_study_is_still_starting(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress_lines, "LINE_SECONDS", 0.05)
    harness.run_sweep({"name": "slow start", "base": BASE, "space": RANGE}, tmp_path, dry_run=True)
    printed = capsys.readouterr().out
    assert printed.startswith("[0:00:00] starting: checking the spec") and not {"\r", "\x1b"} & set(printed)
