"""A study: its record, what runs next, what each fault means, and its results. Only `run` knows of Ray."""
