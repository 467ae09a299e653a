"""Measures the effects at a sweep's winner, as a study inside the sweep's folder."""

import contextlib
import functools
from pathlib import Path

from dsrlm.training.loop import run_training
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import sole_writer
from harness.analysis import counted
from harness.driver.protocol import Options, Show
from harness.driver.run import Finished, run_study
from harness.record.artifacts import effects_folder
from harness.record.storage import Record
from harness.record.types import Job, Training
from harness.study.comparability import Inputs
from harness.study.effects import plan_effects

KINDS = {"ablation": "an ablation", "final": "a final training", "effects": "the trainings of a sweep's effects"}


def run_effects(
    folder: Path, seeds: int, options: Options, training: Training = run_training, show: Show | None = None
) -> Finished | None:
    try:
        with contextlib.ExitStack() as stack:
            _finished_sweep(folder)  # before the lock, which would make a missing folder
            if not options.dry_run:  # so that the winner stays the winner
                stack.enter_context(sole_writer(folder))
            sweep, winner = _finished_sweep(folder)
            inputs = Inputs((lambda _: None) if options.dry_run else None)  # the study itself tells of a missing hub
            make_plan = functools.partial(plan_effects, sweep, winner, seeds, inputs)
            return run_study(make_plan, options._replace(out=effects_folder(sweep, winner)), training, show=show)
    except UserError as error:
        error.args = (str(error).replace(", or choose another --out", ""),)  # this command has none
        raise


def _finished_sweep(folder: Path) -> tuple[Record, Job]:
    if not folder.is_dir():
        raise UserError(f"there is no folder {folder}. Name that of a finished sweep.")
    sweep = Record(folder)
    if sweep.metadata.kind != "sweep":
        raise UserError(f"{folder} holds {KINDS[sweep.metadata.kind]}. Name the folder of a sweep.")
    if not sweep.metadata.concluded:
        raise UserError(f"the sweep in {folder} is running or unfinished. Wait for it, or run its command again.")
    if not (winner := counted.winner(sweep)):
        raise UserError(f"the winner's files in {folder / 'best'} are damaged. Run the sweep again to mend them.")
    return sweep, winner
