"""The terms of DSR-LM's loss."""
