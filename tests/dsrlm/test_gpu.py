"""A GPU against the CPU. Without one, these are skipped."""

import os

import pytest
import torch

from dsrlm import fit
from dsrlm.plugins.loading import read_config
from dsrlm.training import checkpoint
from dsrlm.training.evaluation import predict_all
from dsrlm.training.trainer import Trainer
from tests.helpers import ROOT, SMALL, build, get_task, run, trained, trainer_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = "cuda"
PROVENANCES = ("sum", "max", "minmax", "topk")
READERS = ("classifier", "attention", "lstm", "relation_network", "mac")
CASES = {
    **{name: {"reasoner.provenance": name, "reasoner.eval_provenance": name} for name in PROVENANCES},
    "sampled rules": {"rules.samples": 150, "rules.filter": False, "loss.facts": 1},
    "true graph": {"model.backbone": "none"},
    "dbpedia": {"data.task": "dbpedia"},
    "bilstm": {"model.backbone": "bilstm"},
    **{kind: {"model.kind": kind} for kind in (*READERS, "gat", "majority", "names")},
    "prompted gpt": {"model.kind": "prompted", "model.backbone": "gpt"},
    "prompted t5": {"model.kind": "prompted", "model.backbone": "t5", "prompt.chain_of_thought": True},
}


def gap(ours, theirs):
    return float((ours - theirs).norm() / theirs.norm())


def flat(tensors):
    return torch.cat([tensor.detach().cpu().flatten() for tensor in tensors])


def losses_and_gradients(trainer):
    terms = trainer.model.train().losses(trainer.dataset.train[::5][:8])
    trainer.objective.total(terms, 0).backward()
    gradients = {name: p.grad for name, p in trainer.learnt.items() if p.grad is not None}
    rules = [gradients.pop("rules.values")] if "rules.values" in gradients else []
    return {name: value.item() for name, value in terms.items()}, [
        flat(part) for part in (gradients.values(), rules) if part
    ]


def assert_alike(cpu, gpu, record_property):
    if cpu.learnt:
        results = []
        for trainer in (cpu, gpu):
            torch.manual_seed(0)
            results.append(losses_and_gradients(trainer))
        (losses, gradients), (gpu_losses, gpu_gradients) = results
        record_property("loss gap", max(abs(gpu_losses[name] / losses[name] - 1) for name in losses if losses[name]))
        record_property("gradient gap", worst := max(map(gap, gpu_gradients, gradients)))
        assert gpu_losses == pytest.approx(losses, rel=1e-5)
        assert worst < 1e-4
    rows = cpu.dataset.val[:8]
    on_gpu, on_cpu = ([p._replace(probability=None) for p in predict_all(t.model, rows)] for t in (gpu, cpu))
    assert on_gpu == on_cpu


@pytest.mark.parametrize("case", CASES)
def test_losses_gradients_and_predictions_are_the_cpus(tiny, case, record_property):
    settings = SMALL | {"model.backbone": "bert", "train.precision": "fp32"} | CASES[case]
    settings["model.backbone"] = tiny.get(settings["model.backbone"], settings["model.backbone"])
    assert_alike(*(trainer_for({"train.device": device}, settings) for device in ("cpu", GPU)), record_property)


def test_a_users_own_domain_gives_what_the_cpu_does(tiny, record_property):
    settings = {"model.backbone": tiny["bert"], "train.precision": "fp32", "train.threads": 1}
    path = ROOT / "examples/workplace/config.yaml"
    configs = [read_config(path, settings | {"train.device": device}) for device in ("cpu", GPU)]
    assert_alike(*(Trainer(config, get_task("custom").dataset(config.data)) for config in configs), record_property)


def test_a_bf16_training_goes_on_from_its_checkpoint(tiny, record_property):
    """CUDA adds in no fixed order, so the two agree closely but not to the bit."""
    settings = {"model.backbone": tiny["bert"], "model.dropout": 0.1, "rules.samples": 100, "optim.toggle_period": 3}
    settings |= {"data.fraction": 0.3, "train.validations": 2, "train.device": GPU, "train.precision": "bf16"}
    whole, resumed = trained(settings), trainer_for(settings)
    first = flat(resumed.learnt.values())
    while not resumed.finished:
        resumed.advance()
        saved, resumed = checkpoint.dump(resumed.checkpoint()), trainer_for(settings)
        resumed.restore(checkpoint.load(saved))
    record_property("update gap", apart := gap(*(flat(t.learnt.values()) - first for t in (resumed, whole))))
    assert apart < 0.02


def test_a_gpus_training_predicts_the_same_without_one(tiny, tmp_path):
    fit(build({"model.backbone": tiny["bert"], "train.epochs": 0.25, "train.device": GPU}, SMALL), tmp_path)
    story = "[Mary]'s brother [Adam] sold a kite. [Adam] and his son [Brad] built a loom."
    with_gpu, without = (
        run("dsrlm.predict", tmp_path, story, "--query", "Mary", "Brad", env=os.environ | hidden)
        for hidden in ({}, {"CUDA_VISIBLE_DEVICES": ""})
    )
    assert with_gpu == without
