"""The benchmark's parts, what they print, and the figures that they leave."""

import dataclasses
import functools
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu import inputs, speed, sweep, syncs
from benchmarks.gpu.checks import CASES, Checks, Gaps, Mismatch, require
from benchmarks.gpu.device import Gpu
from benchmarks.gpu.inputs import clutrr_starts, new_trainer
from benchmarks.plain import PLAIN, plain_loop

COUNTED_STEPS = 32  # in which the losses are read once
TIMED_STEPS, PROFILED_STEPS, SHAPED_STEPS = 150, 30, 64
DEFAULTS = 1  # the starting point of clutrr.yaml that is validated and timed


@dataclasses.dataclass
class Figures:
    """Of clutrr.yaml's step, where they are of a step. None was not run, or cannot be measured here."""

    device: str
    syncs_per_step: float | None = None
    async_copies_per_step: float | None = None
    kernels_per_step: float | None = None
    validation_syncs: int | None = None
    validation_searched_on_cpu: bool | None = None
    device_mix_ups: int | None = None
    checks_passed: int | None = None
    two_trials_on_one_card: bool | None = None
    distinct_shapes: int | None = None
    host_ms_per_step: float | None = None
    stories_per_second: float | None = None
    plain_stories_per_second: float | None = None
    busy_share: float | None = None
    peak_memory_gib: float | None = None


class Run:
    def __init__(self, pretend: bool, folder: Path) -> None:
        self.gpu, self.folder = Gpu(pretend), folder
        self.narrow = inputs.save_roberta(folder / "narrow", inputs.NARROW)
        self.failed: list[str] = []
        with self.gpu.use():
            self.figures = Figures(torch.cuda.get_device_name())
        print(f"On a {self.figures.device}, with torch {torch.__version__}")

    def attempt(self, name: str, work: Callable[[], Gaps | None]) -> bool:
        """A failure is told and kept, and the rest still runs."""
        try:
            gaps = work()
        except Exception as error:
            print(f"FAILED {name}: {error if isinstance(error, Mismatch) else traceback.format_exc()}")
            self.failed.append(name)
            return False
        if gaps is not None:
            print(f"ok     {name:<36}", ", ".join(f"{kind} gap {gap:.1e}" for kind, gap in gaps.items()))
        return True

    def syncs(self) -> None:
        starts, figures = clutrr_starts(self.narrow), self.figures
        step = syncs.worst_steps(self.gpu, starts, COUNTED_STEPS)
        figures.syncs_per_step = step.syncs
        print(f"A step of clutrr.yaml, at the worst of its starting points: {step.syncs:.2f} syncs")
        for line, number in step.by_line.items():
            print(f"{number:8.2f}  {line}")
        if self.gpu.pretend:
            figures.async_copies_per_step, figures.kernels_per_step = step.async_copies, step.kernels
            print(f"It also has {step.async_copies:.1f} asynchronous copies and {step.kernels:.0f} kernels")

        by_line, rows, searched = syncs.count_validation(self.gpu, starts[DEFAULTS])
        figures.validation_syncs, figures.validation_searched_on_cpu = by_line.total(), searched
        print(f"A validation of {rows} rows, with{'' if searched else 'out'} the CPU's search: {by_line.total()} syncs")
        for line, number in by_line.most_common():
            print(f"{number:8}  {line}")
        require(step.syncs <= syncs.MOST_SYNCS, f"a step may have at most {syncs.MOST_SYNCS}")

    def checks(self) -> None:
        checks = Checks(self.gpu, inputs.save_tiny(self.folder / "tiny"))
        work: dict[str, Callable[[], Gaps]] = {}
        for precision in self.gpu.precisions():
            cases = [case for case in CASES if precision == "fp32" or checks.has_precision(case)]
            work |= {f"{precision} {case}": functools.partial(checks.like_the_cpu, case, precision) for case in cases}
            work[f"{precision} resumed"] = functools.partial(checks.resumes, precision)
            work[f"{precision} deterministic"] = functools.partial(checks.repeats, precision)
        work["answers without a GPU"] = functools.partial(checks.answers_without_a_gpu, self.folder / "training")
        if "bf16" not in self.gpu.precisions():
            print("Not run: bf16, which this card lacks")
        self.figures.checks_passed = sum(self.attempt(name, check) for name, check in work.items())

    def sweep(self) -> None:
        real = not self.gpu.pretend
        name = "two trials on one card" if real else "two trials, but on the CPU"
        passed = self.attempt(name, lambda: sweep.two_trials(self.narrow, self.folder / "sweep", real))
        self.figures.two_trials_on_one_card = passed if real else None

    def speed(self) -> None:
        with self.gpu.use():
            shapes = speed.distinct_shapes(new_trainer(clutrr_starts(self.narrow)[DEFAULTS]), SHAPED_STEPS)
        print(f"{shapes} shapes of attention in {SHAPED_STEPS} steps")
        self.figures.distinct_shapes = shapes or None

        # Counting would swamp the host's time, so a CPU stands in for the pretend device, and also computes.
        changes = {"train.device": "cpu", "train.precision": "fp32"} if self.gpu.pretend else {}
        trainer = new_trainer(clutrr_starts(self.narrow, changes)[DEFAULTS])
        self.figures.host_ms_per_step = milliseconds = 1000 * speed.seconds_a_step(trainer, TIMED_STEPS)
        print(f"{milliseconds:.1f} ms a step at negligible width, on {trainer.config.train.device}")
        if not self.gpu.pretend:
            self._real_speed(inputs.save_roberta(self.folder / "base", inputs.BASE))

    def conclude(self) -> dict[str, Any]:
        print()
        self.figures.device_mix_ups = self.gpu.mix_ups.total()
        for line, number in self.gpu.mix_ups.most_common():
            print(f"FAILED with {number} device mix-ups: {line}")
        self.failed += self.gpu.mix_ups
        figures = dataclasses.asdict(self.figures)
        if missing := [name for name, value in figures.items() if value is None]:
            print(f"Not run, or not measurable on this device: {', '.join(missing)}")
        rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in figures.items()}
        return rounded | {"failed": self.failed}

    def _real_speed(self, backbone: str) -> None:
        figures = self.figures
        torch.cuda.reset_peak_memory_stats()
        trainer = new_trainer(clutrr_starts(backbone)[DEFAULTS])
        stories, seconds = trainer.config.train.batch_size, speed.seconds_a_step(trainer, TIMED_STEPS)
        figures.stories_per_second = stories / seconds
        figures.peak_memory_gib = torch.cuda.max_memory_allocated() / 2**30
        print(f"RoBERTa-base: {stories / seconds:.0f} stories a second, in {figures.peak_memory_gib:.2f} GiB")
        if busy := speed.busy_seconds_a_step(trainer, PROFILED_STEPS):
            figures.busy_share = busy / seconds
            print(f"The device is busy for {busy / seconds:.0%} of the time")
        trainer = new_trainer(clutrr_starts(backbone, PLAIN)[DEFAULTS])
        with plain_loop(trainer):
            figures.plain_stories_per_second = stories / speed.seconds_a_step(trainer, TIMED_STEPS)
        print(f"The plain loop: {figures.plain_stories_per_second:.0f} stories a second")
