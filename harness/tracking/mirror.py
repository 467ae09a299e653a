"""Copies the record to MLflow in the background, while a study runs."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from dsrlm.utils.errors import UserError
from dsrlm.utils.redaction import redact
from harness.record.storage import Record
from harness.tracking.board import board_of
from harness.tracking.destination import load_command, tracking_uri, ui_commands
from harness.tracking.process import ClientProcess
from harness.tracking.runs import wanted_runs
from harness.tracking.sync import Sync
from harness.tracking.values import RULES_TEXT, Model, Run, StoreError
from harness.tracking.winner import winning_model

PAUSE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 30.0
POLL_SECONDS = 0.05
LARGE_MEGABYTES = 100  # a model whose upload makes the user wait


class Mirror:
    """After its first check, nothing that befalls the store stops the study.

    Each kind of trouble is passed to `say` once, as one line, and from any thread.
    """

    def __init__(self, record: Record, say: Callable[[str], object]) -> None:
        self._record, self._say, self._uri = record, say, tracking_uri()
        self._process = ClientProcess(self._uri)
        self._sync = Sync(record, self._process.writer, lambda line: self._say_once("repair", redact(line)))
        self._in_touch = False  # whether what was last read from the store can be trusted
        self._first_error: StoreError | None = None
        # Both are known only once the last update has shown that they are in the store.
        self._view_path: str | None = None
        self._model_id: str | None = None
        self._said: set[str] = set()
        self._checked, self._closing, self._done = threading.Event(), threading.Event(), threading.Event()

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Entering checks the store, and raises UserError if waiting will not mend it. Leaving sends what is left."""
        threading.Thread(target=self._follow, name="mlflow-mirror", daemon=True).start()
        try:
            self._wait_for(self._checked)
            if error := self._first_error:
                if error.remedy:
                    raise UserError(f"MLflow cannot use {redact(self._uri)}: {error.cause}. {error.remedy}")
                self._report(error)
            try:
                yield
            finally:
                self._closing.set()
                self._wait_for(self._done)
        finally:
            self._done.set()
            self._closing.set()
            self._process.close()

    def directions(self) -> list[str]:
        """For after `following`: how to see the study, and how to load its winner."""
        return [*ui_commands(self._view_path), *([load_command(self._model_id)] if self._model_id else [])]

    def _wait_for(self, event: threading.Event) -> None:
        """For as long as the store keeps answering."""
        while not event.wait(POLL_SECONDS):
            if self._process.overdue():
                self._report(StoreError("it does not answer"))
                return

    def _follow(self) -> None:
        try:
            self._first_error = self._attempt(self._check)
            self._checked.set()
            pause = PAUSE_SECONDS if self._first_error else 0
            while not self._closing.wait(pause):
                error = self._update(live=True)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if error else PAUSE_SECONDS
            if not self._done.is_set():
                self._update(live=False)
        finally:
            self._checked.set()
            self._done.set()

    def _check(self) -> None:
        """Writes the parent run, as only a write shows that the store takes them."""
        self._sync.read()
        self._sync.write_one(wanted_runs(self._record, board_of(self._record), live=True)[0])

    def _update(self, live: bool) -> StoreError | None:
        # An error after a spell of success may only mean that something was deleted, which a fresh look repairs.
        look_again = self._in_touch
        error = self._attempt(lambda: self._send(live))
        if error and look_again:
            error = self._attempt(lambda: self._send(live))
        if error:
            self._report(error)
        return error

    def _send(self, live: bool) -> None:
        if not live or not self._in_touch:  # at the end too, as a finished run may have been deleted meanwhile
            self._sync.read()
        board = board_of(self._record)
        wanted = wanted_runs(self._record, board, live)
        self._sync.write(wanted)
        self._sync.delete_others(wanted)
        view_path = self._sync.write_view(board)
        if not live:
            self._view_path = view_path
            self._finish(wanted[0].build(), winning_model(self._record))
        elif "artifacts" not in self._said:
            self._report_artifacts(self._process.writer.upload_progress().failure)

    def _finish(self, root: Run, model: Model | None) -> None:
        failure = self._finish_uploads()
        self._sync.link_rules(RULES_TEXT in root.artifacts and not failure)
        if model and not failure:  # where small files fail, a large one would only make the study wait
            if model.megabytes > LARGE_MEGABYTES and not self._sync.model_id(model):
                self._say_once("model", f"The winner, of {model.megabytes:.0f} MB, is being sent to MLflow.")
            self._sync.send_model(model)
            failure = self._finish_uploads()
        self._report_artifacts(failure)
        if model:
            self._model_id = self._sync.model_id(model)

    def _report_artifacts(self, failure: str | None) -> None:
        if failure:
            self._say_once(
                "artifacts",
                f"MLflow has the params and metrics, but cannot store artifacts ({failure}). Make the experiment's "
                "artifact location writable; the same command then fills them in.",
            )

    def _finish_uploads(self) -> str | None:
        """Waits for as long as files keep arriving. Returns why some did not."""
        stored, due = -1, 0.0
        while (progress := self._process.writer.upload_progress()).waiting:
            if progress.stored > stored:
                stored, due = progress.stored, time.monotonic() + self._process.timeout + progress.seconds
            if time.monotonic() > due:
                return progress.failure or "the artifact store does not answer"
            time.sleep(POLL_SECONDS)
        return progress.failure

    def _attempt(self, step: Callable[[], None]) -> StoreError | None:
        try:
            step()
        except Exception as error:  # whatever is wrong, the study goes on
            self._in_touch = False
            if self._uri.startswith("sqlite"):
                self._process.stop()  # MLflow keeps the file open, and never looks whether it is still that file
            return error if isinstance(error, StoreError) else StoreError(redact(repr(error)))
        self._in_touch = True
        return None

    def _report(self, error: StoreError) -> None:
        advice = error.remedy or "The study does not wait for it."
        self._say_once(
            "refusal" if error.remedy else "outage",
            f"MLflow is not up to date ({redact(self._uri)}: {error.cause}). {advice} "
            "The runs are filled in when it works again, or by the next run of the same command.",
        )

    def _say_once(self, kind: str, line: str) -> None:
        if kind not in self._said and not self._done.is_set():
            self._said.add(kind)
            self._say(line)
