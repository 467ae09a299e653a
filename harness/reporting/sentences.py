"""What the terminal and the report say of a study in words."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from dsrlm.config.settings import format_settings
from harness.analysis.estimates import Estimates
from harness.analysis.findings import Findings
from harness.analysis.learnt_rules import RuleAudit
from harness.reporting.ablation import about_terms
from harness.reporting.effects import about_effects
from harness.reporting.formats import listed, percent
from harness.reporting.tables import code_table, mean_over_seeds
from harness.spec.space import SEED, Dimension

EDGE_SHARE = 0.05


def conclusion(findings: Findings) -> list[str]:
    parts = (_search, _accuracy, about_terms, _gaps, _mixed_code, _effects)
    return [sentence for part in parts for sentence in part(findings)]


def notices(findings: Findings) -> Iterator[str]:
    """Reasons to doubt a sweep's winner."""
    if not findings.leaders:
        return
    leader, *others = findings.leaders
    for key, value in leader.params.items():
        if key != SEED and _is_at_an_edge(value, dimension := findings.space[key]):
            kind = "list" if dimension.choices else "range"
            advice = " If the setting allows it, widen that and run the sweep again." if value else ""
            yield f"The best {key}, {value:.3g}, lies at the edge of its {kind} ({dimension}).{advice}"
    best = leader.score or 0.0
    noise = 1.96 * math.sqrt(2 * best * (1 - best) / findings.study.validation_rows)
    if close := sum(best - (job.score or 0) <= noise for job in others):
        yield (
            f"{_count(close, 'other trial')} came within the validation set's noise of the best "
            f"({percent(noise)} points), so the order of the leaders may be chance."
        )


def about_estimates(estimates: Estimates) -> str:
    if estimates.obstacle:
        return f"The trials alone cannot tell what each setting is worth, as {estimates.obstacle}."
    text = f"A model of {estimates.trials} trials estimates what each change to the winner would do"
    if estimates.progress < 1:
        return (
            f"{text} after {estimates.progress:.0%} of a training, which the pruned ones reached too. "
            "By the end a difference may have grown, vanished or turned."
        )
    return f"{text}."


def about_rules(rules: RuleAudit, guessed: bool) -> str:
    """`guessed` is whether their initial weights came from a file or a prompt, and not from chance."""
    if not rules.moved:
        return "The rules have their first weights: they were given, or training had not moved them."
    if not rules.given:
        return "The program has no given table."
    found = sum(rule.given for rule in rules.top)
    text = f"{found} of the top {len(rules.top)} learnt rules are among the {rules.given} given ones."
    if rules.pairs and guessed:
        wrong = sum(not at_first for at_first, _ in rules.pairs)
        corrected, spoilt = rules.pairs.count((False, True)), rules.pairs.count((True, False))
        text += (
            f" The first guess was wrong for {wrong} of the {len(rules.pairs)} pairs of relations in that table; "
            f"training corrected {corrected} of those, and spoilt {spoilt} others."
        )
    return text


def _search(findings: Findings) -> Iterator[str]:
    if findings.kind != "sweep":
        return
    counts = ", ".join(f"{count} {state}" for state, count in Counter(job.state for job in findings.trials).items())
    if best := findings.featured:
        yield (
            f"Of {_count(len(findings.trials), 'trial')} ({counts}), trial {best.number} is the best, "
            f"with {percent(best.score)}% on validation: {format_settings(best.params)}"
        )
    else:
        yield f"No trial is complete ({counts or 'none has started'})."
    if findings.over_seeds:
        means = [f"trial {number} {mean_over_seeds(scores, '%')}" for number, scores in findings.over_seeds.items()]
        seeds = _count(len(next(iter(findings.over_seeds.values()))) - 1, "further seed")
        yield f"The leaders were tied, so their means over the search's seed and {seeds} decided: {', '.join(means)}."
    if failed := [job.name for job in findings.record.select("seed") if job.state == "failed"]:
        yield f"These failed, and do not count: {', '.join(failed)}. The same command tries them again."
    if outside := sum(not job.lies_in(findings.space) for job in findings.trials):
        yield f"The space has been narrowed since {_count(outside, 'trial')} outside it ran, which cannot win."
    for earlier in findings.study.learnt_from:
        yield f"The search learnt from the sweep in {earlier}, whose scores are not among these."


def _is_at_an_edge(value: Any, dimension: Dimension) -> bool:
    """A list has edges if it is of three numbers or more. A 0 in it switches something off, and is no edge."""
    ends = dimension.corners
    if dimension.choices:
        is_scale = len(ends) > 2 and all(type(end) in (int, float) for end in ends)
        return is_scale and value != 0 and value in (min(ends), max(ends))
    low, place, high = map(math.log if dimension.log else float, (dimension.low, value, dimension.high))
    return min(place - low, high - place) <= EDGE_SHARE * (high - low)


def _accuracy(findings: Findings) -> Iterator[str]:
    if not findings.ours:
        if findings.kind != "sweep":
            yield "No training has been tested yet."
        return
    first = findings.ours[0]
    subject, covers = f"Over {_count(len(first.seeds), 'seed')}, {first.name}", "seeds and rows"
    if findings.kind == "sweep":
        subject, covers = "The winner", "rows only"
    mean, low, high = map(percent, first.overall[:3])
    bounds = f" (95% interval {low} to {high}, over {covers})" if low else ""
    rows = len(next(iter(first.seeds.values())).labels)
    yield f"{subject} has {mean}% on {rows:,} test rows{bounds}."
    if beside := findings.references + findings.published[:1]:
        yield "Beside it: " + "; ".join(f"{curve.name} {percent(curve.overall.mean)}%" for curve in beside) + "."
    for published in findings.study.published[:1]:
        yield published.note.partition(". ")[0].rstrip(".") + "."


def _gaps(findings: Findings) -> Iterator[str]:
    arms = findings.study.arms
    if idle := [name for name, arm in arms.items() if arm.equals_base]:
        yield f"No effect, being equal to the base as its search set it: {listed(idle)}."
    lost = [f"{job.arm} seed {job.number} ({job.state})" for job in findings.lost]
    lost += [f"{job.arm} seed {job.number} (its files are damaged; run the study again)" for job in findings.damaged]
    if lost:
        yield f"Left out of the means: {listed(lost)}."
    tested = [curve.name for curve in findings.ours] if findings.kind == "ablation" else []
    if tested and (untested := [name for name in arms if name not in tested + idle]):
        yield f"No result: {listed(untested)}."
    if not findings.study.concluded:
        yield "It has not finished, so these figures may change."
    elif findings.kind == "sweep" and findings.featured and not findings.winner:
        yield "The winner's files in best/ are damaged. Run the sweep again to test it."


def _mixed_code(findings: Findings) -> Iterator[str]:
    by_code = findings.results_by_code()
    if len(by_code) < 2:
        return
    yield f"These results come from {len(by_code)} versions of the code, accepted by --accept-changed-code."
    for code_id, change, _ in code_table(findings).rows:
        code = f"{code_id} ({change})" if change else code_id
        yield f"Code {code}: {listed(by_code[code_id])}."


def _effects(findings: Findings) -> Iterator[str]:
    if findings.effects:
        yield from about_effects(findings.effects)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
