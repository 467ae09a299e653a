"""What a study tells its user at its end."""

import shlex
from pathlib import Path

from harness.driver.protocol import Show, Table
from harness.record.artifacts import EFFECTS_FILE, sweep_of
from harness.record.storage import Record
from harness.tracking.destination import ui_command


def show_conclusion(record: Record, show: Show) -> None:
    if record.metadata.kind == "effects":
        return _show_effects(sweep_of(record), show)
    # Slow to import, and a dry run has no use for them.
    from harness.analysis.findings import Findings
    from harness.reporting import sentences, tables

    findings = Findings(record)
    show("\n" + "\n".join([*sentences.conclusion(findings), *sentences.notices(findings)]))
    if len(findings.comparisons) > 1:
        show(Table(*tables.arms_table(findings)))
    header, rows = tables.accuracy_table(findings, brief=True)
    names, *by_k = zip(header, *rows, strict=True)
    show(Table(names, by_k))

    show(f"Report: {record.folder / 'report.html'}\nNext:\n  {ui_command()}")
    if record.metadata.kind == "sweep":
        folder = record.folder.relative_to(Path.cwd()) if record.folder.is_relative_to(Path.cwd()) else record.folder
        show(f"  python -m harness.effects {shlex.quote(str(folder))}")
        show(f"  python -m harness.export {shlex.quote(str(folder))} -o best.yaml")
        show("  python -m harness.final best.yaml --seeds 3")


def _show_effects(sweep: Record, show: Show) -> None:
    from harness.analysis.effects import effects_of
    from harness.reporting.effects import about_effects, effects_table

    if effects := effects_of(sweep):
        show("\n" + "\n".join(about_effects(effects)))
        if effects.terms:
            show(Table(*effects_table(effects, brief=True)))
    show(f"Effects: {sweep.folder / EFFECTS_FILE}\nReport: {sweep.folder / 'report.html'}")
