"""Makes the store's runs equal to those that the record should have.

Each run carries its key and revision as tags. After a crash, an outage or a deletion these are read back, so no run
is lost or made twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.record.storage import Record
from harness.tracking.board import Board
from harness.tracking.identity import claim, identity_of
from harness.tracking.names import study_name
from harness.tracking.runs import Wanted
from harness.tracking.values import ROOT, Model, StoredRun, StoreError
from harness.tracking.view import saved_view, view_path, view_tag

if TYPE_CHECKING:
    from harness.tracking.client.writer import Writer


class Sync:
    def __init__(self, record: Record, writer: "Writer", on_repair: Callable[[str], None]) -> None:
        self._record, self._writer, self._on_repair = record, writer, on_repair
        self._stored: dict[str, StoredRun] = {}
        self._stale: list[str] = []  # ids of runs to delete
        self._deleted: set[str] = set()  # keys of runs that someone else deleted
        self._view = ""  # as it was last written

    def read(self) -> None:
        """Finds the experiment, and the study's runs in it."""
        known = identity_of(self._record)
        experiment = self._writer.open(self._record.metadata.name, known.id, known.experiment)
        runs, page = self._writer.read(known.id, None)
        while page:
            more, page = self._writer.read(known.id, page)
            runs += more
        self._id = claim(self._record, experiment.id, runs).id
        self._experiment_id, self._view = experiment.id, ""
        if self._id != known.id:
            runs = []

        self._deleted = {*self._stored, *(run.key for run in runs if run.deleted and not run.stale)}
        active = [run for run in runs if not run.deleted]
        # Of two runs with one key, as after a deleted one was restored, the one that is complete stays.
        current = sorted((run for run in active if not run.stale), key=lambda run: run.revision is not None)
        self._stored = {run.key: run for run in current}
        self._stale = [run.id for run in active if self._stored.get(run.key) is not run]
        self._deleted -= {*self._stored}
        if experiment.in_place_of and not runs:
            self._on_repair(
                f"MLflow's experiment {experiment.in_place_of} was deleted, so the runs go to {experiment.name}."
            )

    def write(self, wanted: Sequence[Wanted]) -> None:
        refused = None
        for run in wanted:
            if run.parent and run.parent not in self._stored:
                continue  # it was refused
            try:
                self._bring_up_to_date(run)
            except StoreError as error:
                if not error.remedy:
                    raise
                refused = refused or error  # one run that the store refuses must not hold up the others
        if refused:
            raise refused

    def delete_others(self, wanted: Sequence[Wanted]) -> None:
        for key in self._stored.keys() - {run.key for run in wanted}:
            self._writer.mark_stale(self._stored[key].id)
            self._stale.append(self._stored.pop(key).id)
        while self._stale:
            self._writer.delete(self._stale.pop())

    def write_one(self, run: Wanted) -> None:
        if run.key in self._deleted:
            self._on_repair("Some of this study's runs were deleted from MLflow, so they are logged again.")
        stored, parent_id, folder = self._stored.get(run.key), self._parent_id(run), self._folder(run)
        run_id = self._writer.write(self._id, run.build(), stored.id if stored else None, parent_id, folder)
        if stored and stored.id != run_id:
            self._stale.append(stored.id)
        self._stored[run.key] = StoredRun(run_id, run.key, parent_id, run.revision, folder=folder)

    def write_view(self, board: Board) -> str:
        """Returns its path on a server."""
        view = saved_view(self._record, self._id, board)
        if view != self._view:
            self._writer.tag_experiment(view_tag(self._id), view)
            self._view = view
        return view_path(self._experiment_id, self._id)

    def link_rules(self, has_rules: bool) -> None:
        """Those of the parent run."""
        self._writer.link_rules(self._id, self._stored[ROOT].id, study_name(self._record) if has_rules else None)

    def send_model(self, model: Model) -> None:
        """It arrives with the other uploads, unless it is there already."""
        self._writer.send_model(self._id, self._stored[model.run_key].id, model)

    def model_id(self, model: Model) -> str | None:
        return self._writer.model_id(self._id, model)

    def _bring_up_to_date(self, run: Wanted) -> None:
        stored, parent_id = self._stored.get(run.key), self._parent_id(run)
        if not stored or stored.revision != run.revision or stored.folder != self._folder(run):
            self.write_one(run)
        elif parent_id and stored.parent_id != parent_id:
            self._writer.set_parent(stored.id, parent_id)
            self._stored[run.key] = replace(stored, parent_id=parent_id)

    def _parent_id(self, run: Wanted) -> str | None:
        return self._stored[run.parent].id if run.parent else None

    def _folder(self, run: Wanted) -> str | None:
        return None if run.parent else str(self._record.folder)
