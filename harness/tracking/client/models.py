"""Keeps one logged model for a study: its winner."""

import tempfile
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, LoggedModelStatus

from harness.tracking.values import Model

DATA = "training"  # the folder of the training's own files, in the model's


def find_model(client: MlflowClient, experiment_id: str, study_id: str, model: Model) -> LoggedModel | None:
    """Only one that has all its files counts."""
    for logged in _models_of(client, experiment_id, study_id):
        if logged.status == LoggedModelStatus.READY and logged.tags.get("fingerprint") == model.fingerprint:
            return logged
    return None


def log_model(client: MlflowClient, experiment_id: str, study_id: str, run_id: str, model: Model) -> None:
    """Any step may be the last before a kill, and the next call goes on from there."""
    logged = find_model(client, experiment_id, study_id, model)
    if logged is None:
        for other in _models_of(client, experiment_id, study_id):
            if other.status != LoggedModelStatus.READY:
                client.delete_logged_model(other.model_id)
        tags = {"study": study_id, "fingerprint": model.fingerprint}
        logged = client.create_logged_model(experiment_id, model.name, run_id, tags)
        with tempfile.TemporaryDirectory() as scratch:
            client.log_model_artifacts(logged.model_id, str(_assemble(Path(scratch), model, logged.model_id, run_id)))
        client.finalize_logged_model(logged.model_id, "READY")

    outputs = client.get_run(run_id).outputs
    if not outputs or logged.model_id not in [output.model_id for output in outputs.model_outputs]:
        client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    for other in _models_of(client, experiment_id, study_id):
        if other.model_id != logged.model_id:
            client.delete_logged_model(other.model_id)


def _models_of(client: MlflowClient, experiment_id: str, study_id: str) -> list[LoggedModel]:
    return list(client.search_logged_models([experiment_id], f"tags.study = '{study_id}'"))


def _assemble(scratch: Path, model: Model, model_id: str, run_id: str) -> Path:
    """The model's folder. The training's files are links, so the weights are read once, as they are sent."""
    # Slow to import, and most commands log no model.
    import mlflow.models
    import mlflow.pyfunc
    from mlflow.types import ColSpec, Schema

    from harness.tracking import pyfunc

    questions = [*(ColSpec("string", name) for name in pyfunc.QUESTION), ColSpec("string", pyfunc.RELATION, False)]
    answers = [ColSpec(kind, name, required=name == "relation") for name, kind in pyfunc.ANSWER.items()]
    folder = scratch / "model"
    (scratch / DATA).mkdir()
    mlflow.pyfunc.save_model(
        folder,
        loader_module=pyfunc.__name__,
        data_path=scratch / DATA,
        mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model_id),
        signature=mlflow.models.ModelSignature(Schema([*questions]), Schema([*answers])),
        # dsrlm itself is not on PyPI, where its name would fetch a stranger's package or none.
        pip_requirements=list(model.requirements),
    )
    for name in model.files:
        link = folder / "data" / DATA / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(model.folder / name)
    return folder
