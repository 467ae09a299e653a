"""Copies the record to MLflow in the background.

Nothing about the copy is stored here: each run carries its key and revision as tags. After a crash or an
outage the mirror reads those back, so no run is lost or made twice.
"""

import json
import logging
import os
import threading
import urllib.parse
from pathlib import Path
from types import TracebackType

import filelock

from harness.record import Record
from harness.tracking.runs import Run, wanted_runs

PAUSE_SECONDS = 2.0
BATCH_METRICS = 800  # a request holds 1,000 values in all
RULES_TABLE = "rules.json"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///" + urllib.parse.quote(str(Path("mlflow.db").resolve()))


class Mirror:
    def __init__(self, record: Record) -> None:
        self.record, self.uri = record, tracking_uri()
        self.error: Exception | None = None
        self._ids: dict[str, str] = {}
        self._revisions: dict[str, str] = {}
        self._sent: dict[str, set[tuple[str, int]]] = {}  # the points of runs still going
        self._experiment: str | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> "Mirror":
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._closing.set()
        self._thread.join()
        self.sync(live=False)

    def sync(self, live: bool) -> None:
        try:
            if self._experiment is None:
                self._connect()
            for run in wanted_runs(self.record, live, self._revisions):
                if self._revisions.get(run.key) != run.revision:
                    self._write(run)
            self.error = None
        except Exception as error:  # whatever is wrong with the store, the sweep goes on
            self.error, self._experiment = error, None

    def _follow(self) -> None:
        while not self._closing.is_set():
            self.sync(live=True)
            self._closing.wait(PAUSE_SECONDS)

    def _connect(self) -> None:
        import mlflow
        from mlflow.entities import ViewType

        for logger in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(logger).setLevel(logging.ERROR)
        study = self.record.facts["study"]
        database = (
            Path(urllib.parse.unquote(self.uri.removeprefix("sqlite:///"))).resolve()
            if self.uri.startswith("sqlite:///")
            else None
        )
        # Two processes that create one SQLite store at once crash in its migrations.
        with filelock.FileLock(database.with_name(f".{database.name}.lock")) if database else threading.Lock():
            self._client = client = mlflow.MlflowClient(self.uri)
            name, copy = study["name"], 1
            while (found := client.get_experiment_by_name(name)) and found.lifecycle_stage != "active":
                copy += 1  # a deleted experiment's name can be neither reused nor logged to
                name = f"{study['name']} ({copy})"
            artifacts = (database.parent / "mlartifacts").as_uri() if database else None
            experiment = found.experiment_id if found else client.create_experiment(name, artifacts)

        self._ids, self._revisions, self._sent, page = {}, {}, {}, None
        while True:
            runs = client.search_runs(
                [experiment], f"tags.study = '{study['id']}'", ViewType.ACTIVE_ONLY, page_token=page
            )
            for run in runs:
                key, revision = run.data.tags["key"], run.data.tags.get("revision", "")
                self._ids[key] = run.info.run_id
                if revision.startswith(run.info.status):
                    self._revisions[key] = revision
            if not (page := runs.token):
                break
        self._experiment = experiment

    def _write(self, run: Run) -> None:
        from mlflow.entities import Metric, Param, RunTag

        client, started = self._client, int(run.started * 1000)
        tags = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in run.tags.items()}
        if run.key not in self._ids:
            identity = {"study": self.record.facts["study"]["id"], "key": run.key}
            parent = {"mlflow.parentRunId": self._ids[run.parent]} if run.parent else {}
            self._ids[run.key] = client.create_run(
                self._experiment or "", started, identity | parent, run.name
            ).info.run_id
        elif run.status == "RUNNING" and not self._revisions.get(run.key, "").startswith("RUNNING"):
            client.update_run(self._ids[run.key], "RUNNING")
        run_id = self._ids[run.key]

        if self._revisions.get(run.key, "").startswith("FAILED") and run.job and not run.job.note:
            tags["error"] = ""  # it has been tried again
        for path in run.files:
            client.log_artifact(run_id, str(path))
        if run.job and run.job.note:
            client.log_text(run_id, run.job.note, "error.txt")
            tags["error"] = run.job.note.strip().splitlines()[-1][:500]
        if run.job and (rules := self.record.rules(run.job)):
            # log_table would append the rows again on each update.
            client.log_text(run_id, json.dumps({"columns": ["rule", "weight"], "data": rules}), RULES_TABLE)
            tags["mlflow.loggedArtifacts"] = json.dumps([{"path": RULES_TABLE, "type": "table"}])

        # With a fixed timestamp a point that is sent twice is stored once.
        sent = self._sent.pop(run.key, set())
        stamp = int(run.ended * 1000) if run.job is None else started
        metrics = [Metric(name, value, stamp, step) for name, value, step in run.metrics if (name, step) not in sent]
        while len(metrics) > BATCH_METRICS:
            client.log_batch(run_id, metrics[:BATCH_METRICS])
            del metrics[:BATCH_METRICS]
        params = [Param(name, str(value)) for name, value in run.params.items()]
        run_tags = [RunTag(*tag) for tag in (tags | {"revision": run.revision}).items()]
        client.log_batch(run_id, metrics, params, run_tags)
        if run.status == "RUNNING":
            self._sent[run.key] = {(name, step) for name, _, step in run.metrics}
        else:
            client.set_terminated(run_id, run.status, int(run.ended * 1000))
        self._revisions[run.key] = run.revision
