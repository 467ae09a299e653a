"""Writes one HTML page that needs no network and no script, with its tables and figures as files beside it."""

import base64
import json
import shlex
from pathlib import Path

import jinja2

from dsrlm.utils.files import dump_csv, write_atomically
from harness.analysis.comparisons import EFFECT_COLUMNS
from harness.analysis.findings import Findings
from harness.analysis.learnt_rules import audit_rules
from harness.analysis.results import write_results
from harness.record.artifacts import EFFECTS_FILE, sweep_of
from harness.record.storage import Record
from harness.reporting import sentences
from harness.reporting.ablation import arms_table
from harness.reporting.effects import write_effects
from harness.reporting.figures import all_figures
from harness.reporting.formats import table_files
from harness.reporting.tables import all_tables, how_it_was_run

TEMPLATE = Path(__file__).with_name("report.html.jinja")


def write_report(record: Record) -> Path:
    """A study of effects has no page of its own, but a section in its sweep's."""
    write_results(record)
    if record.metadata.kind == "effects":
        return write_report(sweep_of(record))
    findings = Findings(record)
    if findings.kind == "ablation":
        _write_ablation(findings)
    if findings.kind == "sweep":
        write_effects(record, findings.effects)

    featured, folder = findings.featured, findings.featured_folder()
    rules = audit_rules(folder) if folder else None
    guessed = featured is not None and featured.settings.get("rules.init", "random") != "random"
    failures = []
    if folder and (folder / "failures.json").exists():
        failures = json.loads((folder / "failures.json").read_bytes())

    tables, figures = all_tables(findings, rules), all_figures(findings)
    for name, table in tables.items():
        _replace(record.folder / "report" / name, ("csv", "md", "tex"), table_files(table) if table else None)
    earlier_curves = dict.fromkeys(file.stem for file in (record.folder / "report").glob("curve_*.svg"))
    for name, files in (earlier_curves | figures).items():
        _replace(record.folder / "report" / name, ("svg", "pdf"), files)

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        study=findings.study,
        conclusion=sentences.conclusion(findings),
        notices=[*findings.study.data_notes, *sentences.notices(findings)],
        tables={name: table for name, table in tables.items() if table},
        images={name: base64.b64encode(files["svg"]).decode() for name, files in figures.items() if files},
        about_rules=sentences.about_rules(rules, guessed) if rules else "",
        about_estimates=sentences.about_estimates(findings.estimates) if findings.estimates else "",
        effects_command=f"python -m harness.effects {shlex.quote(str(record.folder))}",
        has_effects=findings.effects is not None,
        failures=failures,
        featured=featured,
        about=how_it_was_run(findings),
    )
    write_atomically(record.folder / "report.html", page)
    return record.folder / "report.html"


def _replace(stem: Path, suffixes: tuple[str, ...], contents: dict[str, str] | dict[str, bytes] | None) -> None:
    for suffix in suffixes:
        if contents:
            write_atomically(stem.with_suffix(f".{suffix}"), contents[suffix])
        else:  # what an earlier report wrote must not pass for this one's
            stem.with_suffix(f".{suffix}").unlink(missing_ok=True)


def _write_ablation(findings: Findings) -> None:
    folder, arms = findings.record.folder, arms_table(findings).data
    assert arms
    write_atomically(folder / "arms.csv", dump_csv(*arms))
    write_atomically(folder / EFFECTS_FILE, dump_csv(EFFECT_COLUMNS, [one.row for one in findings.terms]))
