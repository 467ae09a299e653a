"""Real Ray nodes on loopback."""

import random
import subprocess
import sys

import pytest

from benchmarks import faults
from benchmarks.cluster import busy_workers, cluster, free_port, kill_tree, wait_for
from harness.record.storage import Record
from tests.helpers import GRAPH_SWEEP, run, start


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

        driver = start(*sweep, "--out", "out", cwd=tmp_path, env=nodes.environment)
        wait_for(lambda: any(job.reports for job in faults.trials(tmp_path / "out")))
        assert busy_workers(doomed.pid)
        kill_tree(doomed.pid)
        [before] = faults.trials(tmp_path / "out")
        nodes.add_node(cpus=1, hide=tmp_path)
        output = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0, output
    [after] = faults.trials(tmp_path / "out")
    assert (before.state, after.state) == ("running", "complete")
    assert after.reports[: len(before.reports)] == before.reports
    assert (tmp_path / "out/best/weights.safetensors").exists()


# Each trial reports what its process sees, once as many run as should fit.
PINNING = """
import os, sys, time
from pathlib import Path
from dsrlm.training.progress import Report
from harness.driver.protocol import Options
from harness.spec.plan import plan_sweep
from harness.spec.schema import SweepSpec
from harness.driver.run import run_study
from dsrlm.training.types import TrialResult

for name, gpus, cpus, at_once in (("whole", 1, 1, 2), ("half", 0.5, 1, 4), ("none", 0, 2, 2)):
    def training(spec, meeting=Path(name + "-meeting").resolve(), at_once=at_once):
        (meeting / str(os.getpid())).mkdir(parents=True)
        while len(list(meeting.iterdir())) < at_once:
            time.sleep(0.05)
        about = {key: os.environ[key] for key in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")}
        yield TrialResult("complete", Report(1, 1, 0, {"val/accuracy": 0}), spec.settings, about)

    spec = SweepSpec.model_validate({
        "name": name,
        "base": {"data.path": "generated", "data.rows": 200, "data.eval_rows": 4, "model.backbone": "bilstm"},
        "space": {"loss.w2": {"low": 0, "high": 1}}, "search": {"trials": at_once},
        "resources": {"gpus": gpus, "cpus": cpus},
    })
    make_plan = lambda capacity: plan_sweep(spec, Path(), {}, capacity)
    run_study(make_plan, Options(address=sys.argv[1]), training, lambda *_: None)
"""


def test_each_trial_sees_just_its_own_devices_and_threads(tmp_path):
    with cluster() as nodes:
        nodes.environment |= {"OMP_NUM_THREADS": "7", "CUDA_VISIBLE_DEVICES": "0,1"}
        nodes.add_node(cpus=4, gpus=2)
        subprocess.run(
            [sys.executable, "-c", PINNING, nodes.address], cwd=tmp_path, env=nodes.environment, check=True, timeout=300
        )
    for name, devices, threads in (("whole", "0 1", 1), ("half", "0 0 1 1", 1), ("none", " ", 2)):
        jobs = Record(tmp_path / "runs" / name).select("trial")
        assert sorted(job.about["CUDA_VISIBLE_DEVICES"] for job in jobs) == devices.split(" ")
        assert {(job.about["OMP_NUM_THREADS"], job.settings["train.threads"]) for job in jobs} == {
            (str(threads), threads)
        }


def test_an_address_with_no_cluster_is_refused():
    output = run("harness.sweep", "demo", "--address", f"127.0.0.1:{free_port()}", code=2)
    assert "cannot join Ray" in output
