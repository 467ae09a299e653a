"""A researcher's script, with no __main__ guard, that test_interface.py runs in a folder with a copy of `workplace`."""

import contextlib
import io
import ipaddress
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import psutil
import pytest
import ray

import harness
from benchmarks.cluster import wait_for
from dsrlm.utils.files import read_mapping

LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
BASE = {
    "data": {"task": "custom", "path": Path("workplace"), "program": Path("workplace/program.dsr")},
    "model.backbone": "none",
    "train.epochs": numpy.int64(2),
}
SWEEP = {"name": "mine", "base": BASE, "space": {"optim.rule_lr": numpy.array([0.01, 0.03, 0.1])}}


def state_of_process():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    loggers = [(logger.level, list(logger.handlers)) for logger in (logging.root, logging.getLogger("ray"))]
    return handlers, loggers, dict(os.environ), sys.stdout, sys.stderr, Path.cwd(), set(psutil.Process().children())


def listening():
    addresses = set()
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            addresses |= {one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"}
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in addresses}


signal.signal(signal.SIGTERM, lambda *_: None)
own_child = subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE)
threads = ThreadPoolExecutor()

# From a thread, with Ray imported but not started. Nothing that the study inherits keeps its Ray on loopback.
del os.environ[LOOPBACK]
before, addresses = state_of_process(), set()
sweep = threads.submit(harness.run_sweep, SWEEP, Path("out"), trials=numpy.int64(1))
wait_for(lambda: addresses.update(listening()) or sweep.done())
assert sweep.result().best_config == read_mapping(Path("out/best.yaml"))
assert addresses and all(address.is_loopback for address in addresses), addresses
assert state_of_process() == before and not ray.is_initialized()
os.environ[LOOPBACK] = "0"


@ray.remote
class Actor:
    def pid(self):
        return os.getpid()


# Beside the user's Ray, whose one CPU is taken at first.
ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=100_000_000)
bystander, hog = Actor.options(num_cpus=0).remote(), Actor.options(num_cpus=1).remote()
pid, _ = ray.get([bystander.pid.remote(), hog.pid.remote()])
before = state_of_process()
with contextlib.redirect_stdout(io.StringIO()) as printed:
    sweep = threads.submit(harness.run_sweep, SWEEP, "out", trials=2)
    wait_for(lambda: "Waiting for 1 CPU" in printed.getvalue() or sweep.done())
    ray.kill(hog)
    study = sweep.result()
assert "It uses your Ray at 127.0.0.1" in printed.getvalue() and "Waiting for 1 CPU" in printed.getvalue()
assert [trial.state.name for trial in study.optuna.trials] == ["COMPLETE", "COMPLETE"]

with contextlib.redirect_stdout(io.StringIO()) as printed:
    spec = {"name": "arms", "base": BASE, "arms": {"NA": {"optim.rule_lr": 0.1}, "1": {"train.batch_size": 7}}}
    spec["arms"]["=slow"] = {"optim.rule_lr": 0.001}
    harness.run_ablation(spec, seeds=1, settings={"train": {"epochs": 1}}, verbose=False)
assert not printed.getvalue()
assert state_of_process() == before and ray.get(bystander.pid.remote()) == pid
ray.shutdown()

# A later call reads its files anew.
rows = Path("workplace/train.jsonl")
rows.write_text(rows.read_text().partition("\n")[2])
with pytest.raises(harness.UserError, match="the training rows changed"):
    harness.run_sweep(SWEEP, "out", dry_run=True)
assert own_child.poll() is None
