"""The report's tables, a function for each. To add one, name it in `all_tables` and in report.html.jinja."""

import shlex

from dsrlm.config.settings import format_settings
from dsrlm.utils.digests import code_changes
from harness.analysis.findings import Findings
from harness.analysis.learnt_rules import RuleAudit
from harness.analysis.statistics import rounded
from harness.record.leaders import mean_of
from harness.reporting.ablation import arm_settings_table, arms_table, grid_table
from harness.reporting.comparisons import terms_table
from harness.reporting.effects import effects_table
from harness.reporting.formats import Data, Table, interval, percent
from harness.spec.schema import BASE

SHOWN_TRIALS = 20


def all_tables(findings: Findings, rules: RuleAudit | None) -> dict[str, Table | None]:
    """By the name of its files in report/. None where the study has nothing to put in it."""
    is_ablation = findings.kind == "ablation" and bool(findings.ours)
    effects = None
    if is_ablation:
        effects = terms_table(findings.terms)
    elif findings.effects and findings.effects.terms:
        effects = effects_table(findings.effects)
    return {
        "accuracy": accuracy_table(findings) if findings.ours else None,
        "arms": arms_table(findings) if is_ablation else None,
        "arm_settings": arm_settings_table(findings) if is_ablation else None,
        "code": code_table(findings) if len(findings.results_by_code()) > 1 else None,
        "effects": effects,
        "grid": grid_table(findings) if is_ablation and findings.study.design.grid else None,
        "leaders": leaders_table(findings) if findings.trials else None,
        "rules": rules_table(rules) if rules and rules.top else None,
    }


def accuracy_table(findings: Findings, brief: bool = False) -> Table:
    """The brief one, for the terminal, has no intervals, and only the first of ours and of the published."""
    most = 1 if brief else None
    curves = [*findings.ours[:most], *findings.references, *findings.published[:most]]
    ks = sorted({k for curve in (findings.ours or curves) for k in curve.per_k})
    rows = []
    for curve in curves:
        estimates = [curve.overall, *map(curve.per_k.get, ks)]
        rows.append([curve.name, *(percent(e.mean) if brief and e else interval(e) for e in estimates)])
    data = [
        [curve.name, k, *map(rounded, estimate[:3])]
        for curve in curves
        for k, estimate in ((None, curve.overall), *curve.per_k.items())
    ]
    header = ["test accuracy, %", "all", *(f"k = {k}" for k in ks)]
    return Table(header, rows, Data(["model", "k", "accuracy", "low", "high"], data))


def code_table(findings: Findings) -> Table:
    rows, earlier = [], None
    for code_id, names in findings.results_by_code().items():
        code = findings.study.codes[code_id]
        rows.append([code_id, "" if earlier is None else code_changes(earlier, code), "; ".join(names)])
        earlier = code
    return Table(["code", "beside the one above", "trained or tested"], rows)


def leaders_table(findings: Findings) -> Table:
    candidates = {job.number for job in findings.leaders}
    others = sorted((job for job in findings.trials if job.number not in candidates), key=lambda job: -(job.score or 0))
    rows, data = [], []
    for job in (findings.leaders + others)[:SHOWN_TRIALS]:
        in_space = job.lies_in(findings.space)
        state = job.state if in_space else f"{job.state}, outside the space"
        scores = findings.over_seeds.get(job.number)
        mean = [mean_over_seeds(scores) if scores else ""] if findings.over_seeds else []
        values = [job.params.get(key, "") for key in findings.space]
        cells = [f"{value:.3g}" if isinstance(value, float) else str(value) for value in values]
        rows.append([str(job.number), state, percent(job.score), *mean, *cells])
        figures = map(rounded, (job.score, mean_of(scores) if scores else None))
        data.append([job.number, job.state, in_space, *figures, *map(job.params.get, findings.space)])
    over_seeds = ["mean over seeds, %"] if findings.over_seeds else []
    columns = ["trial", "state", "in_space", "score", "mean_over_seeds", *findings.space]
    return Table(["trial", "state", "validation, %", *over_seeds, *findings.space], rows, Data(columns, data))


def mean_over_seeds(scores: list[float | None], unit: str = "") -> str:
    mean = mean_of(scores)
    return "diverged with a seed" if mean is None else percent(mean) + unit


def rules_table(rules: RuleAudit) -> Table:
    marks = {True: "given", False: "not given" if rules.given else ""}
    rows = [[words, f"{weight:.3f}", f"{initial:.3f}", marks[given]] for words, weight, initial, given in rules.top]
    data = [[words, rounded(weight), rounded(initial), marks[given]] for words, weight, initial, given in rules.top]
    header = ["rule", "weight", "first weight", "table"]
    return Table(header, rows, Data(header, data))


def how_it_was_run(findings: Findings) -> dict[str, str]:
    """The page's last table, which has no files."""
    record, study, base = findings.record, findings.study, findings.study.arms[BASE]
    jobs = [job for job in (*record.select("trial"), *record.select("seed")) if job.reports]
    # As the workers saw them, which a resumed study may have seen change.
    seen = {
        key: sorted({job.about.get(key, value) for job in jobs} or {value})
        for key, value in {**study.environment, "device": "cpu"}.items()
    }
    reason = ", by the spec's without_gpu part" if study.without_gpu else ""
    return {
        "run with": study.command,
        "rebuild this report": f"python -m harness.report {shlex.quote(str(record.folder))}",
        **{f"checksum of {part}": digest for part, digest in base.identity.items()},
        **base.format_1_checksums,
        "test evaluations": str(sum("test/accuracy" in job.metrics for job in jobs)),
        "compute": f"{sum(job.reports[-1].cpu_seconds for job in jobs) / 60:.1f} CPU minutes in {len(jobs)} trainings",
        "each training": format_settings(study.resources) + reason,
        **{key: "; ".join(values) for key, values in seen.items()},
        "base settings": format_settings(base.signature),
    }
