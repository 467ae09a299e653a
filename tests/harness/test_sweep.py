"""One real sweep, with real Ray and MLflow, and all that users do with it."""

import json
import os
import resource
import shutil
import signal

import psutil
import pytest

from benchmarks.cluster import busy_workers, is_alive, wait_for
from benchmarks.faults import trials
from dsrlm import fit
from harness.monitor.reading import read_status
from harness.record.storage import Record
from tests.browser import check_report
from tests.helpers import GRAPH_SWEEP, mlflow_runs, read_csv, run, start

SWEEP = ("harness.sweep", "mon étude.yaml", "--out", "les résultats")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    work = tmp_path_factory.mktemp("sweep") / "a folder?"
    (work / "a temporary folder with a name far too long for a socket").mkdir(parents=True)
    (work / SWEEP[1]).write_text(
        GRAPH_SWEEP + "start_from: [{optim.rule_lr: 0.05}, {optim.rule_lr: 0.04}, {optim.rule_lr: 0.001}]"
    )
    output = run(*SWEEP, "--trials", 6, cwd=work, env=os.environ | {"TMPDIR": str(next(work.glob("a temp*")))})
    return work, work / SWEEP[3], output


def runs_in(work):
    return mlflow_runs(f"sqlite:///{str(work).replace('?', '%3F')}/mlflow.db")


def test_it_ends_with_the_winner_and_the_next_commands(finished):
    _, out, output = finished
    rows = read_csv(out / "trials.csv")
    assert list(rows[0]) == ["trial", "state", "score", "optim.rule_lr"]
    assert {row["state"] for row in rows} == {"complete", "pruned"}
    best = max((row for row in rows if row["state"] == "complete"), key=lambda row: float(row["score"]))
    assert f"trial {best['trial']} is the best" in output and "python -m harness.export 'les résultats'" in output
    assert json.loads((out / "best/metrics.json").read_text())["test/accuracy"] > 0.7
    assert [path.parent.name for path in out.rglob("predictions.csv")] == ["best"]


def test_mlflow_has_every_trial_as_it_ended(finished):
    work, out, _ = finished
    client, runs = runs_in(work)
    record = Record(out)
    for job in record.select("trial"):
        logged = runs[job.key]
        assert (logged.info.status, logged.data.tags["state"]) == (
            {"complete": "FINISHED", "pruned": "KILLED"}[job.state],
            job.state,
        )
        assert logged.data.tags["mlflow.parentRunId"] == runs["root"].info.run_id
        assert logged.data.params == {key: str(value) for key, value in job.settings.items()}
        assert "auto" not in logged.data.params.values()
        assert {"data_checksum", "code"} <= set(logged.data.tags)
        for name in ("loss/answer", "val/accuracy_k7"):
            history = client.get_metric_history(logged.info.run_id, name)
            assert sorted((m.step, m.value) for m in history) == [(r.step, r.metrics[name]) for r in job.reports]
        assert ("test/accuracy" in logged.data.metrics) == (job.key == record.metadata.winner)
    table = client.load_table(runs["root"].info.experiment_id, "rules.json", [runs[record.metadata.winner].info.run_id])
    assert table["rule"][0].startswith("one's ")
    assert all("test/accuracy_k4" in runs[f"reference-0/{name}"].data.metrics for name in ("majority", "names-only"))
    assert "report.html" in [file.path for file in client.list_artifacts(runs["root"].info.run_id)]


def test_the_export_gives_the_trials_score_again(finished, tmp_path):
    _, out, _ = finished
    run("harness.export", out, "-o", "best.yaml", cwd=tmp_path)
    expected = json.loads((out / "best/metrics.json").read_text())
    assert fit(tmp_path / "best.yaml", tmp_path / "alone").metrics == expected
    run("harness.final", "best.yaml", "--seeds", 1, "--out", "final", cwd=tmp_path)
    assert json.loads((tmp_path / "final/seed-0/metrics.json").read_text()) == expected
    assert mlflow_runs(tmp_path)[1]["root"].data.metrics["test/accuracy"] == expected["test/accuracy"]


def test_the_report_draws_offline(finished):
    text = check_report(finished[1] / "report.html", figures=5)
    assert "is the best" in text and "learnt rules are among the 126 given ones" in text


@pytest.mark.parametrize(
    ("change", "shown"),
    [("train.epochs=3", "train.epochs: 2.0 -> 3.0"), ("data.rows=300", "the training rows changed")],
)
def test_a_changed_sweep_is_refused_with_the_difference(finished, change, shown):
    assert shown in run(*SWEEP, "--set", change, cwd=finished[0], code=2)


def test_effects_are_measured_on_validation_and_join_the_report(finished, tmp_path):
    assert "python -m harness.effects 'les résultats'" in finished[2]
    out = shutil.copytree(finished[1], tmp_path / "copy")
    output = run("harness.effects", out, cwd=tmp_path)
    effects = {row["term"]: row for row in read_csv(out / "effects.csv")}
    assert float(effects["optim.rule_lr=0.001"]["high"]) < 0 and "optim.rule_lr=0.001" in output
    assert "What each setting is worth" in check_report(out / "report.html", figures=6)

    [folder] = (out / "effects").iterdir()
    scores = {(job.arm, job.number): job.score for job in Record(folder).select("seed")}
    for term, row in effects.items():
        paired = [scores[term, seed] - scores["base", seed] for seed in (1000, 1001, 1002)]
        assert float(row["difference"]) == pytest.approx(sum(paired) / 3, abs=1e-6)
    assert not [*folder.rglob("*.safetensors"), *folder.rglob("predictions.csv")]
    assert {row["split"] for row in read_csv(folder / "results.csv")} == {"val"}
    runs = mlflow_runs(tmp_path)[1]
    assert len(runs) == 1 + 4 * (1 + len(effects))
    assert not [name for logged in runs.values() for name in logged.data.metrics if name.startswith("test/")]


def test_ctrl_c_a_second_driver_and_a_full_disk_lose_nothing(tmp_path):
    (tmp_path / SWEEP[1]).write_text(GRAPH_SWEEP.replace("epochs: 2", "epochs: 6") + "search: {pruner: none}")
    out = tmp_path / SWEEP[3]
    driver = start(*SWEEP, "--trials", 1000, cwd=tmp_path, start_new_session=True)
    wait_for(lambda: any(job.state == "complete" for job in trials(out)))
    assert "another command is running" in run(*SWEEP, cwd=tmp_path, code=2)
    wait_for(lambda: any(job.state == "running" and job.progress for job in read_status(out).jobs))
    wait_for(lambda: any(row["state"] == "complete" for row in read_csv(out / "results.csv")))
    assert "It has not finished" in (run("harness.report", out) and (out / "report.html").read_text())
    assert "unfinished" in run("harness.export", out, cwd=tmp_path)
    wait_for(lambda: busy_workers(driver.pid))
    started = psutil.Process(driver.pid).children(recursive=True)
    os.killpg(driver.pid, signal.SIGINT)
    output = driver.communicate(timeout=120)[0]
    assert (
        driver.returncode == 130 and "python -m harness.sweep 'mon étude.yaml'" in output and "Traceback" not in output
    )
    wait_for(lambda: not any(map(is_alive, started)), seconds=5)
    assert "RUNNING" not in {logged.info.status for logged in mlflow_runs(tmp_path)[1].values()}
    assert read_status(out).state == "interrupted"

    before = trials(out)
    more = ("--trials", len(before) + 1)
    no_room = run(
        *SWEEP, *more, cwd=tmp_path, code=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    )
    assert "record.sqlite" in no_room and "Traceback" not in no_room
    run(*SWEEP, *more, cwd=tmp_path)
    after = trials(out)
    assert [job.state for job in after] == ["complete"] * (len(before) + 1)
    assert all(new.reports[: len(old.reports)] == old.reports for old, new in zip(before, after, strict=False))
    assert {logged.info.status for logged in mlflow_runs(tmp_path)[1].values()} == {"FINISHED"}
    assert not list(out.rglob("checkpoint*"))
    status = read_status(out)
    assert status.state == "finished" and status.done == len(after) + len(Record(out).select("seed"))
