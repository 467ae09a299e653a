"""Our training step beside plain padded full fine-tuning at the same precision, and the reasoner's share of it."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, get_args
from unittest import mock

import torch

from dsrlm.config.sections import Provenance
from dsrlm.config.settings import Settings, parse_assignments
from dsrlm.models import encoders
from dsrlm.models.dsr import model as dsr
from dsrlm.models.dsr.model import DsrLm
from dsrlm.plugins.loading import schema_of
from dsrlm.reasoner.engine import answer
from dsrlm.training import data
from dsrlm.training.evaluation import measure
from dsrlm.training.trainer import Trainer
from dsrlm.utils.command import Parser, run_command

OURS = {"train.threads": 1, "train.epochs": 0.3, "train.device": "cpu"}
PLAIN = {"model.dropout": 0.1, "model.freeze_embeddings": False}
REASONED_BATCHES = 10


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def peak_flops(dtype: torch.dtype) -> float:
    left, right = (torch.randn(1536, 1536, dtype=dtype) for _ in range(2))
    return 2 * 1536**3 / min(cpu_seconds(lambda: torch.nn.functional.linear(left, right)) for _ in range(8))


def new_trainer(settings: Settings) -> tuple[Trainer, Any]:
    config = schema_of().build(settings)
    trainer = Trainer(config, data.load(config).dataset)
    assert isinstance(trainer.model, DsrLm) and trainer.model.extractor
    return trainer, trainer.model.extractor.encoder.backbone.network


@contextlib.contextmanager
def plain_loop(trainer: Trainer, network: Any) -> Iterator[None]:
    """The libraries' defaults: one batch padded to its longest text, their attention kernel, and unfused Adam."""
    network.set_attn_implementation("sdpa")
    for group in (group for adam in trainer.optimisers.adams.values() for group in adam.param_groups):
        group["fused"] = None
    with mock.patch.object(encoders, "similar_lengths", lambda lengths, *_: [list(range(len(lengths)))]):
        yield


def compare(name: str, settings: Settings) -> Trainer:
    trainer, network = new_trainer(settings)
    tokens: list[int] = []
    hook = network.register_forward_pre_hook(
        lambda _, __, inputs: tokens.append(int(inputs["attention_mask"].sum())), with_kwargs=True
    )
    with plain_loop(trainer, network) if name == "plain" else contextlib.nullcontext():
        seconds = cpu_seconds(lambda: [trainer.train_step(step) for step in range(trainer.steps)])
    hook.remove()
    # Forward and backward through the layers' matrices, on real tokens only.
    flops = (
        6 * sum(tokens) * sum(m.weight.numel() for m in network.modules() if isinstance(m, torch.nn.Linear)) / seconds
    )
    peak = peak_flops(torch.bfloat16 if trainer.config.train.precision == "bf16" else torch.float32)
    scores = measure(trainer.model, "val", trainer.dataset.val)
    print(
        f"{name:<6} {trainer.steps * trainer.config.train.batch_size / seconds:5.1f} stories a CPU second, "
        f"{flops / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s in {trainer.config.train.precision} ({flops / peak:.0%}), "
        f"val/accuracy {scores['val/accuracy']:.3f}, val/relation_accuracy {scores['val/relation_accuracy']:.3f}",
        flush=True,
    )
    return trainer


def reasoning_shares(trainer: Trainer) -> None:
    """On the facts and rule weights of the trained model."""
    model = trainer.model
    assert isinstance(model, DsrLm)
    model.train()
    with mock.patch.object(dsr, "answer", wraps=answer) as spy:
        step = cpu_seconds(lambda: [trainer.train_step(trainer.steps - 1 - n) for n in range(REASONED_BATCHES)])
    problems = [call.args[1] for call in spy.call_args_list]
    for problem in problems:
        vars(problem).update(
            facts=problem.facts.detach().requires_grad_(), weights=problem.weights.detach().requires_grad_()
        )

    def reason(provenance: str) -> float:
        return cpu_seconds(
            lambda: [answer(model.program, problem, provenance).sum().backward() for problem in problems]
        )

    rest = step - reason(trainer.config.reasoner.provenance)
    for provenance in get_args(Provenance):
        seconds = min(reason(provenance) for _ in range(2))
        print(
            f"{provenance:<7} {1000 * seconds / REASONED_BATCHES:5.1f} ms, {seconds / (seconds + rest):.1%} of a step",
            flush=True,
        )


def main() -> None:
    parser = Parser("benchmarks.training", __doc__)
    parser.add_set_option()
    settings = OURS | parse_assignments(parser.parse_args().set)
    for precision in [settings["train.precision"]] if "train.precision" in settings else ["fp32", "bf16"]:
        trainer = compare("ours", settings | {"train.precision": precision})
        compare("plain", settings | PLAIN | {"train.precision": precision})
    reasoning_shares(trainer)


if __name__ == "__main__":
    run_command(main)
