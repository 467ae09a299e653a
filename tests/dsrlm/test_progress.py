"""What a single training says where there is no terminal, and what its folder tells others."""

import pytest

import dsrlm
from benchmarks.cluster import wait_for
from dsrlm.training import trainer, watch
from dsrlm.training.progress import Report
from dsrlm.utils import heartbeat, progress_lines
from harness.monitor.reading import read_status
from tests.helpers import SMALL

CONFIG = SMALL | {"data.rows": 40, "model.backbone": "none", "train.steps": 4, "train.validations": 2}


def test_lines_and_the_status_go_on_during_a_long_validation(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress_lines, "LINE_SECONDS", 0.05)
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.05)
    measure, printed = trainer.measure, []

    def has_printed(text):
        printed.append(capsys.readouterr().out)
        return text in "".join(printed)

    def long_validation(*arguments):
        wait_for(lambda: has_printed("] validating: 2 of 4 steps; at least"))
        wait_for(lambda: read_status(tmp_path).stage == "validating")
        assert [(job.state, job.progress) for job in read_status(tmp_path).jobs] == [("running", 0.5)]
        raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "measure", long_validation)
    with pytest.raises(KeyboardInterrupt):
        dsrlm.fit(CONFIG, tmp_path)
    assert read_status(tmp_path).state == "interrupted"

    monkeypatch.setattr(trainer, "measure", measure)
    model = dsrlm.fit(CONFIG, tmp_path)
    assert has_printed("step 4 of 4") and not {"\r", "\x1b"} & set("".join(printed))
    status = read_status(tmp_path)
    assert (status.state, status.leader.score) == ("finished", model.metrics["val/accuracy"])


def test_the_time_left_counts_this_runs_steps_and_validations_but_no_slow_first_one(monkeypatch):
    now = [0]
    monkeypatch.setattr(watch, "monotonic", lambda: now[0])
    watched = watch.Watch(say=lambda line: None, show=lambda done, steps: None)
    watched.begin([2, 4, 6, 8, 10], [Report(2, 0.2, 0, {"val/accuracy": 0.75})])

    def stretch(first, seconds_of_steps, seconds_of_validation):
        for step, seconds in enumerate([0, *seconds_of_steps], first):
            now[0] += seconds
            watched.stepped(step, first + 2)
        now[0] += seconds_of_validation
        watched.validated(Report(first + 2, 0, 0, {"val/accuracy": 0.5}))

    stretch(2, [100, 5], 200)
    assert watched.position.left == (6 * 5, "at least")
    stretch(4, [5, 5], 30)
    watched.stepped(6, 8)
    assert str(watched.position) == "training: 6 of 10 steps; best val/accuracy 0.7500; about 80 s left"
