"""Each arm of an ablation against the base, paired by seed and by test row."""

from enum import Enum
from typing import NamedTuple

import numpy as np

from harness.analysis.curves import Curve
from harness.analysis.statistics import LEAST_SEEDS, LEVEL, Estimate, estimate, holm
from harness.spec.schema import BASE


class Verdict(Enum):
    BETTER = "better than the base"
    WORSE = "worse than the base"
    UNCLEAR = "not shown to differ from the base"
    TOO_FEW_SEEDS = f"too few seeds for a verdict (it takes {LEAST_SEEDS})"
    LOST_SEED = "no verdict, as a seed of the arm or the base diverged or failed"
    UNPAIRED = "not paired with the base, having other test rows or seeds"


class Comparison(NamedTuple):
    curve: Curve
    difference: Estimate | None = None  # from the base, with the corrected p-value
    verdict: Verdict | None = None  # the base has none, nor has any arm until the base is tested

    @property
    def p_value(self) -> float | None:
        return self.difference.p_value if self.difference else None


def compare(curves: list[Curve], family: list[str], other_rows: set[str], incomplete: set[str]) -> list[Comparison]:
    """Holm's correction is over the arms of `family`, with a result yet or not, but for the unpaired ones.

    The arms of `other_rows` were tested on other rows than the base. Those of `incomplete` have lost a seed.
    """
    base = next((curve for curve in curves if curve.name == BASE), None)
    if base is None:
        return [Comparison(curve) for curve in curves]

    comparisons = {BASE: Comparison(base)}
    p_values = dict.fromkeys(family, 1.0)
    arms = [curve for curve in curves if curve is not base]
    for curve in arms:
        shared = [seed for seed in curve.seeds if seed in base.seeds]
        if not shared or curve.name in other_rows:
            comparisons[curve.name] = Comparison(curve, None, Verdict.UNPAIRED)
            del p_values[curve.name]
            continue
        difference = estimate(np.stack([curve.seeds[seed].correct - base.seeds[seed].correct for seed in shared]))
        if incomplete & {BASE, curve.name}:  # seldom by chance, and the missing score could overturn a verdict
            comparisons[curve.name] = Comparison(curve, Estimate(difference.mean), Verdict.LOST_SEED)
        elif difference.p_value is None:
            comparisons[curve.name] = Comparison(curve, difference, Verdict.TOO_FEW_SEEDS)
        else:
            comparisons[curve.name] = Comparison(curve, difference)
            p_values[curve.name] = difference.p_value

    corrected = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    for name, (curve, paired, verdict) in comparisons.items():
        if paired and verdict is None:
            direction = Verdict.BETTER if paired.mean > 0 else Verdict.WORSE
            verdict = direction if corrected[name] < LEVEL else Verdict.UNCLEAR
            comparisons[name] = Comparison(curve, paired._replace(p_value=corrected[name]), verdict)
    return list(comparisons.values())
