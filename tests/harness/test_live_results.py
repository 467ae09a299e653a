"""results.csv while a study runs, and as pandas reads it."""

import re
import threading

import pandas
import pytest

from benchmarks.cluster import wait_for
from harness.analysis import counted
from harness.analysis.live_results import LiveResults
from harness.analysis.results import write_results
from harness.record.storage import Record
from harness.spec.schema import AblationSpec
from tests.harness.test_controller import STEPS, controller_for, work
from tests.helpers import ROOT, read_csv, unpack_format_1

UNPRUNED = {"trials": 3, "pruner": "none", "seed_share": 0}


def states(folder):
    return [row["state"] for row in read_csv(folder / "results.csv")]


def test_it_follows_a_study_up_to_an_interruption(tmp_path):
    controller = controller_for(tmp_path, search=UNPRUNED)
    with pytest.raises(KeyboardInterrupt), LiveResults(controller.record).following():
        assert states(tmp_path) == []
        work(controller, reports=STEPS + 1)
        wait_for(lambda: states(tmp_path) == ["complete", "running"])
        work(controller, reports=STEPS)
        raise KeyboardInterrupt
    assert states(tmp_path) == ["complete", "running", "complete"]


def test_a_file_that_cannot_be_replaced_is_written_when_it_can(tmp_path):
    record, file = work(controller_for(tmp_path, search=UNPRUNED), reports=1), tmp_path / "results.csv"
    live = LiveResults(record)
    file.mkdir()
    live.update()
    file.rmdir()
    live.update()
    assert states(tmp_path) == ["running"]

    file.unlink()
    file.mkdir()
    threading.Timer(0.3, file.rmdir).start()
    write_results(record)  # as at a study's end
    assert states(tmp_path) == ["running"]


def test_a_seeds_files_are_checked_once(tmp_path, monkeypatch):
    checked, damage = [], counted.artifacts.damage
    controller = controller_for(tmp_path, AblationSpec, space=None, arms={"free": {"loss.w2": 0}}, seeds=2)
    monkeypatch.setattr(counted.artifacts, "damage", lambda *args, **more: checked.append(1) or damage(*args, **more))
    live = LiveResults(controller.record)

    def update_with_test(job):
        if job.state == "complete":
            controller.record.save(job.changed(metrics=job.metrics | {"test/accuracy": 1.0}))
        live.update()

    controller.on_change = update_with_test
    work(controller)
    assert len(checked) == 4 == sum(row["split"] == "test" for row in read_csv(tmp_path / "results.csv"))


def test_pandas_reads_numbers_and_draws_the_manuals_plots(tmp_path, monkeypatch):
    record = Record(unpack_format_1(tmp_path) / "runs/sweep")
    values = [-0.5, 1e-300, -3e-7]
    trials = record.select("trial")[: len(values)]
    for job, value in zip(trials, values, strict=False):
        record.save(job.changed(settings=job.settings | {"optim.rule_lr": value}))
    table = pandas.read_csv(write_results(record))
    assert list(table.select_dtypes("number")) == ["number", "k", "accuracy", "optim.rule_lr"]
    assert list(table["optim.rule_lr"].unique()[: len(trials)]) == pytest.approx(values[: len(trials)], rel=1e-9, abs=0)

    monkeypatch.setenv("MPLBACKEND", "agg")
    results = pandas.read_csv(write_results(Record(record.folder)))
    plots = re.findall(r"^results\..*\.plot\(.*", (ROOT / "docs/sweeps.md").read_text(), re.MULTILINE)
    by_k, by_setting = (eval(line, {"results": results}) for line in plots)
    assert list(by_k.lines[0].get_xdata()) == list(range(2, 11))
    assert list(by_setting.lines[0].get_xdata()) == sorted(
        job.params["optim.rule_lr"] for job in record.select("trial")
    )
