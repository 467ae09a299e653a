"""Kills a sweep's driver, workers and nodes at random moments, then audits every trial."""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness.record import Job, Record

from benchmarks.cluster import Cluster, busy_workers, cluster, kill_tree
from dsrlm.errors import UserError
from dsrlm.settings import validate
from harness import data
from harness.execution.training import Assignment, run_training
from harness.tracking.runs import STATUS

SPEC = """
name: faults
base:
  data: {path: generated, rows: 300, eval_rows: 8}
  model: {backbone: none}
  rules: {samples: 200}
  train: {epochs: 3, validations: 3}
space:
  optim.rule_lr: {low: 1e-3, high: 1e-1, log: true}
"""
SIGNALS = {"driver SIGINT": signal.SIGINT, "driver SIGTERM": signal.SIGTERM, "driver SIGKILL": signal.SIGKILL}
FAULTS = (*SIGNALS, "driver SIGKILL", "worker", "worker", "node", "node")
EARLY_SHARE = 0.25  # of the faults strike during start-up or recovery


def trials(folder: Path) -> list[Job]:
    try:
        return Record(folder).select("trial")
    except UserError:  # the sweep has not got that far
        return []


def disturb(nodes: Cluster, work: Path, faults: list[str], rng: random.Random) -> list[list[Job]]:
    """Runs the sweep to its end under the faults. The record as it stood after each, and at the end."""
    (work / "spec.yaml").write_text(SPEC)
    environment = nodes.environment | {"MLFLOW_TRACKING_URI": f"sqlite:///{work}/mlflow.db"}

    def start(count: int) -> subprocess.Popen[bytes]:
        command = [
            sys.executable,
            "-m",
            "harness.sweep",
            "spec.yaml",
            "--out=out",
            f"--trials={count}",
            f"--address={nodes.address}",
        ]
        with (work / "driver.log").open("ab") as log:
            return subprocess.Popen(command, cwd=work, env=environment, stdout=log, stderr=log)

    def progress() -> int:
        return sum(len(job.reports) for job in trials(work / "out"))

    nodes.add_node(cpus=1)
    spare = nodes.add_node(cpus=1)
    driver, snapshots = start(10_000), []
    try:
        for fault in faults:
            early, before = rng.random() < EARLY_SHARE, progress()
            while True:
                workers = [worker for node in (nodes.nodes[0], spare) for worker in busy_workers(node.pid)]
                if driver.poll() is not None:
                    raise RuntimeError(f"the driver ended by itself:\n{(work / 'driver.log').read_text()[-3000:]}")
                if (early or progress() > before) and (workers or fault != "worker"):
                    break
                time.sleep(0.2)
            time.sleep(rng.uniform(0, 8 if early and fault in SIGNALS else 1))
            if fault in SIGNALS:
                driver.send_signal(SIGNALS[fault])
                if driver.wait(timeout=120) == 0:
                    raise RuntimeError("an interrupted sweep exited with 0")
                driver = start(10_000)
            elif fault == "worker":
                kill_tree(rng.choice(workers).pid)
            else:
                kill_tree(spare.pid)
                spare = nodes.add_node(cpus=1)
            snapshots.append(trials(work / "out"))
            print(f"{len(snapshots):3} {fault:<15} {len(snapshots[-1])} trials", flush=True)
    finally:
        driver.kill()
        driver.wait()
    if start(len(trials(work / "out")) + 2).wait() != 0:
        raise RuntimeError((work / "driver.log").read_text()[-3000:])
    return [*snapshots, trials(work / "out")]


def audit(work: Path, snapshots: list[list[Job]]) -> dict[str, int]:
    import mlflow

    final = snapshots[-1]
    found = Counter(dict.fromkeys(("lost", "repeated", "mislabelled", "unlike an undisturbed run"), 0))
    for job in (job for snapshot in snapshots for job in snapshot):
        # A report holds its CPU time, so one that was made again would differ.
        found["lost"] += job.number >= len(final) or final[job.number].params != job.params
        found["repeated"] += final[job.number].reports[: len(job.reports)] != job.reports
        found["mislabelled"] += job.state not in ("running", final[job.number].state)
    found["repeated"] += len(final) - len({str(job.params) for job in final})

    client = mlflow.MlflowClient(f"sqlite:///{work}/mlflow.db")
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    found["mislabelled"] += sum(run.info.status == "RUNNING" for run in runs)
    for job in final:
        own = [run for run in runs if run.data.tags["key"] == job.key]
        found["lost"] += not own
        found["repeated"] += len(own) > 1
        found["mislabelled"] += job.state not in ("complete", "pruned") or any(
            (run.info.status, run.data.tags["state"], run.data.metrics["score"])
            != (STATUS[job.state], job.state, job.score)
            or len(client.get_metric_history(run.info.run_id, "val/accuracy")) != len(job.reports)
            for run in own
        )
        again = run_training(Assignment(job.settings, data.dataset(validate(job.settings).data)))
        found["unlike an undisturbed run"] += any(
            outcome.report is None or outcome.report.metrics != report.metrics
            for report, outcome in zip(job.reports, again, strict=False)
        )
    return dict(found)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    faults = rng.choices(FAULTS, k=arguments.faults)
    work = Path(tempfile.mkdtemp(prefix="faults-"))
    with cluster() as nodes:
        snapshots = disturb(nodes, work, faults, rng)
    found = audit(work, snapshots)
    print(f"faults: {dict(Counter(faults))}")
    print(f"trials: {dict(Counter(job.state for job in snapshots[-1]))}, in {work}\n{found}")
    sys.exit(any(found.values()))


if __name__ == "__main__":
    main()
