"""When checkpoints are made, what they hold, and how they travel."""

import itertools
import signal
import threading
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from dsrlm.config.settings import effective
from dsrlm.training import checkpoint, data, disk, interruption, pacing, tensor_stream
from dsrlm.training.loop import run_training
from dsrlm.training.types import TrialSpec
from dsrlm.utils.errors import DamagedCheckpoint, UserError
from tests.helpers import SMALL, build, trainer_for

TENSORS = {
    "odd": torch.tensor([True, False, True]),
    "empty": torch.zeros(0, 3),
    "one": torch.tensor(2.5, dtype=torch.float64),
    "turned": torch.arange(600.0).reshape(20, 30).T.bfloat16(),
}


@pytest.fixture
def spec(tmp_path):
    config = build({"model.backbone": "none", "data.fraction": 0.5, "train.epochs": 1, "train.validations": 3}, SMALL)
    return TrialSpec(effective(config), data.load(config).dataset, disk=disk.Disk(tmp_path))


def test_streamed_tensors_are_safetensors_and_travel_in_bounded_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "PIECE_BYTES", 100)
    sent = []
    remote = disk.Disk(tmp_path, lambda function, *arguments: sent.append(arguments[-1]) or function(*arguments))
    path = remote.stage(tensor_stream.dump(TENSORS))
    assert max(map(len, sent)) == 100
    theirs = safetensors.torch.save({name: tensor.contiguous() for name, tensor in TENSORS.items()})
    for read in (safetensors.torch.load_file(path), *map(tensor_stream.load, (remote.read(path), [theirs]))):
        torch.testing.assert_close(read, TENSORS, rtol=0, atol=0)


def test_a_checkpoint_that_is_cut_or_changed_anywhere_is_refused():
    whole = b"".join(checkpoint.dump(checkpoint.Checkpoint({"now": {"weight": torch.ones(3, 2)}}, [])))
    assert checkpoint.load([whole]).parts["now"]["weight"].sum() == 6
    for place, byte in enumerate(whole):
        for damaged in (whole[:place], whole[:place] + bytes([byte ^ 1]) + whole[place + 1 :]):
            with pytest.raises(DamagedCheckpoint):
                checkpoint.load([damaged])


def test_a_checkpoint_holds_no_frozen_weight(tiny):
    trainer = trainer_for({"model.backbone": tiny["bert"], "model.frozen_layers": 1, "data.fraction": 0.1})
    trainer.advance()
    frozen = {name for name, weight in trainer.model.named_parameters() if not weight.requires_grad}
    assert frozen and not frozen & trainer.checkpoint().parts["now"].keys()


@pytest.mark.parametrize(("size", "bytes_a_second"), [(10**5, 1e7), (10**9, 5e8), (10**9, 2e7)])
def test_checkpoints_keep_to_their_share_of_the_time_on_any_disk(monkeypatch, tmp_path, size, bytes_a_second):
    now, spent, saves = 0, 0, 0

    def take_time_for(count):
        nonlocal now, spent
        now, spent = now + count / bytes_a_second, spent + count / bytes_a_second

    def call(function, path, offset=0, piece=b""):
        take_time_for(len(piece))

    monkeypatch.setattr(pacing, "monotonic", lambda: now)
    pacer = pacing.Pacer(None)
    while (now := now + 10) < 7200:
        if pacer.is_due(size, disk.Disk(tmp_path, call)):
            with pacer.timing():
                take_time_for(size)
            saves += 1
            assert spent <= pacing.SHARE * now
    assert 2 <= saves <= 7200 / pacing.LEAST_SECONDS


def test_a_wrong_interval_is_refused(monkeypatch):
    monkeypatch.setenv("DSRLM_CHECKPOINT_SECONDS", "5m")
    with pytest.raises(UserError, match="must be a whole number"):
        pacing.chosen_seconds()


def test_a_checkpoint_comes_only_when_it_is_due_and_the_caller_wants_more(spec, tmp_path):
    assert [result.status for result in run_training(replace(spec, checkpoint_seconds=3600))].count("saved") == 0
    before, results = set(tmp_path.iterdir()), run_training(replace(spec, checkpoint_seconds=0))
    assert next(results).status == "running" and set(tmp_path.iterdir()) == before
    assert [result.status for result in results] == ["saved", "running", "saved", "complete"]


def test_a_training_that_is_stopped_after_every_step_ends_as_an_undisturbed_one(spec):
    *running, whole = [result for result in run_training(spec) if result.report]
    results, answers = [], itertools.cycle([False, True])
    while not results or results[-1].status == "stopped":
        reports = [result.report for result in results if result.report]
        saved = results[-1].checkpoint if results else None
        results += run_training(replace(spec, reports=reports, checkpoint=saved, must_stop=answers.__next__))
    reported = [result for result in results if result.report]
    assert len(results) > 2 * len(reported) - 1
    for ours, theirs in zip(reported, (*running, whole), strict=True):
        assert ours.report.metrics == theirs.report.metrics
        assert list(map(tuple, ours.rules)) == theirs.rules
    assert results[-1].files["weights.safetensors"].read_bytes() == whole.files["weights.safetensors"].read_bytes()


@pytest.mark.parametrize("end", ["saved", "second signal", "grace"])
def test_a_signal_waits_for_the_checkpoint_but_not_for_ever(monkeypatch, end):
    monkeypatch.setattr(interruption, "GRACE_SECONDS", 0.5 if end == "grace" else 600)
    asked, reached = threading.Event(), []
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), interruption.deferring_signals(asked):
        signal.raise_signal(signal.SIGINT)
        if end == "second signal":
            signal.raise_signal(signal.SIGINT)
        if end == "grace":
            threading.Event().wait(60)
        reached.append(end)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert asked.is_set() and bool(reached) == (end == "saved")
