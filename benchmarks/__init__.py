"""Measurements of speed and robustness. Each module is a command; docs/benchmarks.md has its results."""

import os

from harness.tracking.destination import OFFLINE

os.environ.update(OFFLINE)  # some import MLflow themselves, or start its server
