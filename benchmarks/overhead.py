"""The cost of a trial that does nothing: ours, beside plain Tune with OptunaSearch, ASHA and MLflowLoggerCallback.

A trial counts as done when its MLflow run has ended. Both log to a SQLite store, with two trials at once.
"""

import argparse
import contextlib
import itertools
import math
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from dsrlm.training.progress import Report
from dsrlm.training.types import TrialResult, TrialSpec

REPORTS = 4
RANGES = {"loss.w1": (0.1, 10), "loss.w2": (0.001, 1), "optim.rule_lr": (0.001, 0.1)}
WARM_UP = 20


class Sample(NamedTuple):
    trials: int
    seconds: float
    cpu_seconds: float
    driver_mib: float


def score(settings: dict[str, float], step: int) -> float:
    return step / REPORTS / (1 + sum(math.log(settings[key] / 0.1) ** 2 for key in RANGES))


def trivial_training(spec: TrialSpec, on_step: object) -> Iterator[TrialResult]:
    for step in range(len(spec.reports) + 1, REPORTS + 1):
        if step > len(spec.reports) + 1 and spec.disk and spec.must_stop():
            yield TrialResult("stopped", checkpoint=spec.disk.stage([b"state"]))
        report = Report(step, step / REPORTS, 0.0, {"val/accuracy": score(spec.settings, step)})
        yield TrialResult("running" if step < REPORTS else "complete", report, spec.settings)


def run_ours(trials: int) -> None:
    from harness.driver.protocol import Options
    from harness.driver.run import run_study
    from harness.spec.planning import plan_sweep
    from harness.spec.schema import Search, SweepSpec

    space = {key: {"low": low, "high": high, "log": True} for key, (low, high) in RANGES.items()}
    base = {"data.path": "generated", "data.rows": 200, "model.backbone": "bilstm"}
    spec = SweepSpec(
        name="overhead",
        base=base,
        space=space,
        search=Search(trials=trials),
    )
    run_study(lambda capacity: plan_sweep(spec, Path(), {}, capacity), Options(), trivial_training, lambda *_: None)


def run_plain(trials: int) -> None:
    from harness.tune.cluster import connect

    with connect(None):
        for name in [name for name in os.environ if name.startswith("TUNE_")]:
            del os.environ[name]
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        def trial(config: dict[str, float]) -> None:
            for step in range(1, REPORTS + 1):
                tune.report({"accuracy": score(config, step)})

        tune.Tuner(
            trial,
            param_space={key: tune.loguniform(*bounds) for key, bounds in RANGES.items()},
            tune_config=tune.TuneConfig(
                metric="accuracy",
                mode="max",
                num_samples=trials,
                search_alg=OptunaSearch(seed=0),
                scheduler=ASHAScheduler(max_t=REPORTS, reduction_factor=3),
                reuse_actors=True,  # not the default, but without it each trial costs seconds
            ),
            run_config=tune.RunConfig(
                storage_path=str(Path("tune").resolve()),
                callbacks=[MLflowLoggerCallback(os.environ["MLFLOW_TRACKING_URI"], experiment_name="overhead")],
                verbose=0,
            ),
        ).fit()


def observe(system: str, trials: int) -> list[Sample]:
    with tempfile.TemporaryDirectory() as work, open(f"{work}/log", "w") as log:
        root = str(Path(__file__).parent.parent)
        environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{work}/mlflow.db", "PYTHONPATH": root}
        code = f"from benchmarks.overhead import run_{system} as run; run({trials})"
        driver = subprocess.Popen([sys.executable, "-c", code], cwd=work, env=environment, stdout=log, stderr=log)
        process, samples = psutil.Process(driver.pid), []
        used: dict[int, float] = {}
        while driver.poll() is None:
            time.sleep(0.3)
            with contextlib.suppress(psutil.Error, sqlite3.Error):
                used |= {p.pid: sum(p.cpu_times()[:2]) for p in (process, *process.children(recursive=True))}
                with contextlib.closing(sqlite3.connect(f"file:{work}/mlflow.db?mode=ro", uri=True)) as store:
                    [(done,)] = store.execute("SELECT count(*) FROM runs WHERE status != 'RUNNING'")
                samples.append(Sample(done, time.monotonic(), sum(used.values()), process.memory_info().rss / 2**20))
        if driver.returncode:
            raise RuntimeError(Path(log.name).read_text()[-3000:])
        if system == "ours":
            started = time.monotonic()
            subprocess.run([sys.executable, "-m", "harness.report", "runs/overhead"], cwd=work, stdout=log, check=True)
            print(f"the report on {trials} trials took {time.monotonic() - started:.1f} s")
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--ours", type=int, default=1000, help="trials (default: %(default)s)")
    parser.add_argument("--plain", type=int, default=200, help="trials (default: %(default)s)")
    print("system  trials        wall ms  CPU ms  driver MiB")
    for system, trials in vars(parser.parse_args()).items():
        samples = observe(system, trials + WARM_UP)
        marks = [WARM_UP, *(mark for mark in (100, 200, 500, 1000) if mark <= trials)]
        reached = [next(sample for sample in samples if sample.trials >= mark) for mark in marks]
        for first, last in itertools.pairwise(reached):
            wall, cpu = (1000 * (last[field] - first[field]) / (last.trials - first.trials) for field in (1, 2))
            print(
                f"{system:<7} {first.trials:4} to {last.trials:4}  {wall:7.0f}  {cpu:6.0f}  {last.driver_mib:10.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
