"""From a config's `plugins` to its schema: our parts, and theirs. This is the one place where plugins are run."""

import functools
import importlib
import inspect
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dsrlm.config.registry import Part, Registry, registered
from dsrlm.config.schema import Schema
from dsrlm.config.sections import Config
from dsrlm.config.settings import PLUGINS, Settings, read_settings
from dsrlm.plugins.importer import run_plugins
from dsrlm.plugins.source import PluginSource, read_source
from dsrlm.utils.errors import blaming_plugins, in_context
from dsrlm.utils.files import read_text

# None of them imports torch, so that a dry run is quick. Losses are summed in this order.
OUR_MODULES = (
    "dsrlm.tasks.clutrr.task",
    "dsrlm.tasks.dbpedia.task",
    "dsrlm.tasks.custom",
    "dsrlm.models.dsr.settings",
    "dsrlm.models.baselines.settings",
    "dsrlm.losses.paper",
    "dsrlm.losses.additions",
    "dsrlm.metrics.accuracy",
)
NO_PLUGINS = PluginSource()
ARGUMENTS = {
    "loss": ["step"],
    "metric": ["evaluation"],
    "extractor": ["config", "program"],
    "model": ["config", "dataset"],
    "task": [],
}


def schema_of(source: PluginSource = NO_PLUGINS) -> Schema:
    return _make_schema(source)  # to a cache, a default and the same value passed are two keys


def fresh_schema(source: PluginSource) -> Schema:
    """For a training. Its plugins run again, so that it meets nothing that an earlier one left in their globals."""
    return _make_schema.__wrapped__(source) if source.modules else schema_of()


@functools.cache
def _make_schema(source: PluginSource) -> Schema:
    registry = Registry(source)
    for module in OUR_MODULES:
        importlib.import_module(module)
        for part in registered[module]:
            registry.add(part)
    for part in run_plugins(source):
        _check_target(part)
        if part.kind != "metric" or source.with_metrics:
            registry.add(part)
    return Schema(registry)


def schema_for(settings: Mapping[str, Any]) -> Schema:
    """Reads the plugins that these settings name, as they now stand, and runs them."""
    source = read_source(settings.get(PLUGINS, ()))
    registry = schema_of(source).registry
    files = {part.name: registry.task(part.name).program_file for part in registry.of("task") if part.from_plugin}
    programs = tuple((name, read_text(Path(file))) for name, file in files.items() if file)
    return schema_of(replace(source, programs=programs))


@blaming_plugins()
def build_config(written: Settings, overrides: Settings | None = None) -> Config:
    overrides = overrides or {}
    return schema_for({**written, **overrides}).build_overridden(written, overrides)


def read_config(path: Path, overrides: Settings | None = None) -> Config:
    written = read_settings(path)
    with in_context(path):
        return build_config(written, overrides)


def _check_target(part: Part) -> None:
    if part.kind in ("loss", "metric"):
        if not inspect.isfunction(part.target) and not isinstance(part.target, functools.partial):
            raise part.mistake("must be a function. Weights that learn belong in an extractor or a model.")
    else:
        base = getattr(importlib.import_module("dsrlm"), part.kind.capitalize())
        if not isinstance(part.target, type) or not issubclass(part.target, base):
            raise part.mistake(f"must be a subclass of dsrlm.{base.__name__}")
        if missing := sorted(getattr(part.target, "__abstractmethods__", ())):
            raise part.mistake(f"lacks the method {missing[0]}")
    try:
        inspect.signature(part.target).bind(*ARGUMENTS[part.kind])
    except TypeError:
        raise part.mistake(f"must take the arguments ({', '.join(ARGUMENTS[part.kind])})") from None
