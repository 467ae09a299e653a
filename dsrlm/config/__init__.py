"""Settings: their types and defaults, how users write them, and the parts that add their own."""
