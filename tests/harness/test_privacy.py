"""With none of the remedies in its environment, a sweep listens on loopback only and contacts nothing."""

import contextlib
import ipaddress
import os
import subprocess
import sys

import psutil
import pytest

from benchmarks.cluster import kill_tree, wait_for
from tests.helpers import GRAPH_SWEEP, start

# Runs first in every Python process, and stops a look-up or connection before it is made.
GUARD = """
import os, socket, sys
LOCAL = {None, "", "localhost", "127.0.0.1", "::1", "::ffff:127.0.0.1", socket.gethostname()}

def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if host not in LOCAL:
        with open(os.environ["GUARD_LOG"], "a") as log:
            print("blocked", host, file=log)
        raise OSError(f"blocked: {host}")

sys.addaudithook(guard)
with open(os.environ["GUARD_LOG"], "a") as log:
    print("guarding", " ".join(sys.orig_argv)[:200].replace("\\n", " "), file=log)
"""


@pytest.fixture
def guarded(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    (tmp_path / "home").mkdir()
    # CI and pytest switch MLflow's telemetry off by their mere presence.
    plain = {key: os.environ[key] for key in ("PATH", "LANG", "DSRLM_DATA_DIR") if key in os.environ}
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    return plain | {"HOME": str(tmp_path / "home"), "PYTHONPATH": paths, "GUARD_LOG": str(tmp_path / "log")}


def test_a_sweep_contacts_nothing_and_listens_on_loopback(tmp_path, guarded, tiny):
    spec = GRAPH_SWEEP.replace("backbone: none", f"backbone: {tiny['bert']}").replace("epochs: 2", "epochs: 0.2")
    (tmp_path / "spec.yaml").write_text(spec)
    driver = start("harness.sweep", "spec.yaml", "--trials", 1, cwd=tmp_path, env=guarded)
    listening = set()

    def look():
        with contextlib.suppress(psutil.Error):
            for process in (psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)):
                listening.update(
                    (c.laddr.ip, process.name()) for c in process.net_connections() if c.status == "LISTEN"
                )
        return driver.poll() is not None

    wait_for(look)
    assert driver.returncode == 0, driver.stdout.read()
    log = (tmp_path / "log").read_text()
    assert "default_worker.py" in log and "blocked" not in log
    assert listening and not [
        entry for entry in listening if not ipaddress.ip_address(entry[0].removeprefix("::ffff:")).is_loopback
    ]
    assert not (tmp_path / "home/ray_bootstrap_config.yaml").exists()


@pytest.mark.skipif(
    any(name != "lo" for name, s in psutil.net_if_stats().items() if s.isup), reason="runs only with no network"
)
def test_the_guard_catches_plain_ray_asking_for_metadata(tmp_path, guarded):
    code = "import ray, time; ray.init('local', num_cpus=0, include_dashboard=False); time.sleep(300)"
    plain = subprocess.Popen([sys.executable, "-c", code], env=guarded | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"})
    try:
        wait_for(lambda: (tmp_path / "log").exists() and "blocked 169.254" in (tmp_path / "log").read_text(), 90)
        assert plain.poll() is None
    finally:
        kill_tree(plain.pid)
        plain.wait()
