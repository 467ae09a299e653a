"""The checkpoints' share of a training's time, and the peak memory of all of a command's processes together.

Two trials run at once on the CPU, with a RoBERTa-base that has 0 and 6 frozen layers, unless --set says otherwise.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import psutil

from benchmarks.cluster import step_hook
from dsrlm.utils.files import dump_yaml

BASE = {"model.backbone": "FacebookAI/roberta-base", "train.device": "cpu", "train.epochs": 1}
SEARCH = {"search": {"trials": 2, "pruner": "none"}, "resources": {"cpus": 1, "gpus": 0}}
# A checkpoint's time is all that its training waits for: the dump, the transfer, the write and the record.
HOOK = """
import contextlib, os, time

def log(kind, value):
    with open(os.path.join(os.path.dirname(__file__), "log"), "a") as file:
        print(os.getpid(), kind, value, file=file)

def before_step(config, step):
    from dsrlm.training.pacing import Pacer

    @contextlib.contextmanager
    def timing(pacer, timing=Pacer.timing):
        started = time.time()
        with timing(pacer):
            yield
        log("checkpoint", time.time() - started)

    def is_due(*arguments, is_due=Pacer.is_due):
        started, due = time.time(), is_due(*arguments)
        log("pacing", time.time() - started)
        return due

    if not hasattr(Pacer, "logs"):
        Pacer.timing, Pacer.is_due, Pacer.logs = timing, is_due, True
    log("step", time.time())
"""


def memory(pid: int) -> Counter[str]:
    """Bytes of PSS, which counts shared pages once, by the kind of process."""
    found: Counter[str] = Counter()
    with contextlib.suppress(psutil.Error):
        for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                title = " ".join(process.cmdline())
                kinds = {"ray::Worker": "workers", "harness.driver": "driver", "harness.tracking": "MLflow"}
                kind = next((kind for sign, kind in kinds.items() if sign in title), "Ray")
                found["command" if process.pid == pid else kind] += process.memory_full_info().pss
    return found


def watch(command: list[str], work: Path, checkpoints: int) -> Counter[str]:
    """The peak. It sends SIGTERM once that many checkpoints have been timed, unless that is 0."""
    environment = os.environ | step_hook(work / "hook", HOOK) | {"MLFLOW_TRACKING_URI": f"sqlite:///{work}/mlflow.db"}
    process, peak = subprocess.Popen(command, env=environment), Counter[str]()
    log = work / "hook/log"
    while process.poll() is None:
        peak = max(peak, memory(process.pid), key=Counter.total)
        if checkpoints and log.exists() and log.read_text().count("checkpoint") >= checkpoints:
            process.send_signal(signal.SIGTERM)
            checkpoints = 0
        time.sleep(0.2)
    if process.returncode not in (0, 130):
        sys.exit(process.returncode)
    return peak


def show_shares(log: Path) -> None:
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for pid, kind, value in map(str.split, log.read_text().splitlines()):
        values[pid][kind].append(float(value))
    for pid, own in values.items():
        seconds, waited = own["step"][-1] - own["step"][0], sum(own["checkpoint"] + own["pacing"])
        print(
            f"process {pid}: {seconds:.0f} s from its first step to its last; "
            f"{len(own['checkpoint'])} timed checkpoints took {waited:.2f} s, or {waited / seconds:.2%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.checkpoints", description=__doc__)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a trainer setting")
    parser.add_argument("--space", nargs="+", default=["model.frozen_layers", "0", "6"], help="a key and its values")
    parser.add_argument("--stop-after", type=int, default=0, metavar="N", help="interrupt it after N checkpoints")
    parser.add_argument("--resume", action="store_true", help="then run it again, to its end")
    parser.add_argument("--alone", action="store_true", help="one dsrlm.train, in place of the sweep")
    arguments = parser.parse_args()
    key, *values = arguments.space
    spec = {"name": "checkpoints", "base": BASE, "space": {key: list(map(int, values))}, **SEARCH}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "spec.yaml").write_text(dump_yaml(BASE | {"train.threads": 1} if arguments.alone else spec))
        command = [sys.executable, "-m", "dsrlm.train" if arguments.alone else "harness.sweep", f"{work}/spec.yaml"]
        command += [f"--out={work}/out", *(f"--set={setting}" for setting in arguments.set)]
        peaks = [watch(command, work, checkpoints) for checkpoints in [arguments.stop_after] + [0] * arguments.resume]
        show_shares(work / "hook/log")
    for peak in peaks:
        parts = ", ".join(f"{kind} {size / 2**30:.2f}" for kind, size in peak.most_common())
        print(f"peak memory: {peak.total() / 2**30:.2f} GiB ({parts})")


if __name__ == "__main__":
    main()
