"""All the settings of a set of parts, and the checks that turn a user's settings into a Config."""

import os
from typing import Any

from pydantic import ValidationError, create_model

from dsrlm.config.effects import check_combination, is_harmless, unused_settings
from dsrlm.config.hints import hint_for_key, hint_for_value
from dsrlm.config.registry import SELECTORS, Registry, hint_for_unnamed
from dsrlm.config.sections import Config, Weight
from dsrlm.config.settings import PATH_KEYS, PLUGINS, Settings, flatten, nest
from dsrlm.utils.errors import UserError, blaming_plugins


class Schema:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.config_class = _config_class(registry)
        self.defaults = flatten(self.config_class().model_dump(mode="json"))
        registry.keys = list(self.defaults)
        for part in registry.parts.values():
            try:
                registry.expand(part.uses)
            except UserError as error:
                raise part.mistake(f"uses what there is not: {error}") from None

    def check_key(self, key: str) -> None:
        if key not in self.defaults:
            raise UserError(f"{key} is not a setting. {hint_for_unnamed(key) or hint_for_key(key, self.defaults)}")

    def validate(self, settings: Settings) -> Config:
        """Checks types and ranges, with no regard to how the settings combine."""
        task = self._typed(settings).task
        return self._typed({**task.defaults, **settings})

    def check_value(self, key: str, value: Any) -> Any:
        """The value as the trainer will hold it: 1 becomes 1.0 where a real number is due."""
        return self._typed({key: value})[key]

    @blaming_plugins()
    def build(self, settings: Settings, inherited: Settings | None = None) -> Config:
        """The config of `settings` over `inherited`.

        One of `settings` that would do nothing is refused. An inherited one is dropped, so that an arm can
        switch a part off without unsetting that part's details.
        """
        merged = {**(inherited or {}), **settings}
        config = self.validate(merged)
        if "train.epochs" not in merged and not config.train.steps:
            merged = {**config.task.training_length(config.data), **merged}
        unused = unused_settings(config)
        defaults = {**self.defaults, **config.task.defaults}
        for key, value in settings.items():
            if key in unused and not is_harmless(key, value, defaults, unused):
                raise UserError(f"{key} has no effect here: {unused[key]}. Remove it, or change that.")
        config = self.validate({key: value for key, value in merged.items() if key not in unused})
        check_combination(config)
        return config

    @blaming_plugins()
    def build_overridden(self, written: Settings, overrides: Settings) -> Config:
        """A file's settings under those of --set. What only the overrides leave unused is dropped."""
        idle = unused_settings(self.validate(written))
        return self.build({**{key: value for key, value in written.items() if key in idle}, **overrides}, written)

    def _typed(self, settings: Settings) -> Config:
        for key, value in settings.items():
            self.check_key(key)
            if key in PATH_KEYS and (hint := hint_for_value(key, value)) and not os.path.exists(str(value)):
                raise UserError(f"{key} is {value!r}. {hint}")
            if key != PLUGINS and isinstance(value, list | tuple | set):
                raise UserError(f"{key} is {value!r}, but must be one value. {hint_for_value(key, list(value))}")
        try:
            config = self.config_class.model_validate(nest(settings))
        except ValidationError as error:
            raise _explained(error, settings) from None
        for kind in SELECTORS:
            self.registry.chosen(kind, config)
        return config


def _explained(error: ValidationError, settings: Settings) -> UserError:
    place = error.errors()[0]["loc"][:2]
    key = ".".join(map(str, place))
    messages = [problem["msg"] for problem in error.errors() if problem["loc"][:2] == place]
    if key not in settings or not messages[0].startswith("Input should be "):
        return UserError(f"{key}: {messages[0]}")
    wanted = " or ".join(message.removeprefix("Input should be ") for message in messages)
    hint = hint_for_value(key, settings[key])
    if not hint and wanted == "a valid string":
        hint = "Put it in quotes."
    return UserError(f"{key} is {settings[key]!r}, but must be {wanted}. {hint}".strip())


def _config_class(registry: Registry) -> type[Config]:
    """Each section gains the fields of the parts that lie in it. Their validators run in `check_combination`."""
    shared = {name: type(field.default) for name, field in Config.model_fields.items() if name != PLUGINS}
    added: dict[str, dict[str, Any]] = {section: {} for section in shared}
    owners: dict[str, object] = {}
    for part in registry.parts.values():
        if part.section not in shared:
            raise part.mistake(f"names the section {part.section}. Choose from: {', '.join(shared)}.")
        fields: list[tuple[str, object, Any]] = []  # key, owner and definition
        if part.weight_key:
            fields.append((part.weight_key, part, (Weight, part.weight)))
        for key, field in zip(part.own_keys, part.settings.model_fields.values(), strict=True):
            fields.append((key, (part.kind, part.settings), (field.annotation, field)))  # two parts may share a class
        for key, owner, definition in fields:
            section, name = key.split(".")
            if name in shared[section].model_fields or owners.setdefault(key, owner) != owner:
                raise part.mistake(f"adds {key}, which is already a setting. Rename it, or list it under uses.")
            added[section][name] = definition

    sections: dict[str, Any] = {}
    for name, base in shared.items():
        section_class = create_model(base.__name__, __base__=base, **added[name])
        sections[name] = (section_class, section_class())
    config_class = create_model("Config", __base__=Config, **sections)
    config_class.registry = registry
    return config_class
