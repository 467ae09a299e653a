"""Which code and machine produced a result."""

import functools
import hashlib
import importlib.metadata
import os
import platform
import shutil
import subprocess
from pathlib import Path

PACKAGES = ("dsrlm", "torch", "transformers", "numba", "ray", "optuna", "mlflow")


@functools.cache
def environment() -> dict[str, str]:
    installed = {
        d.metadata["Name"]: d.version for name in PACKAGES for d in importlib.metadata.distributions(name=name)
    }
    hardware = f"{platform.machine()}, {os.cpu_count()} cores"
    return {"code": _code_version(), "python": platform.python_version(), **installed, "hardware": hardware}


def _code_version() -> str:
    """A hash of the source, which a wheel has too; in a checkout, the commit as well."""
    root = Path(__file__).parents[2]
    sources = sorted(file for package in ("dsrlm", "harness") for file in (root / package).rglob("*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:12]
    if not (root / ".git").exists() or not shutil.which("git"):
        return f"source {digest}"
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=root, capture_output=True, text=True)
    return f"source {digest}, commit {commit.stdout.strip()}"
