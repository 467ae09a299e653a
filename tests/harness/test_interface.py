"""The Python interface, with real Ray and MLflow."""

import os
import shutil
import subprocess
import sys

import optuna
import pandas
import psutil
import pytest

import harness
from benchmarks.cluster import step_hook, wait_for
from dsrlm.utils.files import read_mapping
from harness.record.storage import Record
from harness.tune.cluster import QUIET
from tests.helpers import GRAPH_SWEEP, ROOT, mlflow_runs, start, unpack_format_1

COLUMNS = ["arm", "kind", "number", "state", "split", "k", "accuracy"]


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    work = tmp_path_factory.mktemp("script")
    shutil.copytree(ROOT / "examples/workplace", work / "workplace")
    (work / "home").mkdir()
    (work / "home/ray_bootstrap_config.yaml").write_text("{}")  # or the user's Ray asks the cloud metadata addresses
    environment = os.environ | QUIET | {"HOME": str(work / "home"), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    environment["PYTHONPATH"] = str(ROOT)
    command = [sys.executable, "-P", str(ROOT / "tests/harness/users_script.py")]
    script = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True, timeout=600)
    assert script.returncode == 0, script.stdout + script.stderr
    return work, script.stdout


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpack_format_1(tmp_path_factory.mktemp("stored"))


def test_a_script_runs_studies_beside_its_own_ray_and_is_left_as_it_was(scripted):
    work, output = scripted
    assert "trial 0  complete" in output and (work / "home/.ray/auth_token").exists()
    client, runs = mlflow_runs(work, "mine")
    assert "results.csv" in [file.path for file in client.list_artifacts(runs["root"].info.run_id)]


def test_the_results_are_those_of_the_file_with_their_true_types(scripted):
    study = harness.load_study(scripted[0] / "runs/arms")
    results, file = study.results, pandas.read_csv(study.folder / "results.csv")
    assert list(results) == list(file) == [*COLUMNS, "optim.rule_lr", "train.batch_size"]
    assert list(results.accuracy) == pytest.approx(list(file.accuracy))
    assert list(results[results.kind == "seed"].arm.unique()) == ["base", "NA", "1", "=slow"]
    assert results.k.dtype == results["train.batch_size"].dtype == "Int64" and results.k.isna().any()
    assert "ablation 'arms'" in repr(study) and "4 complete" in repr(study)
    for name, message in (("best_config", "holds no sweep"), ("optuna", "holds no search")):
        with pytest.raises(harness.UserError, match=message):
            getattr(study, name)


@pytest.mark.parametrize("name", ["sweep", "ablation", "final-best", "unfinished"])
def test_a_study_of_format_1_opens_and_is_not_written_to(stored, name):
    folder = stored / "runs" / name
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    study = harness.load_study(str(folder))
    assert list(study.results)[:7] == COLUMNS and study.results.accuracy.between(0, 1).any()
    assert study.finished == (name != "unfinished")
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_a_stored_sweep_gives_its_config_and_its_optuna_study(stored, capsys):
    study, verbosity = harness.load_study(stored / "runs/sweep"), optuna.logging.get_verbosity()
    assert study.best_config == read_mapping(stored / "best.yaml")
    assert (study.optuna.best_trial.number, study.optuna.best_params) == (
        study.best_trial.number,
        study.best_trial.params,
    )
    assert optuna.logging.get_verbosity() == verbosity
    assert harness.load_study(stored / "runs/unfinished").optuna.trials[0].state.name == "RUNNING"
    assert harness.run_final(study.best_config, stored / "again", seeds=2, dry_run=True) is None
    assert "Seeds: 0, 1" in capsys.readouterr().out


def test_a_study_with_unknown_parts_is_exported_and_reported(tmp_path):
    record = Record(unpack_format_1(tmp_path) / "runs/sweep")
    for job in record.select("trial"):
        record.amend(job.changed(settings=job.settings | {"data.task": "theirs", "idea.size": 3}))
    record.start_writing()
    study = harness.load_study(record.folder)
    assert read_mapping(study.export(tmp_path / "theirs.yaml"))["idea"] == {"size": 3}
    assert study.write_report().exists() and (record.folder / "results.csv").exists()


def test_importing_and_loading_are_light(stored):
    code = """
import os, sys
before = dict(os.environ)
import harness
assert dict(os.environ) == before and "dsrlm" not in sys.modules
harness.run_sweep, harness.load_study("runs/sweep").results
assert not {"ray", "mlflow", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=stored, check=True)


def test_a_mistake_raises(tmp_path):
    with pytest.raises(harness.UserError, match="the spec: spce is not a known key"):
        harness.run_sweep({"name": "a", "spce": {}})
    with pytest.raises(harness.UserError, match=r"space: loss\.w2: .* cannot stand in a spec"):
        harness.run_sweep({"name": "a", "space": {"loss.w2": {0.1, 0.2}}})
    with pytest.raises(harness.UserError, match="holds no study"):
        harness.load_study(tmp_path)


def test_what_a_studys_process_prints_does_no_harm(tmp_path, monkeypatch, capfd):
    (tmp_path / "spec.yaml").write_text(GRAPH_SWEEP)
    step_hook(tmp_path / "hook", "import os; os.write(1, b'noise from the child')")
    monkeypatch.syspath_prepend(tmp_path / "hook")
    harness.run_sweep(tmp_path / "spec.yaml", tmp_path / "out", dry_run=True)
    output = capfd.readouterr().out
    assert "noise from the child" in output and "Sweep graph" in output


def test_the_death_of_a_studys_process_is_a_short_error(tmp_path):
    (tmp_path / "spec.yaml").write_text(GRAPH_SWEEP)
    caller = start("harness.sweep", "spec.yaml", cwd=tmp_path)
    wait_for(psutil.Process(caller.pid).children)
    psutil.Process(caller.pid).children()[0].kill()
    output = caller.communicate(timeout=60)[0]
    assert caller.returncode == 2 and "process died with status -9" in output and "Traceback" not in output
