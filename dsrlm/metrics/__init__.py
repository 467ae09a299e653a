"""What is measured on validation and test rows. Each metric is a function of an `Evaluation`."""
