"""A Ray cluster of real processes on loopback, for the fault benchmark and the tests.

All its nodes have one address. So a driver joins the head only on a Ray that prefers the head, which 2.52 does not.
"""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from harness.tune.cluster import QUIET

# `ray start`, without the API server, which would ask the cloud metadata addresses.
# The variable that keeps Ray on loopback also makes the command refuse a second node, so only that check is lifted.
RAY_START = """
from types import SimpleNamespace
from ray.scripts import scripts
from harness.tune.compat import disable_metadata_query
disable_metadata_query()
scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
scripts.main()
"""


# Runs first in every Python process, and makes the trainer call `before_step`.
STEP_HOOK = """
import importlib.machinery, sys

class AfterImport:
    def find_spec(self, name, path, target=None):
        if name == "dsrlm.training.trainer":
            spec = importlib.machinery.PathFinder.find_spec(name, path)
            spec.loader.exec_module = lambda module, run=spec.loader.exec_module: (run(module), hook(module.Trainer))
            return spec

def hook(Trainer):
    train_step = Trainer.train_step
    Trainer.train_step = lambda trainer, step: (before_step(trainer.config, step), train_step(trainer, step))[1]

sys.meta_path.insert(0, AfterImport())
"""


def step_hook(folder: Path, source: str) -> dict[str, str]:
    """Environment variables that plant a fault in every training. `source` defines before_step(config, step)."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(STEP_HOOK + source)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def wait_for(condition: Callable[[], object], seconds: float = 240) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


def kill_tree(pid: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in (*psutil.Process(pid).children(recursive=True), psutil.Process(pid)):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def busy_workers(pid: int, title: str = "ray::Worker") -> list[psutil.Process]:
    """The Tune workers below a process. Ray adds the running method to a worker's title."""
    workers = []
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(title):
                workers.append(process)
    return workers


class Cluster:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.address = scratch, f"127.0.0.1:{free_port()}"
        self.nodes: list[subprocess.Popen[bytes]] = []
        self.environment = {
            **os.environ,
            **QUIET,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_initial_delay_ms": "1000",
        }

    def add_node(self, cpus: int, gpus: int = 0, hide: Path | None = None) -> subprocess.Popen[bytes]:
        """The first is the head. A node sees an empty folder in place of `hide`, which takes root."""
        role = ["--address", self.address]
        if not self.nodes:
            role = ["--head", "--port", self.address.partition(":")[2], "--temp-dir", str(self.scratch)]
        ports = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
        sizes = [f"--num-cpus={cpus}", f"--num-gpus={gpus}", "--object-store-memory=200000000"]
        command = [sys.executable, "-u", "-c", RAY_START, "start", "--block", *role, *ports, *sizes]
        if hide:
            command = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(hide), *command]
        log = self.scratch / f"node-{len(self.nodes)}.log"
        with log.open("wb") as output:
            node = subprocess.Popen(command, env=self.environment, cwd=self.scratch, stdout=output, stderr=output)
        self.nodes.append(node)
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        if node.poll() is not None:
            raise RuntimeError(log.read_text())
        return node


@contextlib.contextmanager
def cluster() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        running = Cluster(Path(scratch))
        try:
            yield running
        finally:
            for node in running.nodes:
                if node.poll() is None:
                    kill_tree(node.pid)
                node.wait()
