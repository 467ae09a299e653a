"""A study's results. Reading them runs no plugin and no training code."""

import functools
import os
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsrlm.utils.command import user_path
from dsrlm.utils.errors import UserError, suggest
from dsrlm.utils.files import parse_yaml, write_atomically
from harness.driver.export import edited_plugins, exported, missing_files, winner
from harness.monitor.reading import read_status
from harness.monitor.types import Status
from harness.record.leaders import leaders
from harness.record.storage import Record
from harness.record.types import Job
from harness.spec.schema import BASE

# pandas, Optuna and the analysis are slow to import, so each waits for its first use.
if TYPE_CHECKING:
    import pandas
    from optuna import Study as OptunaStudy

# Of the columns that may be wholly empty, and so give no hint of their type.
DTYPES = {"number": "Int64", "k": "Int64", "accuracy": "float64"}


def load_study(folder: str | os.PathLike[str]) -> "Study":
    """Opens a sweep, an ablation or a final training, finished or still running, and changes nothing in it."""
    return Study(user_path(os.fspath(folder)))


class Study:
    """A study as it stood when it was loaded. To follow a running one, load it again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._record = Record(self.folder)
        self.name = self._record.metadata.name
        self.kind = self._record.metadata.kind
        self.finished = bool(self._record.metadata.concluded)

    @functools.cached_property
    def results(self) -> "pandas.DataFrame":
        """The table of results.csv: a row for each training, split and k. The overall row has no k."""
        import pandas

        from harness.analysis.results import results_table

        header, rows = results_table(self._record)
        columns = {}
        for place, name in enumerate(header):
            cells = [row[place] for row in rows]
            columns[name] = pandas.Series(cells, dtype=DTYPES.get(name) or _dtype(cells))
        return pandas.DataFrame(columns)

    @functools.cached_property
    def metrics(self) -> "pandas.DataFrame":
        """A row for each trial and seed, with every metric of its best validation and its test, a plugin's too."""
        import pandas

        from harness.analysis import counted

        record, tested, rows = self._record, counted.tested_keys(self._record), []
        for job in record.trainings():
            row = {"arm": job.arm, "kind": job.kind, "number": job.number, "state": job.state}
            if job.best and job.score is not None:
                row |= job.best.metrics
            if job.key in tested:
                row |= job.metrics
            rows.append(row)
        return pandas.DataFrame(rows)

    @functools.cached_property
    def effects(self) -> "pandas.DataFrame":
        """The table of effects.csv: an ablation's terms, or what each searched setting is worth at a sweep's winner."""
        import pandas

        from harness.analysis.comparisons import EFFECT_COLUMNS
        from harness.analysis.effects import effects_of
        from harness.analysis.findings import Findings

        found = Findings(self._record) if self.kind == "ablation" else effects_of(self._record)
        if not found:
            raise UserError(f"{self.folder} holds no effects of a sweep's present winner. See harness.run_effects.")
        table = pandas.DataFrame([comparison.row for comparison in found.terms], columns=EFFECT_COLUMNS)
        return table.astype(dict.fromkeys(EFFECT_COLUMNS[1:], "float64"))

    @property
    def best_trial(self) -> Job:
        """A sweep's winner, or its leader so far: see its `number`, `score` and `params`."""
        return winner(self._record)

    @property
    def best_config(self) -> dict[str, Any]:
        """The best trial's whole trainer config, as in best.yaml. `dsrlm.fit` and `run_final` take it."""
        return dict(parse_yaml(self._exported(), "best.yaml"))

    @functools.cached_property
    def optuna(self) -> "OptunaStudy":
        """A sweep's trials, or those that tuned an ablation's base, as an `optuna.Study`."""
        return self.optuna_of(BASE)

    def optuna_of(self, arm: str) -> "OptunaStudy":
        """The search of one arm. It is a copy in memory: what you add to it does not reach the folder."""
        from harness.search import as_study

        searched = {name: stored.space for name, stored in self._record.metadata.arms.items() if stored.space}
        if not searched:
            raise UserError(f"{self.folder} holds no search, as its spec has no space. Its results are in .results.")
        if arm not in searched:
            raise UserError(f"there is no search of an arm {arm}. Use .optuna_of(ARM). {suggest(arm, searched)}")
        return as_study(searched[arm], self._record.select("trial", arm), self.name)

    def status(self) -> Status:
        """What `harness.status` shows. Unlike the rest, it is read afresh at each call."""
        return read_status(self.folder)

    def export(self, path: str | os.PathLike[str] = "best.yaml") -> Path:
        """Writes `best_config` to a file."""
        file = user_path(os.fspath(path))
        write_atomically(file, self._exported(file.parent.resolve()))
        return file

    def missing_files(self) -> list[Path]:
        """The files that `best_config` names and that are not there, as after the project has moved."""
        return missing_files(self._record, self.best_trial)

    def write_report(self) -> Path:
        """Writes report.html, report/ and results.csv in the study's folder, and returns the first."""
        from harness.reporting.report import write_report

        # Read again, or an old Study would replace the report of a later run.
        return write_report(Record(self.folder))

    def _exported(self, folder: Path | None = None) -> str:
        best = self.best_trial
        if edited_plugins(self._record, best):
            copy = self._record.folder_of(best) / "plugins"
            warnings.warn(
                f"the plugins have been edited since trial {best.number} ran. It ran those in {copy}.", stacklevel=3
            )
        return exported(self._record, best, folder)

    def __repr__(self) -> str:
        trials = self._record.select("trial")
        states = Counter(job.state for job in (*trials, *self._record.select("seed")))
        parts = [", ".join(f"{count} {state}" for state, count in states.items()) or "no training"]
        if self.kind == "sweep" and leaders(self._record):
            parts.append(f"the best is trial {self.best_trial.number}, at {self.best_trial.score:.4f}")
        if not self.finished:
            parts.append("unfinished")
        return f"<Study: {self.kind} {self.name!r} in {self.folder}; {'; '.join(parts)}>"


def _dtype(cells: Sequence[object]) -> str | None:
    """Beside an empty cell, pandas would make floats of whole numbers, and objects of truth values."""
    types = {type(cell) for cell in cells if cell is not None}
    if types == {int}:
        return "Int64"
    if types == {bool}:
        return "boolean"
    return None
