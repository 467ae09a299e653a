"""What runs in MLflow's own process. It sees plain values, never the record."""
