"""Runs a whole study: plan, trials, tracking and results."""
