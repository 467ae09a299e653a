"""Chooses a study's experiment."""

import os
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment as MlflowExperiment
from mlflow.exceptions import MlflowException

from harness.tracking.client.relocation import ARTIFACTS
from harness.tracking.client.store import check_login
from harness.tracking.destination import is_databricks
from harness.tracking.values import Experiment, StoreError


def choose_experiment(
    client: MlflowClient, database: Path | None, study_name: str, study_id: str, last_id: str | None
) -> Experiment:
    """The one that the environment names, or else the one that has the study's runs, or else the study's name."""
    name, asked_id = os.environ.get("MLFLOW_EXPERIMENT_NAME"), os.environ.get("MLFLOW_EXPERIMENT_ID")
    try:
        if asked_id:
            name = _name_of(client, asked_id, name)
        last = _by_id(client, last_id) if last_id and not name else None
        if last and client.search_runs([last.experiment_id], f"tags.study = '{study_id}'", max_results=1):
            name = last.name
        return _by_name(client, database, name or study_name)
    except MlflowException as error:
        if error.error_code == "INTERNAL_ERROR" and hasattr(error, "json"):
            check_login(client.tracking_uri, name or study_name)
        raise


def _name_of(client: MlflowClient, asked_id: str, asked_name: str | None) -> str:
    found = _by_id(client, asked_id)
    if found is None:
        raise StoreError(f"it has no experiment with the id {asked_id}", "Correct or unset MLFLOW_EXPERIMENT_ID.")
    if asked_name and asked_name != found.name:
        raise StoreError(
            f"the experiment with the id {asked_id} is {found.name}, not {asked_name}",
            "Unset MLFLOW_EXPERIMENT_ID or MLFLOW_EXPERIMENT_NAME.",
        )
    return str(found.name)


def _by_id(client: MlflowClient, experiment_id: str) -> MlflowExperiment | None:
    try:
        return client.get_experiment(experiment_id)
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            return None
        raise


def _by_name(client: MlflowClient, database: Path | None, asked: str) -> Experiment:
    if is_databricks(client.tracking_uri) and not asked.startswith("/"):
        raise StoreError(
            "an experiment's name on Databricks is a path",
            "Set MLFLOW_EXPERIMENT_NAME to one, such as /Users/you@example.com/dsrlm.",
        )
    name, copy = asked, 1
    while (found := client.get_experiment_by_name(name)) and found.lifecycle_stage != "active":
        copy += 1  # a deleted experiment's name can be neither reused nor logged to
        name = f"{asked} ({copy})"
    experiment_id = found.experiment_id if found else _create(client, database, name)
    return Experiment(experiment_id, name, asked if name != asked else None)


def _create(client: MlflowClient, database: Path | None, name: str) -> str:
    try:
        return client.create_experiment(name, (database.parent / ARTIFACTS).as_uri() if database else None)
    except MlflowException as error:
        # Another study that started at the same moment may have been first.
        if error.error_code == "RESOURCE_ALREADY_EXISTS" and (found := client.get_experiment_by_name(name)):
            return str(found.experiment_id)
        raise
