"""The shipped plugin and notebook, as a user runs them."""

import os
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

import harness
from benchmarks.cluster import cluster
from tests.helpers import ROOT, mlflow_runs, read_csv, run

SHORT = ("--set", "data.rows=200", "--set", "data.eval_rows=4", "--set", "train.epochs=1")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Where it can be, the folder is hidden from the node that trains."""
    project = shutil.copytree(ROOT / "examples/plugin", tmp_path_factory.mktemp("plugin") / "project")
    with (project / "idea.py").open("a") as file:
        file.write("import os\nif 'MARK' in os.environ:\n    open(os.environ['MARK'], 'w')\n")
    can_hide = not subprocess.run("unshare --mount true", shell=True, capture_output=True).returncode
    with cluster() as nodes:
        nodes.add_node(cpus=0)
        nodes.add_node(cpus=1, hide=project if can_hide else None)
        there = {"cwd": project, "env": nodes.environment}
        run("harness.sweep", "sweep.yaml", "--trials", 2, *SHORT, "--address", nodes.address, **there)
        run("harness.export", "runs/idea", "-o", "best.yaml", cwd=project)
        run("harness.ablate", "ablation.yaml", "--seeds", 1, "--address", nodes.address, **there)
    return project


def test_the_example_plugin_is_swept_exported_ablated_and_logged(swept):
    assert len((ROOT / "examples/plugin/idea.py").read_text().splitlines()) < 60
    study = harness.load_study(swept / "runs/idea")
    assert study.best_config["plugins"] == [str(swept / "idea.py")]
    assert "- ./idea.py" in (swept / "best.yaml").read_text()
    assert study.best_config["model"]["rank"] == study.optuna.best_params["model.rank"]
    assert [row["arm"] for row in read_csv(swept / "runs/idea-ablation/arms.csv")] == ["base", "no_entropy", "mlp"]
    runs = mlflow_runs(swept, "idea-ablation")[1]
    base, no_entropy, mlp = (runs[f"seed-0/{arm}"].data for arm in ("base", "no_entropy", "mlp"))
    assert float(base.params["loss.fact_entropy"]) == study.best_config["loss"]["fact_entropy"]
    assert "loss/fact_entropy" in base.metrics and "loss/fact_entropy" not in no_entropy.metrics
    metrics = harness.load_study(swept / "runs/idea-ablation").metrics.set_index("arm")
    assert metrics.loc["base", "test/accuracy"] == base.metrics["test/accuracy"]
    assert list(metrics["loss/fact_entropy"].isna()) == [False, True, False]
    assert "model.rank" in base.params and "model.rank" not in mlp.params


def test_reading_a_study_runs_no_plugin_and_running_its_spec_does(swept, tmp_path):
    marked = {"cwd": swept, "env": os.environ | {"MARK": str(tmp_path / "ran")}}
    reading = (
        "import harness; s = harness.load_study('runs/idea'); s.results, s.best_config, s.optuna, s.write_report()"
    )
    subprocess.run([sys.executable, "-c", reading], check=True, **marked)
    assert not (tmp_path / "ran").exists()
    assert "The plugins have run" in run("harness.sweep", "sweep.yaml", *SHORT, "--dry-run", **marked)
    assert (tmp_path / "ran").exists()


def test_a_finished_sweep_does_not_pass_for_that_of_an_edited_plugin(swept, tmp_path):
    moved = shutil.copytree(swept, tmp_path / "moved")
    source = (moved / "idea.py").read_text()
    (moved / "idea.py").write_text(source.replace("entropy.sum()", "entropy.summ()"))
    sweep = ("harness.sweep", "sweep.yaml", "--trials", 2, *SHORT)
    assert "changed: plugin idea.py" in run(*sweep, cwd=moved, code=2)
    output = run(*sweep, "--out", "new", "--dry-run", cwd=moved, code=2)
    assert f"{moved}/idea.py, line 14: AttributeError" in output and "Traceback" not in output


def test_an_export_says_that_its_plugin_has_been_edited(swept):
    source = (swept / "idea.py").read_text()
    assert "warning" not in run("harness.export", "runs/idea", "-o", "again.yaml", cwd=swept)
    try:
        (swept / "idea.py").write_text(source + "EDITED = True\n")
        assert "have been edited" in run("harness.export", "runs/idea", "-o", "again.yaml", cwd=swept)
    finally:
        (swept / "idea.py").write_text(source)


def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(len(trials), model.metrics['test/accuracy'] > 0.5)"))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs[0].text == "3 True\n"
    assert "is the best" in "".join(output.text for output in notebook.cells[3].outputs)
