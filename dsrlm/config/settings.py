"""Settings as users write them: dotted keys, config files and --set."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dsrlm.config.effects import unused_settings
from dsrlm.config.registry import Registry
from dsrlm.config.sections import Config
from dsrlm.utils.errors import UserError, in_context
from dsrlm.utils.files import dump_yaml, parse_yaml, plain, read_mapping

FORMAT_VERSION = 1
TRAINER_PATH_KEYS = ("data.program", "rules.file", "rules.prompt_model", "model.vectors", "model.backbone")
PATH_KEYS = ("data.path", "data.pool", *TRAINER_PATH_KEYS)
NOT_PATHS = ("", "generated", "none", "bilstm", "auto")
PLUGINS = "plugins"  # the one key that lies in no section, and whose value is a list
Settings = dict[str, Any]  # by dotted key


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        for leaf, item in (flatten(value, f"{key}.") if isinstance(value, dict) else {key: value}).items():
            if leaf in flat:
                raise UserError(f"{leaf} is set twice. Remove one.")
            flat[leaf] = item
    return flat


def nest(settings: Settings) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        if key == PLUGINS:
            tree[key] = list(value)
        else:
            section, name = key.split(".")
            tree.setdefault(section, {})[name] = value
    return tree


def effective(config: Config) -> Settings:
    """Every setting that has an effect: what is stored and logged."""
    unused = unused_settings(config)
    settings = flatten(config.model_dump(mode="json"))
    if not config.plugins:
        del settings[PLUGINS]
    return {key: value for key, value in settings.items() if key not in unused}


def anchor_paths(settings: Settings, folder: Path) -> Settings:
    """Makes paths absolute, as trials run elsewhere. They are sought in `folder`, then the current one."""
    anchored = dict(settings)
    for key, value in settings.items():
        if key in PATH_KEYS and isinstance(value, str) and value not in NOT_PATHS:
            anchored[key] = _find(value, folder) or value
        elif key == PLUGINS:
            anchored[key] = [_find_plugin(name, folder) for name in _plugin_names(value)]
    return anchored


def relative_paths(settings: Settings, folder: Path) -> Settings:
    """Undoes `anchor_paths` for what lies within the folder."""

    def relative(name: str) -> str:
        if not (os.path.isabs(name) and Path(name).is_relative_to(folder)):
            return name
        # A folder named like `generated`, or like a CLUTRR split, would not be taken for one.
        return f"./{Path(name).relative_to(folder)}".removesuffix("/.")

    moved = {key: relative(value) for key, value in settings.items() if key in PATH_KEYS and isinstance(value, str)}
    return settings | moved | ({PLUGINS: list(map(relative, settings[PLUGINS]))} if PLUGINS in settings else {})


def _find(name: str, folder: Path) -> str | None:
    places = [base / os.path.expanduser(name) for base in (folder, Path.cwd())]
    return next((str(place.resolve()) for place in places if os.path.exists(place)), None)


def _plugin_names(value: object) -> list[str]:
    names = [value] if isinstance(value, str) else value or []
    if not isinstance(names, list | tuple) or not all(name and isinstance(name, str) for name in names):
        raise UserError(f"plugins is {value!r}, but must be a list of files or modules, such as [idea.py]")
    return list(names)


def _find_plugin(name: str, folder: Path) -> str:
    """A module that lies beside the config becomes its file, so that an exported config finds it from anywhere."""
    if name.endswith(".py"):
        return _find(name, folder) or name
    path = name if os.sep in name else name.replace(".", os.sep)
    return _find(f"{path}/__init__.py", folder) or _find(f"{path}.py", folder) or name


def differences(before: Settings, after: Settings, with_paths: bool = False) -> list[str]:
    """A line for each setting that both have, and that differs. A file counts by its content: see `identity`."""

    def moved(key: str) -> bool:
        return key == PLUGINS or (key in PATH_KEYS and not {before[key], after[key]} & {None, *NOT_PATHS})

    changed = [key for key in before if after.get(key, before[key]) != before[key]]
    return [f"{key}: {before[key]} -> {after[key]}" for key in changed if with_paths or not moved(key)]


def plugin_differences(before: Settings, after: Settings, registry: Registry) -> list[str]:
    """A line for each setting that came or went with a release or a plugin's source, and matters."""
    # What results from before a setting existed ran with.
    implied: Settings = {"model.extractor": "mlp", "train.deterministic": False, "train.steps": None}
    implied |= {"data.columns": None, "loss.log_sparsity": 0.0}
    for part in registry.parts.values():
        if part.from_plugin:
            implied |= {f"{part.section}.{name}": value for name, value in part.settings()}
            implied |= {part.weight_key: 0.0}
    came = differences({key: value for key, value in implied.items() if key not in before}, after)
    settings = [key for key in before if key.partition(".")[0] in Config.model_fields and " " not in key]
    return came + [
        f"{key}: {before[key]} -> no setting" for key in settings if key not in registry.keys and before[key]
    ]


def parse_assignments(assignments: Iterable[str]) -> Settings:
    settings: Settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, not {assignment!r}")
        # An id such as 523348e6 would read as a number.
        settings[key] = text if key == "data.path" else parse_yaml(text, f"--set {key}")
    return anchor_paths(settings, Path.cwd())


def from_tree(tree: Mapping[str, Any], folder: Path) -> Settings:
    """A trainer config's content. Its relative paths start from `folder`."""
    version = tree.get("version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UserError(f"it has format version {version}; this release reads {FORMAT_VERSION}. Upgrade dsrlm.")
    return anchor_paths(flatten({key: value for key, value in plain(tree).items() if key != "version"}), folder)


def read_settings(path: Path) -> Settings:
    tree = read_mapping(path)
    with in_context(path):
        return from_tree(tree, path.parent)


def dump_settings(settings: Settings) -> str:
    return dump_yaml({"version": FORMAT_VERSION, **nest(settings)})


def dump_config(config: Config) -> str:
    return dump_settings(effective(config))


def format_settings(settings: Settings) -> str:
    return " ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in settings.items()
    )
