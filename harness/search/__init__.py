"""Optuna's samplers and pruners, on a study that is replayed from the record for each decision.

Nothing is kept between decisions, so a resumed search goes on as it would have.
"""

from harness.search.replay import as_study

__all__ = ["as_study"]
