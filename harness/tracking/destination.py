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


def ui_command() -> str:
    """How to see the runs. It works as printed, and holds no secret."""
    uri = tracking_uri()
    public = redact(uri)
    if is_server(uri):
        return "open " + re.sub(rf"(?<=://).*{re.escape(HIDDEN)}@", "", public).partition("?")[0]
    if is_databricks(uri):
        return "open Experiments in your Databricks workspace"
    has_secret = public != uri and "MLFLOW_TRACKING_URI" in os.environ
    return f"{MLFLOW_UI} --backend-store-uri " + ('"$MLFLOW_TRACKING_URI"' if has_secret else shlex.quote(uri))
