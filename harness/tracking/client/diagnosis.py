"""Tells an outage from an error that waiting will not mend, and gives the latter its remedy."""

import re
import textwrap

import sqlalchemy.exc
from mlflow.exceptions import MlflowException

from dsrlm.utils.redaction import redact
from harness.tracking.values import StoreError

ANOTHER_STORE = "set MLFLOW_TRACKING_URI to another store"
CHECK_URI = "Set MLFLOW_TRACKING_URI to sqlite:///FILE, a database's URI or an MLflow server's http(s):// address."
ENCODE = "Check the host and port in MLFLOW_TRACKING_URI, and percent-encode any @ / # ? or : in its password or path."
LOG_IN = (
    "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN, "
    "to an account that may write to the experiment."
)
# MLflow wraps most errors as text, and each database driver has its own classes, so the words are what is left.
REMEDIES = {
    r"No module named": "Install that driver with pip; for psycopg2 the package is psycopg2-binary.",
    r"Can't load plugin|Invalid database|Could not parse|not in a valid JSON format": CHECK_URI,
    r"not a database|disk image is malformed": f"Move that file away, or {ANOTHER_STORE}.",
    r"read-?only|unable to open database|Permission denied|not permitted|Not a directory|Is a directory|File exists": (
        f"Make the store and its folder writable, or {ANOTHER_STORE}."
    ),
    r"\[Errno 2\]": f"Create that folder, or {ANOTHER_STORE}.",
    r"disk is full|No space left": f"Free some space, or {ANOTHER_STORE}.",
    r"authentication failed|Access denied|Login failed|no password supplied|pg_hba|command denied": (
        "Correct the user and password in MLFLOW_TRACKING_URI, or give that user the right to write."
    ),
    r'(database|role) ".*" does not exist|Unknown database': "Create it, or correct MLFLOW_TRACKING_URI.",
    r"CERTIFICATE_VERIFY_FAILED|TLS (CA )?certificate": (
        "Check the certificates that MLFLOW_TRACKING_SERVER_CERT_PATH and MLFLOW_TRACKING_CLIENT_CERT_PATH name."
    ),
    r"WRONG_VERSION_NUMBER|record layer failure": "If the server has no TLS, write http:// in MLFLOW_TRACKING_URI.",
    r"Databricks credential|default auth": "Set DATABRICKS_HOST and DATABRICKS_TOKEN.",
    r"in header value": "Remove the line break or leading space from MLFLOW_TRACKING_TOKEN.",
}
TRY_LATER = (408, 409, 425, 429, 499)


def diagnose(error: BaseException) -> StoreError:
    if isinstance(error, StoreError):
        return StoreError(_one_line(error.cause), error.remedy)
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    # The innermost error has the cause without the URL or the SQL statement around it.
    cause = _one_line(str(chain[-1]) or type(chain[-1]).__name__)
    status = error.get_http_status_code() if isinstance(error, MlflowException) else 500
    if status in (401, 403):
        return StoreError(cause, LOG_IN)
    answered_by_server = len(chain) == 1 and re.search(r"failed with error code|^[A-Z_]+: ", str(error))
    if answered_by_server and status >= 500:
        return StoreError(cause)  # whatever its words, the trouble is the server's
    for pattern, remedy in REMEDIES.items():
        if re.search(pattern, str(chain[-1]), re.IGNORECASE):
            return StoreError(cause, remedy)
    if any(isinstance(link, sqlalchemy.exc.DBAPIError | sqlalchemy.exc.TimeoutError) for link in chain):
        return StoreError(cause)
    if status == 404 and answered_by_server:
        return StoreError(cause, CHECK_URI)
    if (status < 500 and status not in TRY_LATER) or isinstance(error, ValueError | sqlalchemy.exc.ArgumentError):
        return StoreError(cause, f"Mend that, or {ANOTHER_STORE}.")
    return StoreError(cause)


def _one_line(text: str) -> str:
    """Redacted first, as a secret that was cut in two would not be found."""
    return textwrap.shorten(redact(text), 240, placeholder=" ...").rstrip(".")
