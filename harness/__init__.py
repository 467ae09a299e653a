"""Sweeps, ablations and reports for DSR-LM.

study = harness.run_sweep("demo", out="runs/demo")
study.results, study.best_config, study.optuna
"""

import lazy_loader

# Each name is imported at its first use, as every worker and every --help imports this package.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
