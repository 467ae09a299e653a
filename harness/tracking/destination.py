"""Where a study's runs go, as MLflow's environment variables say."""

import os
import re
import shlex
import urllib.parse
from pathlib import Path

from dsrlm.utils.errors import UserError
from dsrlm.utils.redaction import HIDDEN, redact

# Without these, MLflow contacts its makers. It reads them when it is first imported.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
MLFLOW_UI = " ".join(f"{name}={value}" for name, value in OFFLINE.items()) + " mlflow ui"
UI_PORT = 5000  # MLflow's default
TIMEOUT_SECONDS = 10


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "").strip() or sqlite_uri(Path("mlflow.db").resolve())


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + urllib.parse.quote(str(path))


def is_server(uri: str) -> bool:
    return uri.lower().startswith(("http://", "https://"))


def is_databricks(uri: str) -> bool:
    return uri.partition("://")[0] == "databricks"


def timeout_seconds() -> int:
    """How long a study waits for one answer from the store."""
    text = os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT") or str(TIMEOUT_SECONDS)
    if not text.isdecimal() or int(text) < 1:
        raise UserError(f"MLFLOW_HTTP_REQUEST_TIMEOUT is {text!r}. Set it to a whole number of seconds, from 1 up.")
    return int(text)


def ui_commands(view_path: str | None) -> list[str]:
    """How to see the runs, in the study's view if the store has that. They work as printed, and hold no secret."""
    uri = tracking_uri()
    if is_server(uri):
        address = re.sub(rf"(?<=://).*{re.escape(HIDDEN)}@", "", redact(uri)).partition("?")[0]
        return [f"open {address.rstrip('/')}{view_path or ''}"]
    if is_databricks(uri):
        return ["open Experiments in your Databricks workspace"]
    start = f"{MLFLOW_UI} --backend-store-uri " + ('"$MLFLOW_TRACKING_URI"' if _has_secret(uri) else shlex.quote(uri))
    port = os.environ.get("MLFLOW_PORT") or UI_PORT
    return [start, f"then open http://127.0.0.1:{port}{view_path}"] if view_path else [start]


def load_command(model_id: str) -> str:
    uri = tracking_uri()
    choose_store = "" if _has_secret(uri) else f"mlflow.set_tracking_uri({uri!r}); "
    return f"in Python: import mlflow; {choose_store}model = mlflow.pyfunc.load_model('models:/{model_id}')"


def _has_secret(uri: str) -> bool:
    return redact(uri) != uri and "MLFLOW_TRACKING_URI" in os.environ
