"""Whether a training on the device is right. Each check returns the gaps that it found, or raises `Mismatch`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
from torch import Tensor

import dsrlm
from benchmarks.gpu.device import Gpu
from benchmarks.gpu.inputs import ROOT, SMALL, new_trainer
from dsrlm.config.effects import unused_settings
from dsrlm.config.sections import Config
from dsrlm.config.settings import Settings, read_settings
from dsrlm.models.base import Prediction
from dsrlm.plugins.loading import schema_of
from dsrlm.training import checkpoint
from dsrlm.training.evaluation import predict_all
from dsrlm.training.trainer import Trainer
from dsrlm.utils.process import borrowed_randomness

PROVENANCES = ("sum", "max", "minmax", "topk")
KINDS = ("classifier", "attention", "lstm", "relation_network", "mac", "gat", "majority", "names")
CASES: dict[str, Settings] = {
    **{name: {"reasoner.provenance": name, "reasoner.eval_provenance": name} for name in PROVENANCES},
    "sampled rules": {"rules.samples": 150, "rules.filter": False, "loss.facts": 1},
    "true graph": {"model.backbone": "none"},
    "dbpedia": {"data.task": "dbpedia"},
    "own domain": read_settings(ROOT / "examples/workplace/config.yaml"),
    "bilstm": {"model.backbone": "bilstm"},
    "deberta": {"model.backbone": "deberta"},
    **{kind: {"model.kind": kind} for kind in KINDS},
    "prompted gpt": {"model.kind": "prompted", "model.backbone": "gpt"},
    "prompted t5": {"model.kind": "prompted", "model.backbone": "t5", "prompt.chain_of_thought": True},
}
# Eight steps and two validations, with every kind of random draw and both optimisers' turns.
NOISY: Settings = {
    **{"model.dropout": 0.1, "rules.samples": 100, "optim.toggle_period": 3},
    **{"data.fraction": 0.09, "train.batch_size": 4, "train.epochs": 1, "train.validations": 2},
}
ROWS, STEPS = 6, 2
# The most by which a loss, and all gradients together, may differ from the CPU's in fp32, as shares of their size.
TOLERANCES = {"fp32": (1e-5, 1e-4), "bf16": (0.05, 0.25), "fp16": (0.01, 0.1)}
RESUMED_TOLERANCE = 0.02  # CUDA adds in no fixed order, so two trainings agree closely but not to the bit

Gaps = dict[str, float]


class Mismatch(Exception):
    pass


class Outcome(NamedTuple):
    losses: dict[str, float]
    gradients: list[Tensor]  # of the networks and of the rules, as the larger would hide the other
    predictions: list[Prediction]


class Checks:
    def __init__(self, gpu: Gpu, models: Mapping[str, str]) -> None:
        self.gpu, self.models = gpu, models
        self._on_cpu: dict[str, Outcome] = {}

    def has_precision(self, case: str) -> bool:
        return "train.precision" not in unused_settings(self._config(CASES[case], "cpu", "fp32"))

    def like_the_cpu(self, case: str, precision: str) -> Gaps:
        """The first losses, gradients and predictions are the CPU's, and a few steps then change the weights."""
        if case not in self._on_cpu:
            self._on_cpu[case] = _outcome(new_trainer(self._config(CASES[case], "cpu", "fp32")))
        expected = self._on_cpu[case]
        with self.gpu.use():
            trainer = new_trainer(self._config(CASES[case], "cuda", precision))
            found = _outcome(trainer)
            require(found.predictions == expected.predictions, "the predictions are not the CPU's")
            if not trainer.learnt:
                return {}
            first = _weights(trainer)
            for step in range(STEPS):
                trainer.train_step(step)
            change = _weights(trainer) - first
        require(bool(change.isfinite().all() and change.any()), "the steps changed no weight, or made one not finite")
        losses = [torch.tensor([found.losses[name], value]) for name, value in expected.losses.items()]
        gaps = {
            "loss": _worst(losses),
            "gradient": _worst(zip(found.gradients, expected.gradients, strict=True)),
        }
        for (name, gap), tolerance in zip(gaps.items(), TOLERANCES[precision], strict=True):
            require(gap <= tolerance, f"a {name} is {gap:.2g} off the CPU's, and may be {tolerance:g} off")
        return gaps

    def resumes(self, precision: str) -> Gaps:
        """A training that is built anew from each checkpoint ends where an undisturbed one does."""
        config = self._config(NOISY, "cuda", precision)
        with self.gpu.use():
            resumed = new_trainer(config)
            first = _weights(resumed)
            while not resumed.finished:
                resumed.advance()
                saved, resumed = checkpoint.load(checkpoint.dump(resumed.checkpoint())), new_trainer(config)
                resumed.restore(saved)
            gap = _worst([(_weights(resumed) - first, _trained_weights(config) - first)])
        require(gap <= RESUMED_TOLERANCE, f"a resumed training's update is {gap:.2g} off an undisturbed one's")
        return {"update": gap}

    def repeats(self, precision: str) -> Gaps:
        config = self._config(NOISY | {"train.deterministic": True}, "cuda", precision)
        with self.gpu.use(), borrowed_randomness():  # which also gives back torch's choice of algorithms
            gap = _worst([(_trained_weights(config), _trained_weights(config))])
        require(gap == 0, f"two deterministic trainings are {gap:.2g} apart")
        return {"weights": gap}

    def answers_without_a_gpu(self, folder: Path) -> Gaps:
        """A whole training, with its test and its files, gives a model that answers alike on a CPU."""
        story = "[Mary]'s brother [Adam] sold a kite. [Adam] and his son [Brad] built a loom."
        with self.gpu.use():
            dsrlm.fit(self._config(NOISY, "cuda", "auto"), folder, verbose=False)
            with_gpu = dsrlm.load(folder).predict(story, "Mary", "Brad")
        with mock.patch.object(torch.cuda, "is_available", lambda: False):
            without = dsrlm.load(folder).predict(story, "Mary", "Brad")
        require(with_gpu.text == without.text, f"it answers {with_gpu.text!r}, but {without.text!r} on a CPU")
        return {}

    def _config(self, own: Settings, device: str, precision: str) -> Config:
        """A shared setting is dropped where it has no effect."""
        shared = SMALL | {"model.backbone": "bert", "train.device": device, "train.precision": precision}
        own, shared = ({key: self.models.get(value, value) for key, value in part.items()} for part in (own, shared))
        return schema_of().build(own, shared)


def _outcome(trainer: Trainer) -> Outcome:
    rows = trainer.dataset.val[: ROWS if trainer.learnt else 1]  # a prompted model is slow
    predictions = [found._replace(probability=None) for found in predict_all(trainer.model, rows)]
    if not trainer.learnt:
        return Outcome({}, [], predictions)
    torch.manual_seed(0)
    terms = trainer.model.train().losses(trainer.dataset.train[::5][:ROWS])
    trainer.objective.total(terms, 0).backward()
    encoder, head, rules = trainer.model.parameter_groups()
    gradients = [[weight.grad for weight in group if weight.grad is not None] for group in (encoder + head, rules)]
    trainer.model.zero_grad()
    losses = {name: term.item() for name, term in terms.items()}
    return Outcome(losses, [_flat(group) for group in gradients if group], predictions)


def _trained_weights(config: Config) -> Tensor:
    trainer = new_trainer(config)
    while not trainer.finished:
        trainer.advance()
    return _weights(trainer)


def _weights(trainer: Trainer) -> Tensor:
    return _flat(trainer.learnt.values())


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().cpu().flatten() for tensor in tensors])


def _worst(pairs: Iterable[Iterable[Tensor]]) -> float:
    """The largest gap between what was found and what was expected, as a share of the latter. A NaN wins."""
    gaps = [(found - expected).norm() / expected.norm().clamp(min=1e-30) for found, expected in pairs]
    return float(torch.stack([gap.double() for gap in gaps]).max())


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise Mismatch(fault)
