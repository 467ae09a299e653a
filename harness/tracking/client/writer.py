"""Reads and writes a study's runs. Each public method is one call from the study, and takes a few requests."""

from functools import partial

from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.entities import Run as MlflowRun
from mlflow.exceptions import MlflowException

from dsrlm.utils.redaction import redact
from harness.tracking.client.description import link_rules
from harness.tracking.client.encoding import contradicts, milliseconds, params_of, points_of, tags_of
from harness.tracking.client.experiments import choose_experiment
from harness.tracking.client.models import find_model, log_model
from harness.tracking.client.relocation import follow_project
from harness.tracking.client.store import create_if_absent, open_store, sqlite_file
from harness.tracking.client.uploads import Upload, Uploads, send_artifacts
from harness.tracking.destination import tracking_uri
from harness.tracking.values import (
    BOARD_TAG,
    PLACE,
    ROOT,
    Experiment,
    Model,
    Run,
    StoredRun,
    StoreError,
    UploadProgress,
)

PARENT = "mlflow.parentRunId"
PAGE = 200
BATCH_METRICS = 800  # a request holds 1,000 values in all
MODEL_SECONDS = 20  # to import what writes a model, on a busy machine; each megabyte adds a second
# Tags that describe one stored run, and so do not pass to the run that replaces it.
NOT_INHERITED = ("revision", "uploaded", "mlflow.runName", "mlflow.loggedArtifacts")


class Writer:
    def __init__(self) -> None:
        self._uri = tracking_uri()
        self._has_client = False
        self._sent: dict[str, set[tuple[str, int]]] = {}  # the points of runs still going

    def prepare(self) -> None:
        """The slow work that needs no answer from a store."""
        self._database = sqlite_file(self._uri)
        if self._database:
            create_if_absent(self._database)
            self._inode = self._database.stat().st_ino

    def open(self, study_name: str, study_id: str, last_experiment: str | None) -> Experiment:
        if self._database and not (self._database.exists() and self._database.stat().st_ino == self._inode):
            raise StoreError("its file was deleted or replaced")
        if not self._has_client:
            self._client = open_store(self._uri)
            self._uploads = Uploads()
            self._has_client = True
        self._experiment = choose_experiment(self._client, self._database, study_name, study_id, last_experiment)
        if self._database:
            follow_project(self._database, self._experiment.id)
        return self._experiment

    def read(self, study_id: str, page: str | None) -> tuple[list[StoredRun], str | None]:
        """One page of the study's runs, the deleted ones too, and the token of the next."""
        runs = self._client.search_runs(
            [self._experiment.id], f"tags.study = '{study_id}'", ViewType.ALL, PAGE, page_token=page
        )
        return [_describe(run) for run in runs if "key" in run.data.tags], runs.token

    def write(self, study_id: str, run: Run, run_id: str | None, parent_id: str | None, folder: str | None) -> str:
        """Returns the run's id, which is a new one if the stored run had to be replaced."""
        stored = self._get_active(run_id) if run_id else None
        if parent_id and not stored:
            self._get_active(parent_id)  # MLflow would accept an orphan
        given = {"study": study_id, "key": run.key, PARENT: parent_id, "folder": folder}
        links = {name: value for name, value in given.items() if value}
        inherited = {}
        if stored and contradicts(stored, run):
            if stored.info.start_time == milliseconds(run.started):  # users' notes are still about this run
                inherited = {name: value for name, value in stored.data.tags.items() if name not in NOT_INHERITED}
            self.mark_stale(stored.info.run_id)
            stored = None
        if stored is None:
            stored = self._client.create_run(
                self._experiment.id, milliseconds(run.started), inherited | links, redact(run.name)
            )
        self._update(stored, run, links)
        return str(stored.info.run_id)

    def set_parent(self, run_id: str, parent_id: str) -> None:
        self._client.set_tag(run_id, PARENT, parent_id)

    def tag_experiment(self, name: str, value: str) -> None:
        self._client.set_experiment_tag(self._experiment.id, name, value)

    def link_rules(self, study_id: str, run_id: str, label: str | None) -> None:
        link_rules(self._client, self._experiment.id, study_id, run_id, label)

    def send_model(self, study_id: str, run_id: str, model: Model) -> None:
        send = partial(log_model, self._client, self._experiment.id, study_id, run_id, model)
        self._uploads.add("model", Upload(send, MODEL_SECONDS + model.megabytes))

    def model_id(self, study_id: str, model: Model) -> str | None:
        logged = find_model(self._client, self._experiment.id, study_id, model)
        return logged.model_id if logged else None

    def mark_stale(self, run_id: str) -> None:
        """The tag tells our deletions from the user's. Where we may not delete, the run still leaves the board."""
        self._client.log_batch(run_id, tags=[RunTag("stale", "true"), RunTag(PLACE, "")])

    def delete(self, run_id: str) -> None:
        self._uploads.drop(run_id)
        try:
            self._client.delete_run(run_id)
        except MlflowException as error:
            if error.error_code != "PERMISSION_DENIED":
                raise

    def upload_progress(self) -> UploadProgress:
        progress = self._uploads.progress()
        if progress.failure:  # raises if the whole store is down, and not just its artifacts
            self._client.get_experiment(self._experiment.id)
        return progress

    def _get_active(self, run_id: str) -> MlflowRun:
        stored = self._client.get_run(run_id)
        if stored.info.lifecycle_stage != "active":
            raise StoreError(f"the run {stored.info.run_name} was deleted")
        return stored

    def _update(self, stored: MlflowRun, run: Run, links: dict[str, str]) -> None:
        client, run_id = self._client, stored.info.run_id
        tags = tags_of(run)
        for name in stored.data.tags.keys() - tags.keys():
            if name in run.tags or BOARD_TAG.fullmatch(name):
                client.delete_tag(run_id, name)
        if stored.info.run_name != redact(run.name):
            client.update_run(run_id, name=redact(run.name))

        history, sent = points_of(run.history), self._sent.pop(run_id, set())
        points = [(name, value, step) for name, value, step in history if (name, step) not in sent]
        points += [point for point in points_of(run.summary) if point[0] not in stored.data.metrics]
        # With a fixed timestamp a point that is sent twice is stored once.
        metrics = [Metric(name, value, milliseconds(run.started), step) for name, value, step in points]
        params = [Param(name, value) for name, value in params_of(run).items() if name not in stored.data.params]
        tags = {name: value for name, value in tags.items() if stored.data.tags.get(name) != value}
        tags |= links | {"revision": run.revision} | ({} if run.artifacts else {"uploaded": run.revision})
        while len(metrics) > BATCH_METRICS:  # the revision comes last, so that a run which has it has all its points
            client.log_batch(run_id, metrics[:BATCH_METRICS])
            del metrics[:BATCH_METRICS]
        client.log_batch(run_id, metrics, params, [RunTag(name, value) for name, value in tags.items()])

        if run.status != "RUNNING":
            client.set_terminated(run_id, run.status, milliseconds(run.ended))
        else:
            self._sent[run_id] = {(name, step) for name, _, step in history}
            if stored.info.status != "RUNNING":
                client.update_run(run_id, "RUNNING")
        if run.artifacts:
            self._uploads.add(run_id, Upload(partial(send_artifacts, client, run_id, run)))


def _describe(run: MlflowRun) -> StoredRun:
    tags = run.data.tags
    revision = tags.get("revision", "")
    complete = revision.startswith(run.info.status) and tags.get("uploaded") == revision
    return StoredRun(
        id=run.info.run_id,
        key=tags["key"],
        parent_id=tags.get(PARENT),
        revision=revision if complete else None,
        deleted=run.info.lifecycle_stage != "active",
        stale="stale" in tags,
        folder=tags.get("folder") if tags["key"] == ROOT else None,
    )
