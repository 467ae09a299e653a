"""The checks of `python -m benchmarks.gpu`, on a GPU or, where there is none, on the pretend one."""

import json
import os

import pytest
import torch

from benchmarks.gpu.__main__ import main
from benchmarks.gpu.checks import CASES, Checks, Mismatch
from benchmarks.gpu.device import Gpu
from benchmarks.gpu.inputs import new_trainer
from benchmarks.gpu.speed import distinct_shapes
from benchmarks.plain import PLAIN, plain_loop
from dsrlm.models.dsr.model import DsrLm
from tests.helpers import SMALL, build, run

PRETEND = not torch.cuda.is_available()


@pytest.fixture
def gpu():
    device = Gpu(PRETEND)
    yield device
    assert not device.mix_ups


@pytest.fixture
def checks(gpu, tiny):
    return Checks(gpu, tiny)


@pytest.fixture
def count_syncs(monkeypatch, capsys):
    """The benchmark's first part, cut short. It gives the exit code, the last line and all the output."""
    monkeypatch.setattr("benchmarks.gpu.run.COUNTED_STEPS", 1)
    monkeypatch.setattr("benchmarks.gpu.inputs.STORIES", SMALL)
    monkeypatch.setattr("sys.argv", ["gpu", "--only", "syncs", *["--pretend"] * PRETEND])

    def count():
        with pytest.raises(SystemExit) as end:
            main()
        output = capsys.readouterr().out
        return end.value.code, json.loads(output.splitlines()[-1]), output

    return count


def plant(monkeypatch, change):
    """Passes each loss term that is on the device through `change`."""
    losses = DsrLm.losses

    def changed(model, batch):
        return {name: change(term) if term.is_cuda else term for name, term in losses(model, batch).items()}

    monkeypatch.setattr(DsrLm, "losses", changed)


@pytest.mark.parametrize("case", CASES)
def test_losses_gradients_and_predictions_are_the_cpus(checks, case):
    checks.like_the_cpu(case, "fp32")


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("case", ["sum", "deberta"])
def test_a_reduced_precision_acts_and_stays_near_the_cpus_fp32(gpu, checks, case, precision):
    if precision not in gpu.precisions():
        pytest.skip(f"this card has no {precision}")
    assert checks.like_the_cpu(case, precision)["gradient"] > 1e-5


def test_a_wrong_gradient_is_caught(checks, monkeypatch):
    plant(monkeypatch, lambda term: term + 0.01 * (term - term.detach()))
    with pytest.raises(Mismatch, match=r"a gradient is 0\.01 off"):
        checks.like_the_cpu("true graph", "fp32")


def test_a_training_with_loss_scaling_goes_on_from_its_checkpoint(checks):
    checks.resumes("fp16")


def test_a_deterministic_training_repeats(checks):
    checks.repeats("auto")
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_gpus_training_answers_the_same_without_one(checks, tmp_path):
    checks.answers_without_a_gpu(tmp_path)


def test_clutrrs_step_has_at_most_4_syncs_and_no_mix_up(count_syncs):
    code, figures, output = count_syncs()
    assert figures["syncs_per_step"] <= 4, output
    assert (code, figures["device_mix_ups"], figures["validation_searched_on_cpu"]) == (0, 0, False), output
    assert figures["stories_per_second"] is None


def test_a_planted_sync_is_caught(count_syncs, monkeypatch):
    plant(monkeypatch, lambda term: term + 0 * term.item() * term.item())
    code, figures, output = count_syncs()
    assert (code, figures["failed"]) == (1, ["syncs"])
    assert figures["syncs_per_step"] > 4 and "tests/dsrlm/test_gpu.py:" in output


def test_a_planted_mix_up_is_caught(count_syncs, monkeypatch):
    plant(monkeypatch, lambda term: (term * torch.ones(2)).mean())
    code, figures, output = count_syncs()
    assert code == 1 and "test_gpu.py" in output
    assert figures["device_mix_ups"] > 0 if PRETEND else "same device" in output


def test_a_step_has_fewer_shapes_than_the_plain_loops(gpu, tiny):
    config = build({"model.backbone": tiny["bert"], "train.device": "cuda", **PLAIN}, SMALL)
    with gpu.use():
        ours, plain = new_trainer(config), new_trainer(config)
        with plain_loop(plain):
            plain_shapes = distinct_shapes(plain, 8)
        assert 0 < distinct_shapes(ours, 8) < plain_shapes


def test_without_a_gpu_the_benchmark_says_what_to_do():
    assert "Add --pretend" in run("benchmarks.gpu", code=2, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
