"""Losses, two optimisers, evaluation and checkpoints."""
