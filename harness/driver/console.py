"""Prints a study's events. Users' names are printed as text, never as markup."""

import contextlib
import sys

import rich.console
import rich.live
import rich.table
from rich import box

from dsrlm.utils.progress_lines import printing_lines
from dsrlm.utils.redaction import redact
from harness.driver.protocol import Event, LiveTable, ProgressLine, Table


class Console(rich.console.Console):
    def __init__(self, quiet: bool = False) -> None:
        # A notebook asks for colours, but cannot redraw a table. It gets plain lines, as a log file does.
        terminal = None if sys.stdout and sys.stdout.isatty() else False
        super().__init__(
            force_terminal=terminal, force_jupyter=False, quiet=quiet, markup=False, highlight=False, emoji=False
        )
        self._progress = rich.live.Live(
            console=self, refresh_per_second=1, redirect_stdout=False, redirect_stderr=False
        )
        self._line = "starting: checking the spec, the data and the models"

    def lines_of_progress(self) -> contextlib.AbstractContextManager[None]:
        """They follow the caller's clock, so they come even while the study's process is starting or busy."""
        return contextlib.nullcontext() if self.is_terminal else printing_lines(lambda: self._line, self.show)

    def show(self, event: Event) -> None:
        match event:
            case str():
                self.print(redact(event), soft_wrap=True)
            case Table():
                self.print(_draw(event))
            case ProgressLine(text):
                self._line = text
            case LiveTable(None):
                self._progress.stop()
            case LiveTable(Table() as table):
                self._progress.update(_draw(table))
                self._progress.start(refresh=True)

    def on_broken_pipe(self) -> None:
        """The work goes on when its reader has gone. Rich would end the process."""
        self.quiet = True


def _draw(table: Table) -> rich.table.Table:
    columns = [rich.table.Column(name, overflow="fold") for name in table.header]
    drawn = rich.table.Table(*columns, box=box.SIMPLE_HEAD, caption=table.caption, pad_edge=False)
    for row in table.rows:
        drawn.add_row(*row)
    return drawn
