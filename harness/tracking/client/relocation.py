"""Keeps an experiment's paths true when the folder around its SQLite store is renamed, moved or copied.

MLflow stores absolute paths and has no call to change them, so this is the one place that writes to its tables.
"""

import contextlib
import os
import re
import sqlite3
from pathlib import Path

from mlflow.utils.file_utils import local_file_uri_to_path

ARTIFACTS = "mlartifacts"
# Where we put artifacts, and where MLflow does by default. Any other location is the user's choice.
BESIDE_THE_STORE = re.compile(rf"(?P<project>.*)/(?P<folder>{ARTIFACTS}|mlruns/\d+)")


def follow_project(database: Path, experiment_id: str) -> None:
    with contextlib.closing(sqlite3.connect(database)) as store, store:
        own = (experiment_id,)
        [(location,)] = store.execute("SELECT artifact_location FROM experiments WHERE experiment_id = ?", own)
        match = location.startswith(("file:", "/")) and BESIDE_THE_STORE.fullmatch(local_file_uri_to_path(location))
        if not match:
            return
        old, new = Path(match["project"] or "/"), database.parent
        if old == new:
            return
        artifacts = new / match["folder"]
        runs = [run_id for (run_id,) in store.execute("SELECT run_uuid FROM runs WHERE experiment_id = ?", own)]
        folders = store.execute(
            "SELECT run_uuid, value FROM tags JOIN runs USING (run_uuid) WHERE key = 'folder' AND experiment_id = ?",
            own,
        )
        inside = {
            run_id: Path(folder).relative_to(old) for run_id, folder in folders if Path(folder).is_relative_to(old)
        }
        artifacts_came_along = any((artifacts / run_id).is_dir() for run_id in runs)
        project_is_gone = inside and not os.path.exists(old)
        if not artifacts_came_along and not project_is_gone:
            return  # only the database has moved, or the location was always elsewhere

        store.execute(
            "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (artifacts.as_uri(), *own)
        )
        store.executemany(
            "UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?",
            [((artifacts / run_id / "artifacts").as_uri(), run_id) for run_id in runs],
        )
        models = store.execute("SELECT model_id FROM logged_models WHERE experiment_id = ?", own).fetchall()
        store.executemany(
            "UPDATE logged_models SET artifact_location = ? WHERE model_id = ?",
            [((artifacts / "models" / model_id / "artifacts").as_uri(), model_id) for (model_id,) in models],
        )
        # A study that came along still owns its runs here, even if the project was copied and its original is there.
        store.executemany(
            "UPDATE tags SET value = ? WHERE key = 'folder' AND run_uuid = ?",
            [(str(new / folder), run_id) for run_id, folder in inside.items() if (new / folder).exists()],
        )
