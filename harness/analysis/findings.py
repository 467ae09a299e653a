"""What a record shows, as numbers and sentences. The terminal and the report both print these."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dsrlm.config.settings import format_settings
from dsrlm.training.integrity import read_run
from dsrlm.utils.files import csv_rows, read_text
from harness.analysis import statistics
from harness.analysis.origins import mixed_code
from harness.analysis.statistics import LEAST_SEEDS, LEVEL, Estimate
from harness.record import artifacts
from harness.record.storage import Record
from harness.record.types import Job, ranked
from harness.spec.schema import BASE

EDGE_SHARE = 0.05
LOST = ("diverged", "failed")
Table = tuple[list[str], list[list[str]]]


class Predictions(NamedTuple):
    rows: list[tuple[str, int, str]]  # id, k, label
    answers: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Predictions":
        path = folder / "predictions.csv"
        rows = [row for _, row in csv_rows(read_text(path), path, ("id", "k", "label", "prediction"))]
        return cls([(row["id"], int(row["k"]), row["label"]) for row in rows], [row["prediction"] for row in rows])

    @property
    def correct(self) -> np.ndarray:
        return np.array([row[2] == answer for row, answer in zip(self.rows, self.answers, strict=True)], dtype=float)


@dataclass(frozen=True)
class Curve:
    """One model's test accuracy."""

    name: str
    kind: str  # ours, reference or published
    overall: Estimate
    per_k: dict[int, Estimate]
    seeds: dict[int, Predictions] = field(default_factory=dict)
    relation_accuracy: float | None = None


class Comparison(NamedTuple):
    curve: Curve
    difference: Estimate | None  # from the base, with the corrected p-value
    verdict: str


def percent(value: float | None, signed: bool = False) -> str:
    return "" if value is None else f"{100 * value:{'+' * signed}z.1f}"


def interval(estimate: Estimate | None, signed: bool = False) -> str:
    if estimate is None or estimate.low is None:
        return percent(estimate.mean if estimate else None, signed)
    return f"{percent(estimate.mean, signed)} [{percent(estimate.low, signed)}, {percent(estimate.high, signed)}]"


class Findings:
    def __init__(self, record: Record) -> None:
        self.record, self.study = record, record.metadata
        self.kind = self.study.kind
        self.trials = record.select("trial", BASE) if self.kind == "sweep" else []
        self.space = self.study.arms[BASE].space
        self.winner = artifacts.tested_winner(record, with_weights=False) if self.kind == "sweep" else None
        self.seeds = [job for job in record.select("seed") if not self.study.arms[job.arm].equals_base]
        self.damaged = [job for job in ranked(self.seeds) if artifacts.damage(record.folder_of(job), job, True, False)]
        self.ours = self._our_curves()
        self.others = [_from_metrics(job.arm, "reference", job.metrics) for job in record.select("reference")]
        self.others += [_from_metrics(f"{name} (published)", "published", m) for name, m, _ in self.study.published]
        self.comparisons = self._compare() if self.kind == "ablation" else []

    @property
    def featured(self) -> Job | None:
        """The training whose rules and failures are shown: the sweep's leader, or the base's first seed."""
        leaders = ranked(self.trials) or self._tested(BASE)
        return leaders[0] if leaders else None

    def folder_of(self, job: Job) -> Path:
        return self.record.folder / "best" if job == self.winner else self.record.folder_of(job)

    def conclusion(self) -> list[str]:
        sentences = self._about_search() if self.kind == "sweep" else []
        if self.ours:
            first = self.ours[0]
            rows = len(next(iter(first.seeds.values())).rows)
            subject = (
                "The winner"
                if self.kind == "sweep"
                else f"Over {len(first.seeds)} seed{'s' * (len(first.seeds) > 1)}, {first.name}"
            )
            covers = "rows only" if self.kind == "sweep" else "seeds and rows"
            bounds = (
                ""
                if first.overall.low is None
                else f" (95% interval {percent(first.overall.low)} to {percent(first.overall.high)}, over {covers})"
            )
            sentences.append(f"{subject} has {percent(first.overall.mean)}% on {rows:,} test rows{bounds}.")
            beside = [c for c in self.others if c.kind == "reference"] + [
                c for c in self.others if c.kind == "published"
            ][:1]
            if beside:
                sentences.append(
                    "Beside it: " + "; ".join(f"{c.name} {percent(c.overall.mean)}%" for c in beside) + "."
                )
            sentences += [note.partition(". ")[0].rstrip(".") + "." for _, _, note in self.study.published[:1]]
        elif self.kind != "sweep":
            sentences.append("No training has been tested yet.")
        surest_first = sorted(self.comparisons, key=lambda c: _p_value(c.difference))
        for verdict in dict.fromkeys(c.verdict for c in surest_first if c.verdict):
            names = [
                f"{c.curve.name} ({percent(c.difference.mean, True)})" if c.difference else c.curve.name
                for c in self.comparisons
                if c.verdict == verdict
            ]
            sentences.append(f"{verdict.capitalize()}: {', '.join(names)}.")
        return sentences + self._about_gaps() + mixed_code(self.record)

    def notices(self) -> list[str]:
        leaders = ranked(self.trials)
        if not leaders:
            return []
        notices = []
        for key, value in leaders[0].params.items():
            dimension = self.space[key]
            if not dimension.choices:
                low, place, high = map(math.log if dimension.log else float, (dimension.low, value, dimension.high))
                if min(place - low, high - place) <= EDGE_SHARE * (high - low):
                    notices.append(
                        f"The best {key}, {value:.3g}, lies at the edge of its range ({dimension}). Widen it."
                    )
        best = leaders[0].score or 0.0
        noise = 1.96 * math.sqrt(2 * best * (1 - best) / self.study.validation_rows)
        if close := [job.number for job in leaders[1:] if best - (job.score or 0) <= noise]:
            notices.append(
                f"{len(close)} other trial{'s' * (len(close) > 1)} came within the validation set's noise of the best "
                f"({percent(noise)} points), so the order of the leaders may be chance."
            )
        return notices

    def accuracy_table(self, brief: bool = False) -> Table:
        """In percent. The brief one has no intervals, and only the first of ours and of the published."""
        published = [curve for curve in self.others if curve.kind == "published"]
        curves = (
            [*self.ours[:1], *(c for c in self.others if c not in published[1:])] if brief else self.ours + self.others
        )
        ks = sorted({k for curve in (self.ours or curves) for k in curve.per_k})
        rows = [
            [
                curve.name,
                *(percent(e and e.mean) if brief else interval(e) for e in (curve.overall, *map(curve.per_k.get, ks))),
            ]
            for curve in curves
        ]
        return ["test accuracy, %", "all", *(f"k = {k}" for k in ks)], rows

    def arms_table(self) -> Table:
        header = ["arm", "seeds", "accuracy, %", "difference", "p (Holm)", "single relations, %"]
        rows = []
        for curve, difference, _ in self.comparisons:
            p = difference.p_value if difference else None
            shown = "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
            rows.append(
                [
                    curve.name,
                    str(len(curve.seeds)),
                    interval(curve.overall),
                    interval(difference, True),
                    shown,
                    percent(curve.relation_accuracy),
                ]
            )
        return header, rows

    def _about_search(self) -> list[str]:
        states = [job.state for job in self.trials]
        counts = ", ".join(f"{states.count(state)} {state}" for state in dict.fromkeys(states))
        if not self.featured:
            return [f"No trial is complete ({counts or 'none has started'})."]
        return [
            f"Of {len(states)} trials ({counts}), trial {self.featured.number} is the best, "
            f"with {percent(self.featured.score)}% on validation: {format_settings(self.featured.params)}"
        ]

    def _about_gaps(self) -> list[str]:
        sentences = []
        if idle := [name for name, arm in self.study.arms.items() if arm.equals_base]:
            sentences.append(f"No effect, being equal to the base as its search set it: {', '.join(idle)}.")
        lost = [f"{job.arm} seed {job.number} ({job.state})" for job in self.seeds if job.state in LOST]
        lost += [f"{job.arm} seed {job.number} (its files are damaged; run the study again)" for job in self.damaged]
        if lost:
            sentences.append(f"Left out of the means: {', '.join(lost)}.")
        tested = {curve.name for curve in self.ours}
        if (
            self.kind == "ablation"
            and tested
            and (untested := [a for a in self.study.arms if a not in (*tested, *idle)])
        ):
            sentences.append(f"No result: {', '.join(untested)}.")
        if not self.study.concluded:
            sentences.append("It has not finished, so these figures may change.")
        elif self.featured and self.kind == "sweep" and not self.winner:
            sentences.append("The winner's files in best/ are damaged. Run the sweep again to test it.")
        return sentences

    def _tested(self, arm: str) -> list[Job]:
        jobs = [job for job in self.seeds if job.arm == arm and job.state == "complete" and job not in self.damaged]
        return sorted(jobs, key=lambda job: job.number)

    def _our_curves(self) -> list[Curve]:
        if self.kind == "sweep":
            return [self._curve(f"trial {self.winner.number}", [self.winner])] if self.winner else []
        arms = {arm: self._tested(arm) for arm in self.study.arms}
        if self.kind == "final":
            model = self.study.arms[BASE].signature["model.kind"]
            arms = {f"{'DSR-LM' if model == 'dsr' else model} (ours)": arms[BASE]}
        return [self._curve(name, jobs) for name, jobs in arms.items() if jobs]

    def _curve(self, name: str, jobs: list[Job]) -> Curve:
        seeds = {job.number: Predictions.read(self.folder_of(job)) for job in sorted(jobs, key=lambda job: job.number)}
        correct = np.stack([predictions.correct for predictions in seeds.values()])
        ks = np.array([row[1] for row in seeds[jobs[0].number].rows])

        def measure(table: np.ndarray) -> Estimate:
            return (
                statistics.one_model(table.mean(), table.size) if self.kind == "sweep" else statistics.accuracy(table)
            )

        relations = [job.metrics["test/relation_accuracy"] for job in jobs if "test/relation_accuracy" in job.metrics]
        per_k = {int(k): measure(correct[:, ks == k]) for k in np.unique(ks)}
        return Curve(name, "ours", measure(correct), per_k, seeds, float(np.mean(relations)) if relations else None)

    def _tested_on(self, arm: str) -> str:
        return str(read_run(self.folder_of(self._tested(arm)[0]))["test_checksum"])

    def _compare(self) -> list[Comparison]:
        base = next((curve for curve in self.ours if curve.name == BASE), None)
        # A seed is seldom lost by chance, and with any score it could overturn a verdict on the others.
        incomplete = {job.arm for job in self.seeds if job.state in LOST}
        differences, unpaired = {}, set()
        for curve in (curve for curve in self.ours if base and curve is not base):
            shared = [seed for seed in curve.seeds if base and seed in base.seeds]
            if not base or not shared or self._tested_on(curve.name) != self._tested_on(BASE):
                unpaired.add(curve.name)
                continue
            paired = statistics.estimate(np.stack([curve.seeds[s].correct - base.seeds[s].correct for s in shared]))
            differences[curve.name] = Estimate(paired.mean) if incomplete & {BASE, curve.name} else paired
        # An arm with no verdict yet still counts in the family of tests.
        family = [
            name for name, arm in self.study.arms.items() if name not in (BASE, *unpaired) and not arm.equals_base
        ]
        corrected = dict(
            zip(family, statistics.holm([_p_value(differences.get(name)) for name in family]), strict=True)
        )
        comparisons = []
        for curve in self.ours:
            difference = differences.get(curve.name)
            if difference is None:
                verdict = "not paired with the base, having other test rows or seeds" * (curve.name in unpaired)
            elif incomplete & {BASE, curve.name}:
                verdict = "no verdict, as a seed of the arm or the base diverged or failed"
            elif difference.p_value is None:
                verdict = f"too few seeds for a verdict (it takes {LEAST_SEEDS})"
            else:
                difference = difference._replace(p_value=corrected[curve.name])
                verdict = (
                    "not shown to differ from the base"
                    if corrected[curve.name] >= LEVEL
                    else f"{'better' if difference.mean > 0 else 'worse'} than the base"
                )
            comparisons.append(Comparison(curve, difference, verdict))
        return comparisons


def _p_value(difference: Estimate | None) -> float:
    return 1.0 if difference is None or difference.p_value is None else difference.p_value


def _from_metrics(name: str, kind: str, metrics: dict[str, float]) -> Curve:
    per_k = {
        int(match[1]): Estimate(value)
        for key, value in metrics.items()
        if (match := re.fullmatch(r"test/accuracy_k(\d+)", key))
    }
    return Curve(name, kind, Estimate(metrics["test/accuracy"]), per_k)
