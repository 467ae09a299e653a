"""Facts and weighted rules in; answers, gradients and proofs out. It knows no task and no text."""
