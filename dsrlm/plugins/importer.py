"""Runs plugins from their source in memory, so that a worker runs just what the driver hashed.

Each version of the source is a package of its own. A plugin that was edited, or another with the same file name,
therefore never meets the modules of an earlier one, nor those that the user imported.
"""

import builtins
import importlib
import importlib.abc
import importlib.machinery
import linecache
import sys
from types import ModuleType
from typing import Any

from dsrlm.config.registry import Part, registered
from dsrlm.plugins.source import PluginSource, module_name, users_root
from dsrlm.utils.digests import digest
from dsrlm.utils.errors import PLUGIN_PACKAGE, UserError, blaming_plugins, in_context


@blaming_plugins()
def run_plugins(source: PluginSource) -> list[Part]:
    """The parts that they register."""
    package = PLUGIN_PACKAGE + digest(source.files)
    if not any(isinstance(finder, _Importer) and finder.package == package for finder in sys.meta_path):
        sys.meta_path.insert(0, _Importer(package, source))
    for name in [name for name in sys.modules if name.startswith(package)]:
        del sys.modules[name]
    for name in [name for name in registered if name.startswith(package)]:
        del registered[name]
    for module in source.modules:
        importlib.import_module(f"{package}.{module}")
    return [part for module, parts in registered.items() if module.startswith(package) for part in parts]


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, package: str, source: PluginSource) -> None:
        self.package = package
        self.files = {f"{package}.{module_name(file.name)}": file for file in source.files}

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if self._has(name) else None

    def exec_module(self, module: ModuleType) -> None:
        file = self.files.get(module.__name__)
        if file is None:  # a folder with no __init__.py
            return
        if not file.name.endswith("__init__.py"):
            assert module.__spec__
            module.__spec__.submodule_search_locations = None
            module.__package__ = module.__spec__.parent
        module.__file__ = file.origin
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        # Tracebacks then show its lines, also where the file is not.
        linecache.cache[file.origin] = (len(file.text), None, file.text.splitlines(keepends=True), file.origin)
        exec(compile(file.text, file.origin, "exec", dont_inherit=True), vars(module))
        for value in vars(module).values():
            if isinstance(value, ModuleType):  # as from importlib
                with in_context(file.origin):
                    _check_is_stored(value)

    def _has(self, name: str) -> bool:
        return any(f"{known}.".startswith(f"{name}.") for known in self.files)

    def _import(self, name: str, scope: Any = None, local: Any = None, wanted: Any = (), level: int = 0) -> ModuleType:
        """`import helper` gives the helper of this version."""
        if level == 0 and self._has(f"{self.package}.{name.partition('.')[0]}"):
            return builtins.__import__(name, {"__package__": self.package}, None, wanted, 1)
        return _check_is_stored(builtins.__import__(name, scope, local, wanted, level))


def _check_is_stored(module: ModuleType) -> ModuleType:
    """A file of the user's that was not read with the source could change unseen, and would be missing on a worker."""
    if not module.__name__.startswith(PLUGIN_PACKAGE) and users_root(module.__name__.partition(".")[0]):
        raise UserError(
            f"{module.__name__} is found only at run time, so it cannot be stored with the plugin. "
            "Put it beside the plugin or on PYTHONPATH, and use a plain import statement."
        )
    return module
