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
from dsrlm.plugins.source import PluginSource, module_name
from dsrlm.utils.digests import digest
from dsrlm.utils.errors import PLUGIN_PACKAGE, blaming_plugins


@blaming_plugins()
def run_plugins(source: PluginSource) -> list[Part]:
    """The parts that they register. As with any import, a module runs once in a process."""
    package = PLUGIN_PACKAGE + digest(source.files)
    if package not in sys.modules:
        sys.meta_path.insert(0, _Importer(package, source))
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
        registered.pop(module.__name__, None)  # what a failed attempt left
        exec(compile(file.text, file.origin, "exec", dont_inherit=True), vars(module))

    def _has(self, name: str) -> bool:
        return any(f"{known}.".startswith(f"{name}.") for known in self.files)

    def _import(self, name: str, scope: Any = None, local: Any = None, wanted: Any = (), level: int = 0) -> ModuleType:
        """`import helper` gives the helper of this version."""
        if level == 0 and self._has(f"{self.package}.{name.partition('.')[0]}"):
            return builtins.__import__(name, {"__package__": self.package}, None, wanted, 1)
        return builtins.__import__(name, scope, local, wanted, level)
