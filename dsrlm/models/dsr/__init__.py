"""DSR-LM: rule weights, reasoning over extracted facts, and proofs."""
