"""MLflow, kept as a mirror of the record by one writer."""
