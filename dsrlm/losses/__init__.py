"""The terms of DSR-LM's loss: the paper's, and our additions. Each is a function of a `Step`.

Every config reads these modules for their settings, so they import torch only where they run.
"""
