"""Uploads artifacts on a thread of their own, so that params and metrics never wait for them."""

import contextlib
import json
import tempfile
import threading
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import RunTag

from harness.tracking.client.diagnosis import diagnose
from harness.tracking.values import RULES_TABLE, Run, UploadProgress

RETRY_SECONDS = 60


class Uploads:
    def __init__(self, client: MlflowClient) -> None:
        self._client = client
        self._waiting: dict[str, Run] = {}
        self._failed: dict[str, tuple[Run, str]] = {}
        self._stored = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, run_id: str, run: Run) -> None:
        with self._changed:
            self._failed.pop(run_id, None)
            self._waiting[run_id] = run
            self._changed.notify()

    def drop(self, run_id: str) -> None:
        with self._changed:
            self._waiting.pop(run_id, None)
            self._failed.pop(run_id, None)

    def progress(self) -> UploadProgress:
        with self._changed:
            failure = next((cause for _, cause in self._failed.values()), None)
            return UploadProgress(self._stored, len(self._waiting), failure)

    def _work(self) -> None:
        while True:
            with self._changed:
                while not self._waiting:
                    if not self._changed.wait(RETRY_SECONDS):
                        self._waiting = {run_id: run for run_id, (run, _) in self._failed.items()} | self._waiting
                run_id, run = next(iter(self._waiting.items()))
            failure = self._try(run_id, run)
            with self._changed:
                self._failed.pop(run_id, None)
                self._stored += failure is None
                if self._waiting.get(run_id) is run:  # else it was dropped, or a newer revision waits
                    del self._waiting[run_id]
                    if failure:
                        self._failed[run_id] = run, failure

    def _try(self, run_id: str, run: Run) -> str | None:
        tags = [RunTag("uploaded", run.revision)]
        if RULES_TABLE in run.artifacts:  # log_table would append the rows again on each update
            tags.append(RunTag("mlflow.loggedArtifacts", json.dumps([{"path": RULES_TABLE, "type": "table"}])))
        try:
            with tempfile.TemporaryDirectory() as folder:
                for name, content in run.artifacts.items():
                    Path(folder, name).write_bytes(content)
                    self._client.log_artifact(run_id, str(Path(folder, name)))
        except Exception as error:
            return diagnose(error).cause
        # If the store itself fails, the mirror meets that too. Without the tag, the files are sent again.
        with contextlib.suppress(Exception):
            self._client.log_batch(run_id, tags=tags)
        return None
