"""Starting or joining Ray so that it contacts nothing, and leaving no process behind."""

import contextlib
import gc
import importlib.util
import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsrlm.utils.digests import Code, code_changes, read_code, running_code
from dsrlm.utils.environment import environment
from dsrlm.utils.errors import UserError
from harness.spec.resources import Capacity, Node, local_gpus, store_bytes, this_machine
from harness.tune.compat import disable_metadata_query
from harness.tune.reaper import MARK, reaping

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or Ray uploads the folder and rebuilds the environment
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # or older versions warn; a worker hides others' GPUs itself
    "RAY_worker_niceness": "0",  # or any other busy process on the machine starves the trials
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # The record replaces Tune's own logs, snapshots and handling of Ctrl-C.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "20",  # until a worker that does not stop is killed, and frees its slot
    "TUNE_MAX_PENDING_TRIALS_PG": "1000000000",  # the searcher counts the free slots itself
}
SILENT = {"logging_level": logging.ERROR, "log_to_driver": False}
LONGEST_TEMP_PATH = 24  # Ray's sockets lie below it, and a socket's whole path has about 107 bytes


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[Capacity]:
    os.environ.update(QUIET)
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # binds loopback, on Linux too; read at import
        if "RAY_AUTH_MODE" not in os.environ:  # older versions would let any user of this machine in
            os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))

    on_terminate = signal.getsignal(signal.SIGTERM)
    with contextlib.ExitStack() as stack:
        if address:
            stack.callback(_shut_down)
            _join(address)
        else:
            scratch = tempfile.mkdtemp(prefix="ray", dir=temp_root())
            stack.enter_context(reaping(scratch))
            stack.callback(_shut_down)
            _start(scratch)
        signal.signal(signal.SIGTERM, on_terminate)  # Ray has put its own in place
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        yield capacity()


def temp_root() -> str:
    """Windows has no /tmp, and no need of it, as Ray uses no socket files there."""
    usual = tempfile.gettempdir()
    return usual if sys.platform == "win32" or len(usual.encode()) <= LONGEST_TEMP_PATH else "/tmp"


def capacity() -> Capacity:
    import ray

    if MARK in os.environ:  # the study's own Ray, of whose machine more is known
        return [this_machine()]
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Node(int(node.get("CPU", 0)), int(node.get("GPU", 0)), int(node.get("memory", 0))) for node in resources]


def free_resources() -> tuple[float, float]:
    """The CPUs and GPUs that nothing holds, over all nodes."""
    import ray

    free = ray.available_resources()
    return free.get("CPU", 0), free.get("GPU", 0)


def is_alive(node_id: str) -> bool:
    import ray

    return any(node["Alive"] and node["NodeID"] == node_id for node in ray.nodes())


def check_nodes(paths: Sequence[str], modules: Sequence[str]) -> None:
    """Data and results travel through Ray. The code, and files that the trainer opens itself, must be on each node."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    source = environment()["code"].partition(",")[0]
    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get("CPU"):
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            task = ray.remote(_missing).options(num_cpus=0, scheduling_strategy=there)
            try:
                missing = ray.get(task.remote(paths, modules, source, running_code()))
            except ray.exceptions.RayTaskError as error:
                missing = [f"a working dsrlm ({str(error).strip().splitlines()[-1]})"]
            except ray.exceptions.RayError:  # the node has just died, and will get no trial
                continue
            if missing:
                raise UserError(
                    f"the node {node['NodeManagerAddress']} lacks {', '.join(missing)}. Put that on every node."
                )


def _missing(paths: Sequence[str], modules: Sequence[str], source: str, code: Code) -> list[str]:
    missing = [path for path in paths if not Path(path).exists()]
    missing += [module for module in modules if importlib.util.find_spec(module) is None]
    if read_code() != code:
        missing.append(f"the driver's code ({code_changes(code, read_code())})")
    elif environment()["code"].partition(",")[0] != source:
        missing.append("this version of dsrlm")
    return missing


def _shut_down() -> None:
    """Ray ends the process if one of its references is freed as it shuts down, and Tune leaves some in garbage."""
    import ray

    gc.freeze()
    try:
        ray.shutdown()
    finally:
        gc.unfreeze()


def _join(address: str) -> None:
    import ray

    try:
        if "://" in address:
            raise ValueError("that is the address of a dashboard or of Ray Client")
        if address != "auto":  # Ray itself would retry for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, **SILENT)
    except (OSError, ValueError) as error:
        raise UserError(
            f"cannot join Ray at {address} ({error}). Give --address HOST:PORT or auto, on a node of the cluster; "
            "or --address local, for a Ray of the study's own."
        ) from None


def _start(scratch: str) -> None:
    import ray

    # Ray's own counts miss SLURM's allocation, nested cgroups and MIG slices.
    node, (gpus, _) = this_machine(), local_gpus()
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.id for gpu in gpus)  # which Ray hands out one by one
    # Or Ray starts an idle worker of 40 MiB for each CPU, however few trials the memory holds.
    os.environ.update(RAY_prestart_worker_first_driver="0", RAY_enable_worker_prestart="0")
    sizes = {"num_cpus": node.cpus, "num_gpus": node.gpus, "_memory": node.memory, "object_store_memory": store_bytes()}
    disable_metadata_query()
    ray.init("local", **sizes, _temp_dir=scratch, **SILENT)
