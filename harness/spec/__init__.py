"""From a user's YAML to a checked plan of arms."""
