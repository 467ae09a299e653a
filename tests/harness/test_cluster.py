"""Real Ray nodes on loopback."""

import random
import subprocess

import pytest

from benchmarks import faults
from benchmarks.cluster import busy_workers, cluster, free_port, kill_tree, wait_for
from dsrlm.training import data
from dsrlm.training.loop import run_training
from dsrlm.training.types import TrialSpec
from harness.record.storage import Record
from tests.harness.scenarios import play
from tests.helpers import GRAPH_SWEEP, run, start, validate


def test_no_fault_loses_repeats_or_mislabels_a_trial(tmp_path):
    with cluster() as nodes:
        ordeal = faults.Ordeal(nodes, tmp_path, random.Random(0))
        ordeal.run(["killed worker", "damaged checkpoint", "killed node", "driver SIGTERM"])
    assert not any(faults.audit(ordeal).values())


def test_nodes_need_not_share_the_drivers_folder(tmp_path):
    if subprocess.run("unshare --mount true", shell=True, capture_output=True).returncode:
        pytest.skip("hiding a folder from a node takes root")
    (tmp_path / "spec.yaml").write_text(GRAPH_SWEEP.replace("epochs: 2", "epochs: 20") + "search: {trials: 1}")
    (tmp_path / "rules.csv").write_text("r1,r2,r3,weight\nson,son,grandson,1\n")
    with cluster() as nodes:
        nodes.add_node(cpus=0)
        doomed = nodes.add_node(cpus=1, hide=tmp_path)
        sweep = ("harness.sweep", "spec.yaml", "--address", nodes.address)
        from_file = ("--set", "rules.init=file", "--set", "rules.file=rules.csv", "--out", "other")
        assert f"lacks {tmp_path}/rules.csv" in run(*sweep, *from_file, cwd=tmp_path, env=nodes.environment, code=2)

        driver = start(*sweep, "--out", "out", cwd=tmp_path, env=nodes.environment | {"DSRLM_CHECKPOINT_SECONDS": "0"})
        wait_for(lambda: any(job.saved_reports for job in faults.trials(tmp_path / "out")))
        assert busy_workers(doomed.pid)
        kill_tree(doomed.pid)
        [before] = faults.trials(tmp_path / "out")
        nodes.add_node(cpus=1, hide=tmp_path)
        output = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0, output
    [after] = faults.trials(tmp_path / "out")
    assert (before.state, after.state) == ("running", "complete")
    assert after.reports[: len(before.saved_reports)] == before.saved_reports
    assert (tmp_path / "out/best/weights.safetensors").exists()


def test_a_paused_trial_goes_on_on_another_node_and_ends_as_an_undisturbed_one(tmp_path):
    seen = play("pausing", tmp_path)
    assert seen["tune_states"][:4] == ["RUNNING", "PAUSED", "RUNNING", "PAUSED"]
    assert seen["nodes"] == 2
    [trial] = Record(tmp_path).select("trial")
    undisturbed = list(run_training(TrialSpec(trial.settings, data.load(validate(trial.settings)).dataset)))
    assert [report.metrics for report in trial.reports] == [result.report.metrics for result in undisturbed]
    assert (tmp_path / "trials/0/weights.safetensors").read_bytes() == undisturbed[-1].files["weights.safetensors"]


def test_each_trial_sees_just_its_own_devices_and_threads_and_avoids_a_faulty_gpu(tmp_path):
    seen = play("pinning", tmp_path)
    for name, devices, threads in (("whole", "0 1", 1), ("half", "0 0 1 1", 1), ("none", " ", 2)):
        jobs = Record(tmp_path / name).select("trial")
        assert sorted(job.about["CUDA_VISIBLE_DEVICES"] for job in jobs) == devices.split(" ")
        assert {(job.about["OMP_NUM_THREADS"], job.settings["train.threads"]) for job in jobs} == {
            (str(threads), threads)
        }
    [trial] = Record(tmp_path / "faulty").select("trial")
    assert (trial.state, trial.about["CUDA_VISIBLE_DEVICES"], seen["setbacks"]) == ("complete", "1", 1)
    assert seen["most_chosen_on_a_busy_ray"] == 2  # one that runs, and one that waits


def test_an_address_with_no_cluster_is_refused():
    output = run("harness.sweep", "demo", "--address", f"127.0.0.1:{free_port()}", code=2)
    assert "cannot join Ray" in output
