"""The source of a config's plugins, as a value that can be hashed, stored and sent to workers. Reading runs nothing."""

import ast
import functools
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dsrlm.utils.digests import LIBRARIES
from dsrlm.utils.errors import PluginError, UserError
from dsrlm.utils.files import read_text

MAX_BYTES = 1 << 22
OUR_PACKAGES = ("dsrlm", "harness")


class SourceFile(NamedTuple):
    name: str  # its path from the folder that it is imported from, such as lab/losses.py
    origin: str  # where it was read, for messages
    text: str


@dataclass(frozen=True)
class PluginSource:
    modules: tuple[str, ...] = ()  # to run, in this order
    files: tuple[SourceFile, ...] = ()  # theirs, and the user's files that they import
    programs: tuple[tuple[str, str], ...] = ()  # each of their tasks that has a program file, with its text
    with_metrics: bool = True


def read_source(names: Sequence[str]) -> PluginSource:
    """`names` are files or modules."""
    modules = []
    files: dict[str, SourceFile] = {}
    for name in names:
        root, path = _locate(name)
        modules.append(module_name(path.relative_to(root).as_posix()))
        pending = [(root, file) for file in (path, *_files_of(root, modules[-1]))]
        while pending:
            root, path = pending.pop()
            known = files.get(path.relative_to(root).as_posix())
            if known and known.origin != str(path):
                raise UserError(f"plugins: {known.origin} and {path} would be the same module. Rename one.")
            if not known:
                if path.stat().st_size + sum(len(file.text) for file in files.values()) > MAX_BYTES:
                    raise UserError(f"plugins: with {path}, their source is over the limit of {MAX_BYTES >> 20} MiB")
                file = read_file(root, path)
                files[file.name] = file
                pending += _imported_files(root, file)
    return PluginSource(tuple(dict.fromkeys(modules)), tuple(sorted(files.values())))


def read_file(root: Path, path: Path) -> SourceFile:
    return SourceFile(path.relative_to(root).as_posix(), str(path), read_text(path).replace("\r\n", "\n"))


def module_name(file_name: str) -> str:
    return file_name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _locate(name: str) -> tuple[Path, Path]:
    """The folder that it is imported from, and its file."""
    if name.endswith(".py"):
        path = Path(name).resolve()
        if not path.is_file():
            raise UserError(f"plugins: there is no file {name}")
        if "." in path.stem or path.stem in OUR_PACKAGES:
            raise UserError(f"plugins: {name} cannot be imported under that name. Rename it.")
        root = path.parent
        while (root / "__init__.py").is_file() and root != root.parent:
            root = root.parent
        return root, path

    for root in _roots_of(name.partition(".")[0]):
        for path in _files_of(root, name):
            if module_name(path.relative_to(root).as_posix()) == name:
                return root, path
    raise UserError(f"plugins: {name} is neither a .py file nor an importable module with one")


def _files_of(root: Path, module: str) -> list[Path]:
    """What importing it runs: its packages' files, and its own."""
    files = []
    place = root
    for name in module.split("."):
        place = place / name
        candidates = [place / "__init__.py", place.with_name(f"{name}.py")]
        files += [path for path in candidates if path.is_file()][:1]
    return files


def _imported_files(root: Path, file: SourceFile) -> Iterator[tuple[Path, Path]]:
    """Each with its root: those of its own package, those beside it, and any other that is not installed."""
    own_package = module_name(file.name).partition(".")[0]
    for module in _imported_modules(file):
        top = module.partition(".")[0]
        if top not in OUR_PACKAGES:
            is_near = (top == own_package or not _is_installed(root)) and _files_of(root, module)
            if found := root if is_near else users_root(top):
                yield from ((found, path) for path in _files_of(found, module))


def users_root(package: str) -> Path | None:
    """The folder that a top package is imported from, unless it is a library's."""
    if package in sys.stdlib_module_names or package in LIBRARIES:
        return None
    return next((root for root in _roots_of(package) if not _is_installed(root)), None)


def _roots_of(package: str) -> list[Path]:
    """Only a top package can be found without running anything."""
    is_foreign = package.isidentifier() and package not in (*OUR_PACKAGES, "__main__")
    spec = importlib.util.find_spec(package) if is_foreign else None
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [Path(place).absolute().parent for place in places]


@functools.cache
def _is_installed(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages") or any(root.glob("*.dist-info"))


def _imported_modules(file: SourceFile) -> Iterator[str]:
    try:
        tree = ast.parse(file.text, file.origin)
    except (SyntaxError, RecursionError) as error:
        line, problem = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise PluginError(f"{file.origin}, line {line}: {type(error).__name__}: {problem}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = file.name.split("/")[: -node.level] if node.level else []
            module = [*package, node.module] if node.module else package
            # What it takes from a package may be a module too.
            yield from (".".join([*module, alias.name]) for alias in node.names)
