"""Measurements of speed and robustness. Each module is a command; docs/benchmarks.md has its results."""
