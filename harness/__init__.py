"""Sweeps, ablations and reports for DSR-LM.

study = harness.run_sweep("demo", out="runs/demo")
study.results, study.best_config, study.optuna
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dsrlm.utils.errors import UserError
    from harness.api.run import run_ablation, run_final, run_sweep
    from harness.api.study import Study, load_study

__all__ = ["Study", "UserError", "load_study", "run_ablation", "run_final", "run_sweep"]

# Each name is imported at its first use, as every worker and every --help imports this package.
_MODULES = {
    "Study": "harness.api.study",
    "UserError": "dsrlm.utils.errors",
    "load_study": "harness.api.study",
    "run_ablation": "harness.api.run",
    "run_final": "harness.api.run",
    "run_sweep": "harness.api.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
