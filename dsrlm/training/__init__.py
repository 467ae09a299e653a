"""One training: its data, steps, validations, checkpoints and folder."""
