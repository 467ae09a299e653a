"""A leaderboard as a saved view of MLflow's page of runs.

A link can carry only a filter and an order. Columns and charts need a saved view: a tag of the experiment, in the
format that the page's own "Save view" writes.
"""

import json

from dsrlm.utils.redaction import redact
from harness.record.storage import Record
from harness.tracking.board import Board
from harness.tracking.names import study_name
from harness.tracking.values import PLACE

NAME_COLUMN, DATE_COLUMN = "attributes.`Run Name`", "runDateAndNestInfo"
# In pixels, as the page draws them.
ICON_WIDTH = 40  # the date's column cannot be hidden, so it is narrowed to the icon of the run's status
LETTER_WIDTH, DIGIT_WIDTH = 6, 6.7
WIDEST_NAME, WIDEST_CELL = 260, 400
SECTION = {
    "uuid": "by-k",
    "name": "Accuracy against k (the step is k)",
    "display": True,
    "columns": 2,
    "cardHeight": 480,
}


def view_tag(study_id: str) -> str:
    return f"mlflow.sharedViewState.{_key(study_id)}"


def view_path(experiment_id: str, study_id: str) -> str:
    return f"/#/experiments/{experiment_id}/runs?viewStateShareKey={_key(study_id)}"


def _key(study_id: str) -> str:
    return study_id[:12]


def saved_view(record: Record, study_id: str, board: Board) -> str:
    widths = {NAME_COLUMN: _name_width(board), DATE_COLUMN: ICON_WIDTH}
    columns = {f"tags.`{column}`": _column_width(board, column) for column in board.columns}
    splits = [split for split in ("test", "val") if any(column.startswith(f"{split} k") for column in board.columns)]
    state = {
        "searchFilter": f"tags.study = '{study_id}' and tags.{PLACE} != ''",
        "orderByKey": f"tags.`{PLACE}`",
        "orderByAsc": True,
        "selectedColumns": list(columns),
        "columnOrder": [*widths, *columns],
        "columnWidths": widths | columns,
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunSections": [SECTION],
        "compareRunCharts": [_chart(split) for split in splits],
        "isAccordionReordered": True,  # or the page sorts its own sections of charts before ours
    }
    name, created = redact(study_name(record)), int(record.metadata.started * 1000)
    return json.dumps({"name": name, "createdAt": created, "state": json.dumps(state)})


def _name_width(board: Board) -> int:
    return min(50 + LETTER_WIDTH * max(map(len, board.labels), default=20), WIDEST_NAME)


def _column_width(board: Board, column: str) -> int:
    header = 10 + LETTER_WIDTH * (len(column) + column.count("m"))  # an m takes the room of two letters
    longest = max(len(cells.get(column, "")) for cells in board.cells.values())
    return min(max(header, 25 + round(DIGIT_WIDTH * longest)), WIDEST_CELL)


def _chart(split: str) -> dict[str, object]:
    metric = f"{split}/accuracy_by_k"
    return {
        "uuid": metric,
        "type": "LINE",
        "metricSectionId": SECTION["uuid"],
        "metricKey": metric,
        "selectedMetricKeys": [metric],
        "xAxisKey": "step",
        "xAxisScaleType": "linear",
        "scaleType": "linear",
        "lineSmoothness": 0,
        "displayPoints": True,
        "runsCountToCompare": 20,
    }
