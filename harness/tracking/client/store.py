"""Opens a store. It looks first, as MLflow retries a faulty database for minutes and migrates an old one unasked."""

import os
import re
import urllib.parse
from pathlib import Path

import filelock
import mlflow
import mlflow.store.tracking.sqlalchemy_store  # slow to import, which must not count as the store's delay
import sqlalchemy
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow.environment_variables import MLFLOW_ALLOW_FILE_STORE
from mlflow.exceptions import MlflowException
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from dsrlm.utils.redaction import HIDDEN, redact
from harness.tracking.client.diagnosis import ANOTHER_STORE, CHECK_URI, ENCODE, LOG_IN
from harness.tracking.destination import is_databricks, is_server, sqlite_uri
from harness.tracking.values import StoreError


def sqlite_file(uri: str) -> Path | None:
    if _engine_of(uri) != "sqlite":
        return None
    url = _database_url(uri)
    if url.database in (None, "", ":memory:"):
        raise StoreError("a database in memory would lose every run", CHECK_URI)
    return None if "uri" in url.query else Path(str(url.database)).resolve()


def create_if_absent(database: Path) -> None:
    """Built aside and then renamed: MLflow's migrations survive neither a kill nor a second process."""
    if _has_content(database):
        return
    database.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(database.with_name(f".{database.name}.lock")):
        if _has_content(database):
            return
        partial = database.with_name(f".{database.name}.new")
        partial.unlink(missing_ok=True)
        for suffix in ("-journal", "-wal", "-shm"):  # SQLite would apply a deleted database's journal to this one
            Path(f"{partial}{suffix}").unlink(missing_ok=True)
            Path(f"{database}{suffix}").unlink(missing_ok=True)
        mlflow.MlflowClient(sqlite_uri(partial))
        os.replace(partial, database)


def open_store(uri: str) -> mlflow.MlflowClient:
    if is_server(uri):
        _check_address(uri)
    elif _engine_of(uri) in DATABASE_ENGINES:
        _check_schema(uri)
    elif _is_folder(uri) and not MLFLOW_ALLOW_FILE_STORE.get():
        raise StoreError(
            "that names a folder, and MLflow no longer keeps runs in plain files",
            "Set MLFLOW_TRACKING_URI to sqlite:///mlflow.db (`mlflow migrate-filestore` moves old runs there) or to a "
            "server's http(s):// address. To keep the folder, set MLFLOW_ALLOW_FILE_STORE=true.",
        )
    try:
        return mlflow.MlflowClient(uri)
    except MlflowException as error:
        if type(error).__name__.startswith("Unsupported"):  # the class is private
            raise StoreError("MLflow does not know this scheme", CHECK_URI) from None
        raise


def check_login(uri: str, experiment: str) -> None:
    """MLflow drops the status of an answer in JSON that is not its own, such as a gateway's 401."""
    if is_server(uri):
        endpoint, query = "/api/2.0/mlflow/experiments/get-by-name", {"experiment_name": experiment}
        answer = http_request(get_default_host_creds(uri), endpoint, "GET", raise_on_status=False, params=query)
        if answer.status_code in (401, 403):
            raise StoreError(f"the server answered {answer.status_code} {answer.reason}", LOG_IN)


def _has_content(database: Path) -> bool:
    return database.exists() and (database.is_dir() or database.stat().st_size > 0)


def _is_folder(uri: str) -> bool:
    return uri.startswith("file:") or not (re.match(r"[a-zA-Z][\w+.-]+:", uri) or is_databricks(uri))


def _engine_of(uri: str) -> str:
    return uri.partition(":")[0].partition("+")[0] if ":" in uri else ""


def _database_url(uri: str) -> sqlalchemy.URL:
    try:
        url = sqlalchemy.make_url(uri)
    except (ValueError, sqlalchemy.exc.ArgumentError):
        raise StoreError("it is not a valid URI", CHECK_URI if uri.startswith("sqlite") else ENCODE) from None
    _check_host(uri, url.host or "")
    return url


def _check_address(uri: str) -> None:
    try:
        parts = urllib.parse.urlsplit(uri)
        host = parts.hostname if parts.port != 0 else None  # reading a faulty port raises
    except ValueError:
        host = None
    if not host or " " in host:
        raise StoreError("it is not a valid address", ENCODE)
    _check_host(uri, host)


def _check_host(uri: str, host: str) -> None:
    """With a bare @, / or # in a password, a part of it would be looked up as the host, and shown in the error."""
    address = re.sub(r"\?\w+=.*", "", uri)
    after_password = address.rpartition("@")[2].lstrip("[").lower()
    if f"{HIDDEN}@" in redact(address) and not after_password.startswith(host.lower()):
        raise StoreError("it is not clear where its password ends", ENCODE)


def _check_schema(uri: str) -> None:
    engine = sqlalchemy.create_engine(_database_url(uri), poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        found = MigrationContext.configure(connection).get_current_revision()
    migrations = ScriptDirectory(str(Path(mlflow.__file__).parent / "store" / "db_migrations"))
    if found in (None, migrations.get_current_head()):
        return
    upgrade = "`mlflow db upgrade URI` with the store's URI"
    if found in {script.revision for script in migrations.walk_revisions()}:
        raise StoreError(
            f"its schema is older than MLflow {mlflow.__version__}'s",
            f"Back it up and run {upgrade}, or {ANOTHER_STORE}.",
        )
    raise StoreError(
        f"MLflow {mlflow.__version__} does not know its schema, {found}",
        f"If a newer MLflow wrote it, upgrade mlflow. If an older one did, run {upgrade}. Or {ANOTHER_STORE}.",
    )
