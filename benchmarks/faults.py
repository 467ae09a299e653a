"""Strikes a sweep's driver, workers, nodes, store, checkpoints and MLflow server at random, then audits each trial."""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.cluster import Cluster, busy_workers, cluster, free_port, is_alive, kill_tree, step_hook, wait_for
from dsrlm.plugins.loading import schema_of
from dsrlm.training import data
from dsrlm.training.loop import run_training
from dsrlm.training.types import TrialSpec
from dsrlm.utils.errors import UserError
from harness.record.storage import Record
from harness.record.types import Job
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
# From the moment that a file has its process's id as its name, a worker raises at every step.
BAD_WORKER = """
import os

def before_step(config, step):
    if os.path.exists(os.path.join(os.path.dirname(__file__), str(os.getpid()))):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
"""
SIGNALS = {f"driver {number.name}": number for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)}
ON_A_WORKER = ("killed worker", "stalled worker", "bad worker")
FAULTS = (*SIGNALS, *ON_A_WORKER, "killed node", "killed store", "damaged checkpoint", "tracking outage")
EARLY_SHARE = 0.25  # of the faults strike during start-up or recovery
STALL_SECONDS = 6


def trials(folder: Path) -> list[Job]:
    try:
        return Record(folder).select("trial")
    except UserError:  # the sweep has not got that far
        return []


@contextlib.contextmanager
def tracking_server(work: Path) -> Iterator[tuple[str, int]]:
    """Its address and process id."""
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--workers=1", f"--port={port}"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (work / "server.log").open("wb") as log:
        server = subprocess.Popen(
            [*command, "--backend-store-uri=sqlite:///mlflow.db"], cwd=work, env=environment, stdout=log, stderr=log
        )

    def answers() -> bool:
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
        return False

    try:
        wait_for(answers)
        yield f"http://127.0.0.1:{port}", server.pid
    finally:
        kill_tree(server.pid)
        server.wait()


class Ordeal:
    """One sweep on two nodes, and the faults that strike it."""

    def __init__(self, nodes: Cluster, work: Path, rng: random.Random, server: tuple[str, int] | None = None) -> None:
        self.nodes, self.work, self.rng, self.server = nodes, work, rng, server
        self.snapshots: list[list[Job]] = []  # the record after each fault, and at the end
        self.damaged: Counter[int] = Counter()  # checkpoints, by trial
        self.outage: threading.Timer | None = None
        (work / "spec.yaml").write_text(SPEC)
        nodes.environment |= step_hook(work / "hook", BAD_WORKER) | {"DSRLM_STALL_SECONDS": str(STALL_SECONDS)}
        nodes.environment["DSRLM_CHECKPOINT_SECONDS"] = "0"  # or these short trials would write none
        nodes.add_node(cpus=1)
        self.spare = nodes.add_node(cpus=1)
        self.driver = self._start(10_000)

    def run(self, faults: list[str]) -> None:
        try:
            for fault in faults:
                self._strike(fault)
                self.snapshots.append(trials(self.work / "out"))
                print(f"{len(self.snapshots):3} {fault:<19} {len(self.snapshots[-1])} trials", flush=True)
        finally:
            self.driver.kill()
            self.driver.wait()
            if self.outage:
                self.outage.join()
        if self._start(len(trials(self.work / "out")) + 2).wait() != 0:
            raise RuntimeError(self._log())
        self.snapshots.append(trials(self.work / "out"))

    def _strike(self, fault: str) -> None:
        early, before = self.rng.random() < EARLY_SHARE, self._progress()
        wait_for(lambda: self._progress() != before or early)
        time.sleep(self.rng.uniform(0, 8 if early and fault in SIGNALS else 1))
        if fault in SIGNALS:
            self._stop_driver(SIGNALS[fault])
            self.driver = self._start(10_000)
        elif fault in ON_A_WORKER:
            self._strike_worker(fault)
        elif fault == "killed node":
            kill_tree(self.spare.pid)
            self.spare = self.nodes.add_node(cpus=1)
        elif fault == "killed store":
            self._kill_store()
        elif fault == "damaged checkpoint":
            self._damage_checkpoint()
        else:
            self._suspend_server()

    def _strike_worker(self, fault: str) -> None:
        title = "ray::Worker" if fault == "killed worker" else "ray::Worker.train"
        workers: list[psutil.Process] = []
        while not workers:
            self._progress()
            workers = [w for node in (self.nodes.nodes[0], self.spare) for w in busy_workers(node.pid, title)]
        worker = self.rng.choice(workers)
        if fault == "bad worker":
            (self.work / "hook" / str(worker.pid)).touch()
        else:
            kill_tree(worker.pid, signal.SIGSTOP if fault == "stalled worker" else signal.SIGKILL)
        wait_for(lambda: not is_alive(worker))  # only the harness can end the first two
        (self.work / "hook" / str(worker.pid)).unlink(missing_ok=True)

    def _kill_store(self) -> None:
        while not (stores := busy_workers(self.nodes.nodes[0].pid, "ray::Mailbox")):
            self._progress()
        for store in stores:  # that of a killed driver may linger
            kill_tree(store.pid)

    def _damage_checkpoint(self) -> None:
        """While the driver is down, so that the checkpoint is needed."""
        checkpoints: list[Path] = []
        while not checkpoints:
            wait_for(lambda: self._progress() and self._needed_checkpoints())
            self._stop_driver(signal.SIGKILL)
            if checkpoints := self._needed_checkpoints():
                self._damage(self.rng.choice(checkpoints))
            self.driver = self._start(10_000)

    def _needed_checkpoints(self) -> list[Path]:
        """Those of running trials. A paused one may never go on."""
        running = [job for job in trials(self.work / "out") if job.state == "running" and job.saved_reports]
        paths = [f"out/trials/{job.number}/checkpoint-{len(job.saved_reports)}.safetensors" for job in running]
        return [self.work / path for path in paths if (self.work / path).exists()]

    def _damage(self, path: Path) -> None:
        self.damaged[int(path.parent.name)] += 1
        content = bytearray(path.read_bytes())
        place, how = self.rng.randrange(len(content) or 1), self.rng.choice(("delete", "truncate", "flip a bit"))
        if how == "delete" or not content:
            path.unlink()
        elif how == "truncate":
            path.write_bytes(content[:place])
        else:
            content[place] ^= 1
            path.write_bytes(content)

    def _suspend_server(self) -> None:
        """It hangs for a while, during which other faults strike."""
        assert self.server
        if self.outage:
            self.outage.join()
        kill_tree(self.server[1], signal.SIGSTOP)
        self.outage = threading.Timer(self.rng.uniform(5, 40), kill_tree, (self.server[1], signal.SIGCONT))
        self.outage.start()

    def _start(self, count: int) -> subprocess.Popen[bytes]:
        uri = self.server[0] if self.server else f"sqlite:///{self.work}/mlflow.db"
        options = ["--out=out", f"--trials={count}", f"--address={self.nodes.address}"]
        with (self.work / "driver.log").open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "harness.sweep", "spec.yaml", *options],
                cwd=self.work,
                env=self.nodes.environment | {"MLFLOW_TRACKING_URI": uri},
                stdout=log,
                stderr=log,
                preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the benchmark may run under nohup
            )

    def _stop_driver(self, number: int) -> None:
        self.driver.send_signal(number)
        if self.driver.wait(timeout=120) not in (130, -number):  # the latter, before it has set its handlers
            raise RuntimeError(f"an interrupted sweep exited with {self.driver.returncode}:\n{self._log()}")

    def _progress(self) -> int:
        if self.driver.poll() is not None:
            raise RuntimeError(f"the driver ended by itself:\n{self._log()}")
        time.sleep(0.2)
        return sum(len(job.reports) for job in trials(self.work / "out"))

    def _log(self) -> str:
        return (self.work / "driver.log").read_text()[-3000:]


def audit(ordeal: Ordeal) -> dict[str, int]:
    import mlflow

    final = ordeal.snapshots[-1]
    found = Counter(dict.fromkeys(("lost", "repeated", "mislabelled", "unlike an undisturbed run"), 0))
    for job in (job for snapshot in ordeal.snapshots for job in snapshot):
        found["lost"] += job.number >= len(final) or final[job.number].params != job.params
        # A report holds its CPU time, so one that was made again would differ. Only a damaged checkpoint excuses that.
        kept = job.reports if job.settled else job.saved_reports
        again = final[job.number].reports[: len(kept)] != kept
        found["repeated"] += again and (job.settled or not ordeal.damaged[job.number])
        found["mislabelled"] += not job.paused and job.state not in ("running", final[job.number].state)
    found["repeated"] += len(final) - len({str(job.params) for job in final})

    client = mlflow.MlflowClient(f"sqlite:///{ordeal.work}/mlflow.db")
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = client.search_runs(experiments, max_results=50_000)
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
        undisturbed = run_training(TrialSpec(job.settings, data.load(schema_of().validate(job.settings)).dataset))
        found["unlike an undisturbed run"] += any(
            result.report is None or result.report.metrics != report.metrics
            for report, result in zip(job.reports, undisturbed, strict=False)
        )
    return dict(found)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    faults = rng.sample([FAULTS[number % len(FAULTS)] for number in range(arguments.faults)], arguments.faults)
    work = Path(tempfile.mkdtemp(prefix="faults-"))
    print(f"in {work}", flush=True)
    with cluster() as nodes, tracking_server(work) as server:
        ordeal = Ordeal(nodes, work, rng, server)
        ordeal.run(faults)
    found = audit(ordeal)
    print(f"faults: {dict(Counter(faults))}")
    print(f"trials: {dict(Counter(job.state for job in ordeal.snapshots[-1]))}\n{found}")
    sys.exit(any(found.values()))


if __name__ == "__main__":
    main()
