"""MLflow, kept as a mirror of the record by one writer. Only `client` imports MLflow, in a process of its own."""
