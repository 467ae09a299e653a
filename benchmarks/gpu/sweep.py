"""A sweep of two trials at once, through Ray."""

import os
from pathlib import Path
from unittest import mock

import harness
from benchmarks.gpu.checks import Gaps, require
from benchmarks.gpu.inputs import SMALL
from dsrlm.config.settings import nest
from harness.record.storage import Record


def two_trials(backbone: str, folder: Path, on_gpu: bool) -> Gaps:
    """On one card, or on the CPU: Ray's workers are other processes, which have no pretend device."""
    spec = {
        "name": "gpu",
        "base": nest(SMALL | {"model.backbone": backbone, "train.epochs": 2, "train.validations": 1}),
        "space": {"optim.rule_lr": {"low": 0.005, "high": 0.05}},
        "search": {"trials": 2, "pruner": "none"},
        "resources": {"gpus": 0.5 if on_gpu else 0, "cpus": 1},
    }
    first_card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    # A benchmark's runs have no place in the user's own MLflow store.
    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=first_card if on_gpu else ""):
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        harness.run_sweep(spec, folder, verbose=False)
    trials = Record(folder).select("trial")
    ends = [(trial.state, trial.settings["train.device"]) for trial in trials]
    require(ends == [("complete", "cuda" if on_gpu else "cpu")] * 2, f"the trials ended as {ends}")
    together = min(trial.updated for trial in trials) - max(trial.started for trial in trials)
    require(together > 0 or not on_gpu, "the trials ran one after the other")
    return {}
