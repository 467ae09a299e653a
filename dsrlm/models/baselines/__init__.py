"""Other models behind DSR-LM's interface."""
