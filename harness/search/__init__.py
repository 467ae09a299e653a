"""Optuna: sampling and pruning, both derived from the durable record."""
