"""Settings as users write them: dotted keys, config files and --set."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dsrlm.config.effects import check_combination, unused_settings
from dsrlm.config.hints import hint_for_key, hint_for_value
from dsrlm.config.sections import Config
from dsrlm.tasks import get_task
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import dump_yaml, parse_yaml, read_mapping

FORMAT_VERSION = 1
TRAINER_PATH_KEYS = ("data.program", "rules.file", "rules.prompt_model", "model.vectors", "model.backbone")
PATH_KEYS = ("data.path", "data.pool", *TRAINER_PATH_KEYS)
NOT_PATHS = ("", "generated", "none", "bilstm", "auto")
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


def nest(settings: Settings) -> dict[str, Settings]:
    tree: dict[str, Settings] = {}
    for key, value in settings.items():
        section, name = key.split(".")
        tree.setdefault(section, {})[name] = value
    return tree


DEFAULTS = flatten(Config().model_dump())


def check_key(key: str) -> None:
    if key not in DEFAULTS:
        raise UserError(f"{key} is not a setting. {hint_for_key(key, DEFAULTS)}")


def validate(settings: Settings) -> Config:
    """Checks types and ranges, with no regard to how the settings combine."""
    for key, value in settings.items():
        check_key(key)
        if key in PATH_KEYS and (hint := hint_for_value(key, value)) and not os.path.exists(str(value)):
            raise UserError(f"{key} is {value!r}. {hint}")
    try:
        config = Config.model_validate(nest(settings))
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"][:2]))
        wanted = [
            e["msg"].removeprefix("Input should be ") for e in error.errors() if e["loc"][:2] == tuple(key.split("."))
        ]
        hint = hint_for_value(key, settings[key]) or "Put it in quotes." * (wanted == ["a valid string"])
        raise UserError(f"{key} is {settings[key]!r}, but must be {' or '.join(wanted)}. {hint}".strip()) from None
    return Config.model_validate(nest({**get_task(config.data.task).defaults, **settings}))


def check_value(key: str, value: Any) -> Any:
    """The value as the trainer will hold it: 1 becomes 1.0 where a real number is due."""
    return flatten(validate({key: value}).model_dump())[key]


def build(settings: Settings, inherited: Settings | None = None) -> Config:
    """The config of `settings` over `inherited`.

    One of `settings` that would do nothing is refused. An inherited one is dropped, so that an arm can
    switch a part off without unsetting that part's details.
    """
    merged = {**(inherited or {}), **settings}
    config = validate(merged)
    if "train.epochs" not in merged:
        merged = {**get_task(config.data.task).training_length(config.data), **merged}
    unused = unused_settings(config)
    defaults = {**DEFAULTS, **get_task(config.data.task).defaults}
    for key, value in settings.items():
        if key in unused and value != defaults[key]:
            raise UserError(f"{key} has no effect here: {unused[key]}. Remove it, or change that.")
    config = validate({key: value for key, value in merged.items() if key not in unused})
    check_combination(config)
    return config


def build_overridden(written: Settings, overrides: Settings) -> Config:
    """A file's settings under those of --set. What only the overrides leave unused is dropped."""
    idle = unused_settings(validate(written))
    return build({**{key: value for key, value in written.items() if key in idle}, **overrides}, written)


def effective(config: Config) -> Settings:
    """Every setting that has an effect: what is stored and logged."""
    unused = unused_settings(config)
    return {key: value for key, value in flatten(config.model_dump()).items() if key not in unused}


def anchor_paths(settings: Settings, folder: Path) -> Settings:
    """Makes paths absolute, as trials run elsewhere. They are sought in `folder`, then the current one."""

    def anchored(key: str, value: Any) -> Any:
        if key not in PATH_KEYS or not isinstance(value, str) or value in NOT_PATHS:
            return value
        places = (base / os.path.expanduser(value) for base in (folder, Path.cwd()))
        return next((str(place.resolve()) for place in places if place.exists()), value)

    return {key: anchored(key, value) for key, value in settings.items()}


def differences(before: Settings, after: Settings, with_paths: bool = False) -> list[str]:
    """A line for each setting that both have, and that differs. A file counts by its content: see `identity`."""

    def moved(key: str) -> bool:
        return key in PATH_KEYS and not {before[key], after[key]} & {None, *NOT_PATHS}

    changed = [key for key in before if after.get(key, before[key]) != before[key]]
    return [f"{key}: {before[key]} -> {after[key]}" for key in changed if with_paths or not moved(key)]


def parse_assignments(assignments: Iterable[str]) -> Settings:
    settings: Settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, not {assignment!r}")
        check_key(key)
        # An id such as 523348e6 would read as a number.
        settings[key] = text if key == "data.path" else parse_yaml(text, f"--set {key}")
    return anchor_paths(settings, Path.cwd())


def check_version(version: object, source: object) -> None:
    if version != FORMAT_VERSION:
        raise UserError(f"{source} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade dsrlm.")


def read_config(path: Path, overrides: Settings | None = None) -> Config:
    tree = read_mapping(path)
    check_version(tree.pop("version", FORMAT_VERSION), path)
    try:
        return build_overridden(anchor_paths(flatten(tree), path.parent), overrides or {})
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def read_stored_config(folder: Path) -> Config:
    """A training's config, with its own copy of the program. The files that it was trained from may be gone."""
    tree = read_mapping(folder / "config.yaml")
    check_version(tree.pop("version", None), folder / "config.yaml")
    settings = flatten(tree)
    if (folder / "program.dsr").exists():
        settings["data.program"] = str(folder / "program.dsr")
    return validate({key: value for key, value in settings.items() if key not in ("rules.init", "rules.file")})


def dump_settings(settings: Settings) -> str:
    return dump_yaml({"version": FORMAT_VERSION, **nest(settings)})


def dump_config(config: Config) -> str:
    return dump_settings(effective(config))


def format_settings(settings: Settings) -> str:
    return " ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in settings.items()
    )
