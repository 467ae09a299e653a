"""A CPU's training step and evaluation beside a plain loop at the same precision, and the reasoner's share."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import get_args
from unittest import mock

import torch

from benchmarks.plain import PLAIN, plain_loop
from dsrlm.config.sections import CPU_BACKBONE, GPU_BACKBONE, Provenance
from dsrlm.config.settings import Settings, parse_assignments
from dsrlm.models.dsr import model as dsr
from dsrlm.models.dsr.model import DsrLm
from dsrlm.models.transformer import Transformer
from dsrlm.plugins.loading import schema_of
from dsrlm.reasoner.engine import answer
from dsrlm.tasks.base import Example
from dsrlm.training import data
from dsrlm.training.batches import Batches
from dsrlm.training.evaluation import BATCH_SIZE, predict_all
from dsrlm.training.trainer import Trainer
from dsrlm.utils.command import Parser, run_command
from dsrlm.utils.device import REDUCED_PRECISIONS

OURS = {"train.threads": 1, "train.epochs": 0.3, "train.device": "cpu"}
CASES = [(CPU_BACKBONE, "bf16"), (CPU_BACKBONE, "fp32"), (GPU_BACKBONE, "bf16")]
SECONDS = 12  # of our own work, for each figure
LONG_CHAIN = 8
REASONED_BATCHES = 10


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def peak_flops(dtype: torch.dtype) -> float:
    left, right = (torch.randn(1536, 1536, dtype=dtype) for _ in range(2))
    return 2 * 1536**3 / min(cpu_seconds(lambda: torch.nn.functional.linear(left, right)) for _ in range(8))


def new_trainer(settings: Settings) -> Trainer:
    config = schema_of().build(settings)
    return Trainer(config, data.load(config).dataset)


def side_by_side(task: str, ours: Trainer, plain: Trainer, rounds: Sequence[Callable[[Trainer], object]]) -> None:
    """They take turns, so that both meet the same load. The first round warms up."""
    [backbone] = [module for module in ours.model.modules() if isinstance(module, Transformer)]
    rounds[0](ours)
    with plain_loop(plain):
        rounds[0](plain)
    tokens: list[int] = []
    seconds = plain_seconds = 0.0
    done = 0
    with backbone.register_forward_hook(lambda _, __, encoded: tokens.extend(map(len, encoded.ends))):
        for work in rounds[1:]:
            seconds += cpu_seconds(partial(work, ours))
            with plain_loop(plain):
                plain_seconds += cpu_seconds(partial(work, plain))
            done += 1
            if seconds > SECONDS:
                break

    # Through the layers' matrices, on real tokens only. Learning takes two more products than reading.
    matrices = [module.weight for module in backbone.modules() if isinstance(module, torch.nn.Linear)]
    learns = ours.model.training
    flops = sum(tokens) * sum((6 if learns and m.requires_grad else 2) * m.numel() for m in matrices)
    peak = peak_flops(REDUCED_PRECISIONS.get(ours.config.train.precision, torch.float32))
    stories = done * (ours.config.train.batch_size if learns else BATCH_SIZE)
    print(
        f"  {task:<17} {sum(tokens) / stories:3.0f} tokens a story, {stories / seconds:5.1f} stories a second against "
        f"{stories / plain_seconds:5.1f}, {plain_seconds / seconds:.2f} times; "
        f"{flops / seconds / peak:.0%} of {peak / 1e9:.0f} GFLOP/s",
        flush=True,
    )


def compare(settings: Settings) -> Trainer:
    ours, plain = new_trainer(settings), new_trainer(settings | PLAIN)
    print(ours.config.model.backbone, ours.config.train.precision)
    dataset = ours.dataset
    long = [row for row in dataset.val if row.length >= LONG_CHAIN]
    long = long[: len(long) - len(long) % ours.config.train.batch_size]
    steps = [partial(Trainer.train_step, step=step) for step in range(ours.steps)]
    for task, rows in {"training, short": dataset.train, "training, long": long}.items():
        ours.batches = plain.batches = Batches(ours.config, rows)
        side_by_side(task, ours, plain, steps)
    ours.batches = Batches(ours.config, dataset.train)

    def evaluate(rows: Sequence[Example], trainer: Trainer) -> None:
        predict_all(trainer.model, rows)

    plain.model.load_state_dict(ours.model.state_dict())  # the search for proofs depends on the weights
    short = dataset.train[:: max(1, len(dataset.train) // 1000)]
    for task, rows in {"evaluation, short": short, "evaluation, long": 2 * long}.items():
        starts = range(0, len(rows) - BATCH_SIZE + 1, BATCH_SIZE)
        side_by_side(task, ours, plain, [partial(evaluate, rows[start : start + BATCH_SIZE]) for start in starts])
    return ours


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
        share = seconds / (seconds + rest)
        print(
            f"  {provenance:<7} {1000 * seconds / REASONED_BATCHES:5.1f} ms, {share:.1%} of a step",
            flush=True,
        )


def main() -> None:
    parser = Parser("benchmarks.training", __doc__)
    parser.add_set_option()
    settings = OURS | parse_assignments(parser.parse_args().set)
    cases = [{"model.backbone": backbone, "train.precision": precision} | settings for backbone, precision in CASES]
    for number, case in enumerate(cases):
        if case not in cases[:number]:  # --set may have made two the same
            trainer = compare(case)
            if number == 0:
                reasoning_shares(trainer)


if __name__ == "__main__":
    run_command(main)
