"""What a study tells its user at its end."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from harness.driver.protocol import Show, Table
from harness.record.artifacts import EFFECTS_FILE, sweep_of
from harness.record.storage import Record

if TYPE_CHECKING:
    from harness.reporting import formats

SHOWN_ROWS, SHOWN_COLUMNS = 20, 5
LEFT_TO_THE_REPORT = ("kind", "steps", "could find", "seeds to settle", "single relations, %", "note")


def show_conclusion(record: Record, in_mlflow: list[str], show: Show) -> None:
    if record.metadata.kind == "effects":
        return _show_effects(sweep_of(record), show)
    # Slow to import, and a dry run has no use for them.
    from harness.analysis.findings import Findings
    from harness.reporting import ablation, comparisons, sentences, tables

    findings = Findings(record)
    show("\n" + "\n".join([*sentences.conclusion(findings), *sentences.notices(findings)]))
    if findings.kind == "ablation" and len(findings.ours) > 1:
        grid = findings.study.design.grid
        accuracies = _brief(ablation.grid_table(findings) if grid else ablation.arms_table(findings))
        if len(accuracies.header) <= SHOWN_COLUMNS:
            show(accuracies)
        if grid or findings.study.design.contrasts:
            show(_brief(comparisons.terms_table(findings.terms)))
    header, rows, _ = tables.accuracy_table(findings, brief=True)
    names, *by_k = zip(header, *rows, strict=True)
    show(Table(names, by_k))

    show(f"Report: {record.folder / 'report.html'}\nNext:\n  " + "\n  ".join(in_mlflow))
    if record.metadata.kind == "sweep":
        folder = record.folder.relative_to(Path.cwd()) if record.folder.is_relative_to(Path.cwd()) else record.folder
        show(f"  python -m harness.effects {shlex.quote(str(folder))}")
        show(f"  python -m harness.export {shlex.quote(str(folder))} -o best.yaml")
        show("  python -m harness.final best.yaml --seeds 3")


def _brief(table: "formats.Table") -> Table:
    """To fit a terminal."""
    header, rows, _ = table.without(LEFT_TO_THE_REPORT)
    caption = f"and {len(rows) - SHOWN_ROWS} more in the report" if len(rows) > SHOWN_ROWS else None
    return Table(header, rows[:SHOWN_ROWS], caption)


def _show_effects(sweep: Record, show: Show) -> None:
    from harness.analysis.effects import effects_of
    from harness.reporting.effects import about_effects, effects_table

    if effects := effects_of(sweep):
        show("\n" + "\n".join(about_effects(effects)))
        if effects.terms:
            show(_brief(effects_table(effects)))
    show(f"Effects: {sweep.folder / EFFECTS_FILE}\nReport: {sweep.folder / 'report.html'}")
