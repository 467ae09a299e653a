"""What was stored with format 1 opens whole, and goes on. tests/data/README.md says what the archive holds."""

import csv
import json

import pytest

from tests.helpers import mlflow_runs, read_csv, run, unpack_format_1

FLAG = "--accept-changed-code"


@pytest.fixture
def project(tmp_path):
    return unpack_format_1(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def figures(folder):
    """Those of its tables, but for the differences' intervals and p-values, which depend on the release."""
    tables = {path.name: list(csv.reader(path.read_text().splitlines())) for path in folder.glob("*.csv")}
    tables |= {
        path.name: path.read_text() for path in folder.glob("report/*.md") if path.stem not in ("arms", "effects")
    }
    return {name: [row[:6] for row in table] if name == "arms.csv" else table for name, table in tables.items()}


@pytest.mark.parametrize("study", ["sweep", "ablation", "final-best"])
def test_a_report_has_the_same_figures_and_leaves_the_record_alone(project, study):
    folder = project / "runs" / study
    before = figures(folder)
    record = (folder / "record.sqlite").read_bytes()
    run("harness.report", folder)
    assert len(before) >= 2 and before.items() <= figures(folder).items()
    assert (folder / "record.sqlite").read_bytes() == record


def test_the_export_is_the_same(project):
    run("harness.export", "runs/sweep", "-o", "again.yaml", cwd=project)
    assert (project / "again.yaml").read_text() == (project / "best.yaml").read_text()


def test_a_model_gives_the_same_answer_and_proof(project):
    row = json.loads((project / "workplace/test.jsonl").read_text().splitlines()[0])
    output = run("dsrlm.predict", "runs/model", row["story"], "--query", *row["query"], cwd=project)
    assert output == (project / "prediction.txt").read_text()


def test_a_finished_ablation_needs_no_flag_and_keeps_its_runs(project):
    before = {key: logged.info.run_id for key, logged in runs_of(project, "ablation").items()}
    seeds = {path: content for path, content in contents(project / "runs/ablation").items() if "seed-" in str(path)}
    run("harness.ablate", "ablation.yaml", cwd=project)
    assert {path: path.read_bytes() for path in seeds} == seeds
    after = {key: logged.info.run_id for key, logged in runs_of(project, "ablation").items()}
    assert after.keys() == before.keys() and all(after[key] == before[key] for key in before if "seed" in key)
    assert FLAG in run("harness.ablate", "ablation.yaml", "--seeds", 4, "--dry-run", cwd=project, code=2)


def runs_of(project, name):
    return mlflow_runs(project, name)[1]


def test_a_sweep_is_extended_with_the_flag(project):
    before = read_csv(project / "runs/sweep/trials.csv")
    extend = ("harness.sweep", "sweep.yaml", "--trials", 5)
    assert FLAG in run(*extend, cwd=project, code=2)
    assert "validation rows" in run(*extend, FLAG, "--set", "data.seed=1", cwd=project, code=2)
    output = run(*extend, FLAG, cwd=project)
    after = read_csv(project / "runs/sweep/trials.csv")
    assert after[:4] == before and len(after) == 5
    assert "Code format-1: trial 0; trial 1; trial 2; trial 3." in output


def test_a_half_finished_trial_goes_on_from_its_checkpoint_in_a_moved_project(project):
    test_file = project / "workplace/test.jsonl"
    rows = test_file.read_text()
    test_file.write_text(rows.partition("\n")[2])
    assert "the test rows changed" in run("harness.sweep", "unfinished.yaml", FLAG, cwd=project, code=2)
    test_file.write_text(rows)
    output = run("harness.sweep", "unfinished.yaml", FLAG, cwd=project)
    assert "starts again" not in output
    assert [row["state"] for row in read_csv(project / "runs/unfinished/trials.csv")] == ["complete"]
    assert next(iter(json.loads((project / "runs/unfinished/best/run.json").read_text())["codes"])) == "format-1"
    assert str(project / "workplace") in (project / "runs/unfinished/best.yaml").read_text()
    (project / "workplace").rename(project / "elsewhere")
    assert "which is not there" in run("harness.export", "runs/unfinished", cwd=project)


def test_a_half_finished_training_ends_as_an_undisturbed_one(project):
    resume = ("dsrlm.train", "single.yaml", "--out", "runs/single")
    assert FLAG in run(*resume, cwd=project, code=2)
    output = run(*resume, FLAG, cwd=project)
    assert "step 6 of" not in output and "step 360 of" in output
    run("dsrlm.train", "single.yaml", "--out", "fresh", cwd=project)
    assert (project / "runs/single/rules.csv").read_text() == (project / "fresh/rules.csv").read_text()


def test_damage_is_noticed_without_checksums(project):
    for name in ("seed-0/rules.csv", "seed-1/predictions.csv"):
        path = project / "runs/final-best" / name
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:30]))
    run("harness.report", "runs/final-best", cwd=project)
    assert (project / "runs/final-best/report.html").read_text().count("its files are damaged") == 2
