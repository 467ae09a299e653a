"""One HTML file that needs no network and no script, with its tables and figures as files beside it."""

import base64
import json
import shlex
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from dsrlm.config.settings import format_settings
from dsrlm.utils.files import dump_csv, write_atomically
from harness.analysis import figures, learnt_rules, origins, tables
from harness.analysis.findings import Findings, Table, percent
from harness.analysis.results import write_results
from harness.record import artifacts
from harness.record.storage import Record
from harness.record.types import ranked
from harness.spec.schema import BASE

SHOWN_TRIALS = 20
# Those that a later report on the same study may lack.
PARTS = ("accuracy", "arms", "arm_settings", "code", "confusion", "forest", "rules")


def write_report(record: Record) -> Path:
    write_results(record)
    findings = Findings(record)
    featured = findings.featured
    trained = findings.folder_of(featured) if featured else None
    if (
        featured
        and trained
        and artifacts.damage(
            trained, featured, tested=featured.kind == "seed" or featured == findings.winner, with_weights=False
        )
    ):
        trained = None
    guessed = bool(featured and featured.settings.get("rules.init", "random") != "random")
    rules = learnt_rules.audit(trained, guessed) if trained else None

    shown = _tables(findings) | (
        {"rules": (["rule", "weight", "first weight", "table"], rules.rows)} if rules and rules.rows else {}
    )
    for name, (header, rows) in shown.items():
        for suffix, text in tables.formats(header, rows).items():
            write_atomically(record.folder / "report" / f"{name}.{suffix}", text)
    images = {}
    with figures.style():
        for name, figure in _figures(findings).items():
            svg = figures.render(figure, "svg")
            images[name] = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
            write_atomically(record.folder / "report" / f"{name}.svg", svg)
            write_atomically(record.folder / "report" / f"{name}.pdf", figures.render(figure, "pdf"))
    # A table or figure of an earlier report must not pass for this one's.
    for file in list((record.folder / "report").glob("*.*")):
        if file.stem in PARTS and file.stem not in (images if file.suffix in (".svg", ".pdf") else shown):
            file.unlink(missing_ok=True)
    if findings.kind == "ablation":
        _write_arms(findings)

    failures = (
        json.loads((trained / "failures.json").read_bytes()) if trained and (trained / "failures.json").exists() else []
    )
    template = (Path(__file__).parent / "report.html.jinja").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(template)
    path = record.folder / "report.html"
    write_atomically(
        path,
        page.render(
            study=findings.study,
            conclusion=findings.conclusion(),
            notices=findings.study.data_notes + findings.notices(),
            tables=shown,
            images=images,
            rules=rules,
            failures=failures,
            featured=f"{featured.kind} {featured.number}" if featured else "",
            about=_about(findings),
        ),
    )
    return path


def _tables(findings: Findings) -> dict[str, Table]:
    shown = {}
    if findings.ours:
        shown["accuracy"] = findings.accuracy_table()
    if findings.kind == "ablation" and findings.comparisons:
        shown["arms"] = findings.arms_table()
        changes = []
        for name, arm in findings.study.arms.items():
            seed = next((job for job in findings.seeds if job.arm == name and job.settings), None)
            # What the base's search chose can leave one of an arm's settings without effect.
            idle = [key for key in arm.own if arm.equals_base or (seed and key not in seed.settings)]
            own = format_settings(arm.own) + f" (no effect here: {', '.join(idle)})" * bool(idle)
            changes.append([name, own, format_settings(seed.params if seed else {})])
        shown["arm_settings"] = (["arm", "differs from the base in", "chosen by search"], changes)
    if len(origins.results_by_code(findings.record)) > 1:
        shown["code"] = origins.code_table(findings.record)
    if findings.trials:
        leaders = ranked(findings.trials)
        others = sorted((job for job in findings.trials if job.state != "complete"), key=lambda job: -(job.score or 0))
        rows = [
            [
                str(job.number),
                job.state,
                percent(job.score),
                *(format_settings({"": job.params.get(key, "")})[1:] for key in findings.space),
            ]
            for job in (leaders + others)[:SHOWN_TRIALS]
        ]
        shown["leaders"] = (["trial", "state", "validation, %", *findings.space], rows)
    return shown


def _figures(findings: Findings) -> dict[str, Figure]:
    drawn: dict[str, Figure | None] = {}
    if findings.ours:
        drawn["accuracy"] = figures.accuracy_by_k(findings.ours, findings.others)
        drawn["confusion"] = figures.confusion(findings.ours[0])
    if any(comparison.difference for comparison in findings.comparisons):
        drawn["forest"] = figures.forest(findings.comparisons)
    if any(job.score is not None for job in findings.trials):
        drawn["progress"] = figures.progress(findings.trials)
        drawn["learning_curves"] = figures.learning_curves(findings.trials, findings.featured)
        drawn["importance"] = figures.importance(findings.space, findings.trials)
        drawn["slices"] = figures.slices(findings.space, findings.trials)
    return {name: figure for name, figure in drawn.items() if figure}


def _write_arms(findings: Findings) -> None:
    rows: dict[str, list[object]] = {arm: [arm, 0, *[None] * 5] for arm in findings.study.arms}
    for curve, difference, _ in findings.comparisons:
        numbers = (*curve.overall[:3], *((difference.mean, difference.p_value) if difference else (None, None)))
        rows[curve.name] = [curve.name, len(curve.seeds), *(None if n is None else float(f"{n:.6g}") for n in numbers)]
    header = ("arm", "seeds", "accuracy", "low", "high", "difference", "p_value")
    write_atomically(findings.record.folder / "arms.csv", dump_csv(header, rows.values()))


def _about(findings: Findings) -> dict[str, str]:
    record, study = findings.record, findings.study
    jobs = [job for job in (*record.select("trial"), *record.select("seed")) if job.reports]
    base = study.arms[BASE]
    # As the workers saw them, which a resumed study may have seen change.
    seen = {
        key: sorted({job.about.get(key, value) for job in jobs} or {value})
        for key, value in {**study.environment, "device": "cpu"}.items()
    }
    return {
        "run with": study.command,
        "rebuild this report": f"python -m harness.report {shlex.quote(str(record.folder))}",
        **{f"checksum of {part}": digest for part, digest in base.identity.items()},
        **base.format_1_checksums,
        "test evaluations": str(sum("test/accuracy" in job.metrics for job in jobs)),
        "compute": f"{sum(job.reports[-1].cpu_seconds for job in jobs) / 60:.1f} CPU minutes in {len(jobs)} trainings",
        "each training": format_settings(study.resources) + ", by the spec's without_gpu part" * study.without_gpu,
        **{key: "; ".join(values) for key, values in seen.items()},
        "base settings": format_settings(base.signature),
    }
