"""A user's own domain: their program, and their table of stories."""

from functools import partial
from pathlib import Path

from dsrlm.config.registry import register_task
from dsrlm.config.sections import Data
from dsrlm.tasks.base import Dataset, Task, TestSet
from dsrlm.tasks.overlap import check_ids
from dsrlm.tasks.table.examples import relation_of
from dsrlm.tasks.table.files import TableFile, table_files
from dsrlm.tasks.table.rows import parse_columns
from dsrlm.tasks.table.table import Table, read_table
from dsrlm.utils.process import cached_for_call


@register_task("custom", uses=["data.path", "data.columns"])
class Custom(Task):
    defaults = {"model.direct_fact": True}

    def load(self, data: Data) -> Dataset:
        program = self.program(data)
        (splits, names, notes, _), unread = self._table(data)
        notes = [*unread, *notes, *check_ids(f"{data.path}, validation", splits["val"])]
        return Dataset(program, program.answers, splits["train"], splits["val"], notes=notes, names=names)

    def load_test(self, data: Data) -> TestSet:
        rows = self._table(data)[0].splits["test"]
        return TestSet(rows, notes=check_ids(f"{data.path}, test", rows))

    def _table(self, data: Data) -> tuple[Table, list[str]]:
        program = self.program(data)
        files, unread = table_files(Path(data.path))
        return _read_once(files, data.columns, data.seed, program.answers, program.extracted_names), unread


@cached_for_call(2)
def _read_once(
    files: tuple[TableFile, ...], columns: str | None, seed: int, answers: tuple[str, ...], extracted: tuple[str, ...]
) -> Table:
    label_of, fact_of = (partial(relation_of, relations=relations) for relations in (answers, extracted))
    return read_table(files, parse_columns(columns), seed, label_of, fact_of)
