"""What a search believes before its first trial: its starting points, the defaults, and an earlier sweep."""

from pathlib import Path

from dsrlm.config.settings import Settings
from dsrlm.utils.errors import UserError, in_context
from harness.record.leaders import leaders
from harness.record.storage import Record
from harness.record.types import Job
from harness.search.cube import Cube
from harness.search.forecast import Forecast, Prior
from harness.search.replay import frozen_trials, history
from harness.spec.plan import Arm
from harness.spec.schema import BASE, Search
from harness.spec.space import Space, brought_inside


def prior_of(arm: Arm, search: Search, own_folder: Path) -> Prior:
    points, forecast = list(arm.start_from), None
    if arm.earlier_sweep:
        with in_context("start_from"):
            earlier = _finished_sweep(arm.earlier_sweep, own_folder, arm.space)
        points.insert(0, brought_inside(arm.space, _values(leaders(earlier)[0], arm.space)))
        known = [job.changed(params=_values(job, arm.space)) for job in history(earlier.select("trial"))]
        trials = frozen_trials(arm.space, known)
        if Forecast.can_learn_from(trials):
            forecast = Forecast(Cube(arm.space), trials, Prior())
    if search.sampler == "gp":
        points.append(_defaults(arm))
    return Prior([point for point in points if point], forecast)


def _defaults(arm: Arm) -> Settings:
    """What the base would run with, as far as that lies in the space."""
    values = {key: arm.inherited.get(key, arm.schema.defaults[key]) for key in arm.space}
    return brought_inside(arm.space, {key: value for key, value in values.items() if arm.space[key].contains(value)})


def _finished_sweep(folder: Path, own_folder: Path, space: Space) -> Record:
    if folder == own_folder:
        raise UserError(
            f"{folder} is this study's own folder. Choose another --out, or remove start_from to extend it."
        )
    record = Record(folder)
    if record.metadata.kind != "sweep" or not record.metadata.concluded:
        raise UserError(f"{folder} holds no finished sweep. Name one, or let it finish first.")
    if not space.keys() & (searched := record.metadata.arms[BASE].space).keys():
        raise UserError(f"the sweep in {folder} searched none of these settings, only {', '.join(searched)}")
    return record


def _values(job: Job, space: Space) -> Settings:
    """What it ran with, searched or not. A range has no place for a word such as `all`."""
    ran = job.settings | job.params
    return {
        key: ran[key]
        for key, dimension in space.items()
        if key in ran and (dimension.choices or isinstance(ran[key], int | float))
    }
