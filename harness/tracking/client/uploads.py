"""Uploads artifacts on a thread of their own, so that params and metrics never wait for them."""

import contextlib
import json
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import RunTag

from harness.tracking.client.diagnosis import diagnose
from harness.tracking.values import RULES_TABLE, Run, UploadProgress

RETRY_SECONDS = 60


class Upload(NamedTuple):
    send: Callable[[], None]
    seconds: float = 0.0  # that it may take beyond the timeout, for its size


class Uploads:
    """Each has a key, under which a newer one takes its place."""

    def __init__(self) -> None:
        self._waiting: dict[str, Upload] = {}
        self._failed: dict[str, tuple[Upload, str]] = {}
        self._stored = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, key: str, upload: Upload) -> None:
        with self._changed:
            self._failed.pop(key, None)
            self._waiting[key] = upload
            self._changed.notify()

    def drop(self, key: str) -> None:
        with self._changed:
            self._waiting.pop(key, None)
            self._failed.pop(key, None)

    def progress(self) -> UploadProgress:
        with self._changed:
            failure = next((cause for _, cause in self._failed.values()), None)
            seconds = next((upload.seconds for upload in self._waiting.values()), 0.0)
            return UploadProgress(self._stored, len(self._waiting), failure, seconds)

    def _work(self) -> None:
        while True:
            with self._changed:
                while not self._waiting:
                    if not self._changed.wait(RETRY_SECONDS):
                        self._waiting = {key: upload for key, (upload, _) in self._failed.items()} | self._waiting
                key, upload = next(iter(self._waiting.items()))
            failure = _try(upload)
            with self._changed:
                self._failed.pop(key, None)
                self._stored += failure is None
                if self._waiting.get(key) is upload:  # else it was dropped, or a newer revision waits
                    del self._waiting[key]
                    if failure:
                        self._failed[key] = upload, failure


def _try(upload: Upload) -> str | None:
    try:
        upload.send()
    except Exception as error:
        return diagnose(error).cause
    return None


def send_artifacts(client: MlflowClient, run_id: str, run: Run) -> None:
    tags = [RunTag("uploaded", run.revision)]
    if RULES_TABLE in run.artifacts:  # log_table would append the rows again on each update
        tags.append(RunTag("mlflow.loggedArtifacts", json.dumps([{"path": RULES_TABLE, "type": "table"}])))
    with tempfile.TemporaryDirectory() as folder:
        for name, content in run.artifacts.items():
            Path(folder, name).write_bytes(content)
            client.log_artifact(run_id, str(Path(folder, name)))
    # If the store itself fails, the mirror meets that too. Without the tag, the files are sent again.
    with contextlib.suppress(Exception):
        client.log_batch(run_id, tags=tags)
