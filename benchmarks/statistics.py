"""Coverage of the ablation's intervals, and its false alarms, on simulated arms that are truly equal."""

import itertools

import numpy as np
from scipy.special import expit

from harness.analysis import statistics

ROW_SPREAD, MEAN_LOGIT = 2.0, 1.5
ARMS = 4  # beside the base


def simulate(seeds: int, seed_spread: float, repeats: int, rows: int) -> tuple[float, float, float]:
    """How often the intervals of an accuracy and of a difference cover, and how often any arm is called different.

    Each row has its own ease and each training its own luck, both in logits.
    """
    rng = np.random.default_rng(0)
    truth = expit(rng.normal(MEAN_LOGIT, np.hypot(ROW_SPREAD, seed_spread), 2_000_000)).mean()
    results = []
    for _ in range(repeats):
        logits = rng.normal(MEAN_LOGIT, ROW_SPREAD, rows) + rng.normal(0, seed_spread, (1 + ARMS, seeds, 1))
        base, *arms = (rng.random(logits.shape) < expit(logits)).astype(float)
        _, low, high, _ = statistics.accuracy(base)
        p_values = [statistics.estimate(arm - base).p_value or 0 for arm in arms]
        alarm = min(statistics.holm(p_values)) < statistics.LEVEL
        results.append(((low or 0) <= truth <= (high or 0), np.mean(np.array(p_values) >= statistics.LEVEL), alarm))
    covered, covered_difference, false_alarms = np.array(results).mean(0)
    return covered, covered_difference, false_alarms


def main() -> None:
    print("seeds  seed spread  accuracy covered  difference covered  false alarms")
    for seeds, spread in itertools.product((3, 5, 10), (0.0, 0.1, 0.4)):
        print("{:5}  {:11}  {:16.3f}  {:18.3f}  {:12.3f}".format(seeds, spread, *simulate(seeds, spread, 1000, 1146)))


if __name__ == "__main__":
    main()
