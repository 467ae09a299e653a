"""The leaderboard that a study's link opens on: its rows, their order and their cells.

The cells are tags. A metric's column needs twice the width for its name, shows digits cut off and not rounded, and
cannot change while a study runs.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.analysis.results import accuracy_by_k, per_k
from harness.record.leaders import leaders, mean_of, scores_over_seeds, winner_key
from harness.record.storage import Record
from harness.record.types import Job, Metadata, ranked
from harness.spec.grid import written
from harness.spec.schema import BASE
from harness.tracking import names, scores
from harness.tracking.values import PLACE, ROOT

# With the two references they make 14 rows, which fit a screen of 900 pixels.
LEADERS, PUBLISHED = 8, 4
MOST_K = 20  # columns for each split; the chart has every k


class Row(NamedTuple):
    key: str  # of its run
    label: str  # as much of the run's name as must be in view
    score: float | None
    cells: dict[str, str]


class Board(NamedTuple):
    cells: dict[str, dict[str, str]]  # by the key of each run that is on it
    columns: list[str]
    labels: list[str]


def board_of(record: Record) -> Board:
    study = record.metadata
    if study.kind == "sweep":
        ours = _trials(record)
    elif study.kind == "final":
        ours = _seeds(record)
    else:
        ours = _arms(record)
    references = [_of_job(study, job, job.arm) for job in record.select("reference")]
    # Figures for each k say more than one overall.
    papers = sorted(study.published, key=lambda paper: not any(per_k(paper[1])))
    published = [_row(names.published_key(name), names.published_name(name), metrics) for name, metrics, _ in papers]

    first = [*ours[:LEADERS], *references, *published[:PUBLISHED]]
    # Places are sorted as text. Further down they follow from the score, so that a new leader rewrites few runs.
    places = [(row, f"1{number:02}") for number, row in enumerate(first)]
    places += [(row, f"2{round((1 - (row.score or 0)) * 1e6):07}") for row in ours[LEADERS:]]
    places += [(row, f"3{number:03}") for number, row in enumerate(published[PUBLISHED:])]
    cells = {row.key: {**row.cells, PLACE: place} for row, place in places}
    return Board(cells, _columns([row for row, _ in places]), [row.label for row in first])


def _trials(record: Record) -> list[Row]:
    """Only complete trials can be compared."""
    study, winner, over_seeds = record.metadata, winner_key(record), scores_over_seeds(record)
    keys = names.short_keys(study.arms[BASE].space)
    rows = []
    for job in leaders(record):
        row = _of_job(study, job, f"trial-{job.number} (winner)", is_winner=job.key == winner)
        if job.number in over_seeds:
            mean = mean_of(over_seeds[job.number])
            row.cells["val mean"] = "diverged" if mean is None else _percent(mean)
        # The dot keeps a setting such as model.kind apart from our other tags.
        row.cells.update({f".{keys[key]}": names.short_value(job.params[key]) for key in keys if key in job.params})
        rows.append(row)
    return rows


def _seeds(record: Record) -> list[Row]:
    study, seeds = record.metadata, record.select("seed", BASE)
    each = [_of_job(study, job, f"seed-{job.number}") for job in ranked(seeds)]
    return [_of_mean(ROOT, study.name, seeds), *each]


def _arms(record: Record) -> list[Row]:
    """The base, then the others by their validation."""
    study = record.metadata
    seeds = {arm: record.select("seed", arm) for arm in study.arms}
    chosen = {arm: jobs[0].params if jobs else {} for arm, jobs in seeds.items()}  # by the arm's search, or the base's
    first_values = {key: values[0] for key, values in study.design.grid.items()}
    varied = [key for name, arm in study.arms.items() for key in (*arm.own, *chosen[name])]
    keys = names.short_keys([*first_values, *varied])
    rows = {}
    for name, arm in study.arms.items():
        searched = {key: value for key, value in chosen[name].items() if value != chosen[BASE].get(key)}
        values = {key: written(value) for key, value in (first_values if name == BASE else arm.own).items()}
        values |= {key: names.short_value(value) for key, value in searched.items()}
        changes = [f"{keys[key]}={value}" for key, value in values.items()]
        rows[name] = _of_mean(names.arm_key(study, name), names.arm_name(name), [] if arm.equals_base else seeds[name])
        if changes:
            rows[name].cells["changes"] = "no effect: " * arm.equals_base + " ".join(changes)
    return [rows.pop(BASE), *sorted(rows.values(), key=lambda row: -(row.score or 0))]


def _of_job(study: Metadata, job: Job, label: str, is_winner: bool = False) -> Row:
    return _row(names.job_key(study, job), label, scores.final_metrics(job, is_winner))


def _of_mean(key: str, label: str, seeds: Sequence[Job]) -> Row:
    row, complete = _row(key, label, scores.mean_metrics(seeds)), len(ranked(seeds))
    row.cells["mean of"] = str(complete) if complete == len(seeds) else f"{complete} of {len(seeds)}"
    return row


def _row(key: str, label: str, metrics: Mapping[str, float]) -> Row:
    """Every figure's column names its split, so that validation and test cannot meet in one."""
    figures = {"val score": metrics.get("val/accuracy"), "test all": metrics.get("test/accuracy")}
    for split in ("test", "val"):
        of_split = list(accuracy_by_k(split, metrics).items())
        figures |= {f"{split} k{k}": value for k, value in of_split[:MOST_K]}
    cells = {column: _percent(value) for column, value in figures.items() if value is not None}
    return Row(key, label, figures["val score"], cells)


def _percent(share: float) -> str:
    return f"{100 * share:.1f}".replace("100.0", "100")


def _columns(rows: Sequence[Row]) -> list[str]:
    """What a narrow window must lose comes last."""
    found = list(dict.fromkeys(column for row in rows for column in row.cells))

    def for_each_k(split: str) -> list[str]:
        columns = [column for column in found if column.startswith(f"{split} k")]
        return sorted(columns, key=lambda column: int(column.removeprefix(f"{split} k")))[:MOST_K]

    settings = [column for column in found if column.startswith(".")]
    order = ["val score", "test all", *for_each_k("test"), "mean of", "changes", *settings, "val mean"]
    return [column for column in [*order, *for_each_k("val")] if column in found]
