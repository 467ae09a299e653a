"""A trained model, from its folder."""

import json
from pathlib import Path
from typing import Any

from dsrlm.config.sections import Config
from dsrlm.config.settings import PLUGINS, read_settings
from dsrlm.models.base import Model
from dsrlm.plugins.loading import schema_of
from dsrlm.plugins.source import PluginSource, read_file
from dsrlm.tasks.base import Dataset
from dsrlm.tasks.overlap import Fingerprints
from dsrlm.tasks.table.names import Names
from dsrlm.training import data, identity, tensor_stream
from dsrlm.training.disk import Pieces, read_pieces
from dsrlm.training.hardware import for_evaluation_here
from dsrlm.training.integrity import NAMES, PLUGIN_FOLDER, SEEN_ROWS, WEIGHTS, file_checksum, read_metrics, read_run
from dsrlm.training.progress import SCORE
from dsrlm.training.trainer import build_model
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import read_text


def find_training(folder: Path) -> Path:
    """Its own, a sweep's winner, or the seed of a final training that did best on validation."""
    if (folder / WEIGHTS).is_file():
        return folder
    if (folder / "best" / WEIGHTS).is_file():
        return folder / "best"
    seeds = [seed for seed in sorted(folder.glob("seed-*")) if SCORE in read_metrics(seed)]
    if seeds and (best := max(seeds, key=lambda seed: read_metrics(seed)[SCORE])).joinpath(WEIGHTS).is_file():
        return best
    if inside := sorted(path.parent for path in folder.glob(f"*/seed-*/{WEIGHTS}")):
        raise UserError(f"{folder} holds {len(inside)} trainings. Give the folder of one, such as {inside[0]}.")
    raise UserError(f"{folder} holds no {WEIGHTS}. Give a training's folder, or a finished sweep's.")


def load_model(folder: Path, trust_plugins: bool = False) -> Model:
    config, trained_with = _stored_config(folder, trust_plugins), read_run(folder).get("identity", {})
    _check_whole(folder, WEIGHTS)
    weights = read_pieces(folder / WEIGHTS)
    identity.check_reader(config, trained_with)
    if not vars(config.registry.chosen("model", config).load()).get("needs_training_rows", True):
        return with_weights(config, weights, Dataset(config.program, labels=(), train=(), val=()))
    dataset, _, rows = data.load(config)
    if trained_with.get(identity.TRAINING_ROWS) not in (None, rows[identity.TRAINING_ROWS]):
        raise UserError(
            f"{folder} holds a {config.model.kind} model, which needs its training rows. They have changed."
        )
    return with_weights(config, weights, dataset)


def with_weights(config: Config, weights: Pieces, dataset: Dataset) -> Model:
    config = for_evaluation_here(config)
    model = build_model(config, dataset)
    try:
        model.load_state_dict(tensor_stream.load(weights))
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{WEIGHTS} is damaged, or does not fit the config beside it: {error}") from None
    return model.to(config.train.device).eval()


def read_names(folder: Path) -> Names | None:
    """What found the entities of its training's stories, if they had no brackets."""
    content = _stored_json(folder, NAMES)
    return Names.model_validate(content) if content else None


def read_seen_rows(folder: Path) -> dict[str, Fingerprints]:
    """By their split. Only a training that was tested has them."""
    return {split: frozenset(map(bytes.fromhex, keys)) for split, keys in _stored_json(folder, SEEN_ROWS).items()}


def _stored_json(folder: Path, name: str) -> dict[str, Any]:
    if name not in read_run(folder).get("files", {}) and not (folder / name).exists():
        return {}
    _check_whole(folder, name)
    return dict(json.loads(read_text(folder / name)))


def _stored_config(folder: Path, trust_plugins: bool) -> Config:
    """With the folder's own copies of the program and the plugins. The files that it was trained from may be gone."""
    settings = read_settings(folder / "config.yaml")
    if (folder / "program.dsr").exists():
        settings["data.program"] = str(folder / "program.dsr")
    if not settings.get(PLUGINS):
        return schema_of().validate(settings)

    root, run = folder.resolve() / PLUGIN_FOLDER, read_run(folder)
    if not trust_plugins:
        raise UserError(
            f"{folder} was trained with plugins, and loading it runs their code. Read the files in {root}. "
            "If you trust them, add --trust-plugins, or trust_plugins=True in Python."
        )
    names = [name for name in run.get("files", ()) if name.startswith(PLUGIN_FOLDER) and ".." not in Path(name).parts]
    for name in names:
        _check_whole(folder, name)
    files = tuple(sorted(read_file(root, root.parent / name) for name in names))
    source = PluginSource(tuple(run.get("plugin_modules", ())), files, tuple(run.get("plugin_programs", {}).items()))
    if not source.modules:
        raise UserError(f"{folder / 'run.json'} is missing or damaged. Run the command that trained it again.")
    return schema_of(source).validate(settings)


def _check_whole(folder: Path, name: str) -> None:
    path, checksum = folder / name, read_run(folder).get("files", {}).get(name)
    if not path.is_file() or checksum not in (None, file_checksum(name, read_pieces(path))):
        raise UserError(f"{path} is damaged or missing. Run the command that trained it again.")
