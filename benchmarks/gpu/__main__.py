"""Checks and times trainings on a GPU, with no network, data or pretrained weights. The last line is JSON."""

import json
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.gpu import inputs, syncs
from benchmarks.gpu.device import counted
from dsrlm.utils.command import Parser, run_command
from dsrlm.utils.errors import UserError

COUNTED_STEPS = 8


def main() -> None:
    parser = Parser("benchmarks.gpu", __doc__)
    parser.add_argument("--pretend", action="store_true", help="run on a pretend device, which needs no GPU")
    parser.add_argument("--only", choices=["syncs"], help="run only this part")
    pretend = parser.parse_args().pretend
    if not (pretend or torch.cuda.is_available()):
        raise UserError("torch sees no GPU. Add --pretend to run what can be run on a pretend one.")
    with tempfile.TemporaryDirectory() as folder, counted(pretend) as counts:
        backbone = inputs.save_roberta(Path(folder), inputs.NARROW)
        step, trainer = syncs.count_clutrr(backbone, counts, COUNTED_STEPS)
        validation = syncs.count_validation(trainer, counts)
    print(
        f"A step: {step.syncs_per_step:.2f} syncs, {step.async_copies / step.steps:.1f} asynchronous copies, "
        f"{step.kernels / step.steps:.0f} kernels"
    )
    for line, number in step.syncs.most_common():
        print(f"{number / step.steps:8.2f}  {line}")
    print(f"A validation: {validation.syncs.total()} syncs, proof search on the CPU: {validation.searched_on_cpu}")
    for line, number in validation.syncs.most_common():
        print(f"{number:8}  {line}")
    for line, number in counts.mix_ups.most_common():
        print(f"mix-up, {number} times: {line}")
    print(json.dumps({"syncs_per_step": step.syncs_per_step, "device_mix_ups": counts.mix_ups.total()}))
    sys.exit(step.syncs_per_step > syncs.MOST_SYNCS or bool(counts.mix_ups))


if __name__ == "__main__":
    run_command(main)
