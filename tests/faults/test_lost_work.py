"""No finished work is lost, and no state of a folder is a dead end."""

import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from benchmarks.cluster import busy_workers, is_alive, kill_tree, step_hook, wait_for
from harness.record.storage import Record
from tests.helpers import GRAPH_SWEEP, ROOT, flip_a_bit, mlflow_runs, read_csv, run, start

SWEEP = ("harness.sweep", "spec.yaml", "--out", "out")
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="two trials must run at once")


def planted(work, spec, hook=""):
    """The environment for a sweep with a fault. In `hook`, once(name) is true for one caller in all."""
    (work / "spec.yaml").write_text(spec)
    helpers = f"""
import os, pathlib, signal, time
WORK = pathlib.Path({str(work)!r})

def once(name):
    try:
        (WORK / name).mkdir()
        return True
    except FileExistsError:
        return False

def before_step(config, step):
    pass
"""
    return os.environ | step_hook(work / "hook", helpers + hook)


def states(work):
    return [row["state"] for row in read_csv(work / "out/trials.csv")]


BAD_WORKER = """
def before_step(config, step, bad=[]):
    if bad or once("bad"):
        bad.append(step)
        raise RuntimeError("CUDA error: device-side assert triggered, at postgresql://me:hunter22@host/db")
"""


def test_a_worker_that_raises_on_every_job_fails_no_trial(tmp_path):
    env = planted(tmp_path, GRAPH_SWEEP + "search: {pruner: none}", BAD_WORKER)
    output = run(*SWEEP, "--trials", 8, cwd=tmp_path, env=env)
    assert states(tmp_path) == ["complete"] * 8
    assert output.count("device-side assert") == 1 and "hunter22" not in output


SLOW_AND_HEALTHY = """
def before_step(config, step):
    if config.optim.rule_lr < 0.005:
        once(f"failed {config.optim.rule_lr}")
        raise ValueError("these settings cannot work")
    while len(list(WORK.glob("failed *"))) < 4:
        time.sleep(0.1)
"""


@needs_two_cores
def test_quick_failures_do_not_end_a_sweep_whose_healthy_trial_is_slow(tmp_path):
    spec = GRAPH_SWEEP + f"start_from: {[{'optim.rule_lr': lr} for lr in (0.05, 0.001, 0.002, 0.003, 0.004, 0.04)]}"
    env = planted(tmp_path, spec + "\nsearch: {pruner: none}\nresources: {cpus: 1}", SLOW_AND_HEALTHY)
    run(*SWEEP, "--trials", 6, cwd=tmp_path, env=env)
    assert states(tmp_path) == ["complete", *["failed"] * 4, "complete"]
    assert "Traceback" in (tmp_path / "out/trials/1/error.txt").read_text()
    assert mlflow_runs(tmp_path)[1]["trial-1/base"].data.tags["error"] == "ValueError: these settings cannot work"


def test_a_sweep_in_which_all_fails_stops_briefly_and_goes_on_once_that_is_mended(tmp_path):
    hook = "def before_step(config, step):\n    raise OSError('the licence server is down')"
    output = run(*SWEEP, "--trials", 7, cwd=tmp_path, env=planted(tmp_path, GRAPH_SWEEP, hook), code=2)
    assert "all failed" in output and "OSError: the licence server is down" in output and "Traceback" not in output
    run(*SWEEP, "--trials", 7, cwd=tmp_path)
    assert len(states(tmp_path)) == 7 and set(states(tmp_path)) <= {"complete", "pruned"}
    assert not list(tmp_path.glob("out/trials/*/error.txt"))


STALLS = """
def before_step(config, step):
    from dsrlm.training import evaluation, trainer

    # As on a GPU, steps that are repeated give other numbers.
    trainer.measure = lambda *arguments: evaluation.measure(*arguments) | {"val/worker": os.getpid()}
    if step == 15 and once("stopped"):
        os.kill(os.getpid(), signal.SIGSTOP)
    if step == 30 and once("waiting"):
        time.sleep(1000)
    if step == 45 and once("busy"):  # silent for longer than a stall takes, but at work
        end = time.monotonic() + 6
        while time.monotonic() < end:
            pass
"""


def test_a_stalled_trial_is_moved_and_a_slow_one_is_not(tmp_path):
    env = planted(tmp_path, GRAPH_SWEEP, STALLS) | {"DSRLM_STALL_SECONDS": "3"}
    output = run(*SWEEP, "--trials", 1, cwd=tmp_path, env=env)
    assert states(tmp_path) == ["complete"] and (tmp_path / "busy").exists()
    assert output.count("Its worker stalled") == 2 and "starts again" not in output
    [trial], (client, runs) = Record(tmp_path / "out").select("trial"), mlflow_runs(tmp_path)
    logged = client.get_metric_history(runs[trial.key].info.run_id, "val/worker")
    assert sorted((m.step, m.value) for m in logged) == [(r.step, r.metrics["val/worker"]) for r in trial.reports]
    assert (len(logged), runs[trial.key].data.tags["rewinds"]) == (4, "2")


SLOW_FROM_STEP_30 = """
def before_step(config, step):
    with open(WORK / "steps", "a") as steps:
        print(step, file=steps)
    if step >= 30 and not (WORK / "hurry").exists():
        once("at 30")
        time.sleep(1)
"""


@pytest.fixture(scope="module")
def hung_up(tmp_path_factory):
    """A sweep of one trial that was half done when its terminal went."""
    work = tmp_path_factory.mktemp("hung_up")
    env = planted(work, GRAPH_SWEEP + "search: {trials: 1}", SLOW_FROM_STEP_30)
    driver = start(*SWEEP, cwd=work, env=env, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    wait_for(lambda: any(work.glob("at 30*")))
    children = psutil.Process(driver.pid).children(recursive=True)
    driver.stdout.close()
    driver.send_signal(signal.SIGHUP)
    driver.wait(timeout=120)
    return work, driver.returncode, children


def test_a_hang_up_cleans_up_as_sigterm_does(hung_up):
    work, code, children = hung_up
    assert code == 130
    wait_for(lambda: not any(map(is_alive, children)), seconds=5)
    assert {logged.info.status for logged in mlflow_runs(work)[1].values()} == {"KILLED"}


def test_a_damaged_checkpoint_restarts_its_trial_and_says_so(hung_up, tmp_path):
    work = shutil.copytree(hung_up[0], tmp_path / "copy", ignore=shutil.ignore_patterns("mlflow.db"))
    [checkpoint] = work.glob("out/trials/0/checkpoint-*")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    assert "trial 0: its checkpoint is missing or damaged, so it starts again" in run(*SWEEP, cwd=work)
    assert states(work) == ["complete"]
    client, runs = mlflow_runs(work)
    assert len(client.get_metric_history(runs["trial-0/base"].info.run_id, "val/accuracy")) == 4


def test_a_trial_that_the_hours_cut_off_resumes_when_they_are_raised_though_nobody_reads_on(hung_up, tmp_path):
    work = shutil.copytree(hung_up[0], tmp_path / "copy", ignore=shutil.ignore_patterns("mlflow.db"))
    (work / "spec.yaml").write_text(GRAPH_SWEEP + "search: {trials: 1, hours: 1e-4}")
    assert "search.hours is used up" in run(*SWEEP, cwd=work, code=2)  # with no winner yet
    assert states(work) == ["pruned"]

    last_step = int((work / "steps").read_text().split()[-1])
    (work / "steps").unlink()
    (work / "hurry").touch()
    driver = start(
        *SWEEP, cwd=work, env=planted(work, GRAPH_SWEEP + "search: {trials: 1, hours: 1}", SLOW_FROM_STEP_30)
    )
    driver.stdout.readline()
    driver.stdout.close()  # as `head -1` does
    assert driver.wait(timeout=300) == 0 and states(work) == ["complete"]
    assert int((work / "steps").read_text().split()[0]) == last_step + 1  # the hang-up lost no step

    # The winner's files are lost in turn: first the tested copy, then both.
    metrics = json.loads((work / "out/best/metrics.json").read_text())
    (work / "out/best/weights.safetensors").write_bytes(b"")
    (work / "out/best.yaml").unlink()
    assert "starts again" not in run(*SWEEP, cwd=work)
    assert (work / "out/best/weights.safetensors").stat().st_size and (work / "out/best.yaml").exists()
    shutil.rmtree(work / "out/best")
    shutil.rmtree(work / "out/trials")
    assert "starts again" in run(*SWEEP, cwd=work)
    assert json.loads((work / "out/best/metrics.json").read_text()) == metrics


ADOPTS_ORPHANS = """
import ctypes, subprocess, sys, time
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
print(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, flush=True)
time.sleep(600)
"""


def test_nothing_outlives_a_killed_driver_under_a_parent_that_adopts_orphans(tmp_path):
    env = planted(tmp_path, GRAPH_SWEEP, SLOW_FROM_STEP_30)
    command = [sys.executable, "-c", ADOPTS_ORPHANS, sys.executable, "-m", *SWEEP]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as parent:
        try:
            driver = psutil.Process(int(parent.stdout.readline()))
            wait_for(lambda: any(tmp_path.glob("at 30*")))
            assert busy_workers(driver.pid)
            driver.kill()
            wait_for(lambda: not any(map(is_alive, psutil.Process(parent.pid).children(recursive=True))), seconds=20)
        finally:
            kill_tree(parent.pid)


TRAIN = ("dsrlm.train", ROOT / "examples/workplace/config.yaml", "--set", "model.backbone=none", "--out", "out")
STOPS_AT_STEP_30 = "def before_step(config, step):\n    step == 30 and os.kill(os.getpid(), signal.SIGTERM)"


@pytest.fixture(scope="module")
def half_trained(tmp_path_factory):
    work = tmp_path_factory.mktemp("half")
    assert "Interrupted" in run(*TRAIN, cwd=work, env=planted(work, "", STOPS_AT_STEP_30), code=130)
    run(*TRAIN[:-1], "whole", cwd=work)
    return work


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("out/checkpoint.safetensors", os.remove),
        ("out/checkpoint.safetensors", flip_a_bit),
        ("out/run.json", lambda path: path.write_text("{")),
        ("whole/weights.safetensors", flip_a_bit),
        ("whole/metrics.json", lambda path: path.write_text("")),
    ],
)
def test_a_single_training_with_a_damaged_file_starts_again_and_says_so(half_trained, tmp_path, file, damage):
    work = shutil.copytree(half_trained, tmp_path / "copy")
    damage(work / file)
    folder = file.partition("/")[0]
    assert "the training starts again" in run(*TRAIN[:-1], folder, cwd=work)
    for name in ("metrics.json", "weights.safetensors"):
        assert (work / folder / name).read_bytes() == (half_trained / "whole" / name).read_bytes()


def test_a_single_training_that_was_interrupted_goes_on_at_the_next_step(half_trained, tmp_path):
    work = shutil.copytree(half_trained, tmp_path / "copy")
    run(*TRAIN, cwd=work, env=planted(work, "", "def before_step(config, step):\n    assert step > 30"))
    assert (work / "out/weights.safetensors").read_bytes() == (work / "whole/weights.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise FloatingPointError('the loss is nan')", "diverged"), ("bytearray(1 << 60)", "out of memory")],
)
def test_a_single_training_that_cannot_go_on_ends_with_code_2_and_frees_its_folder(tmp_path, fault, message):
    env = planted(tmp_path, "", f"def before_step(config, step):\n    if step == 3:\n        {fault}")
    output = run(*TRAIN, cwd=tmp_path, env=env, code=2)
    assert message in output and "Traceback" not in output
    run(*TRAIN, "--set", "train.epochs=1", cwd=tmp_path)


def test_a_final_training_whose_only_seed_diverges_ends_with_code_2(tmp_path):
    output = run("harness.final", *TRAIN[1:], "--seeds", 1, "--set", "loss.w1=1e308", cwd=tmp_path, code=2)
    assert "every training of the config diverged" in output and "Traceback" not in output


def test_a_model_whose_outputs_are_not_finite_has_diverged(tmp_path):
    settings = ("model.kind=gat", "optim.head_lr=1e30", "train.epochs=1", "train.batch_size=1000")
    output = run(*TRAIN[:2], "--out=out", *(f"--set={setting}" for setting in settings), cwd=tmp_path, code=2)
    assert "diverged: the model's output is not finite" in output
