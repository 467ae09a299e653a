"""Reading users' text and YAML, and writing files that are whole or absent."""

import contextlib
import csv
import io
import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import filelock
import platformdirs
import yaml

from dsrlm.utils.errors import UserError, in_context

MAX_YAML_VALUES = 20_000
MAX_LINE_BYTES = 1 << 20
HEADER_CHARACTERS = 1 << 16
FORMULA = re.compile(r"(?![+-]\d+\.?\d*$)[=+@\t\r-]")
YAML_TAG = "tag:yaml.org,2002:"
# PyYAML follows YAML 1.1, where `no` is false, 010 is 8, 1:30 is 90 and 1e-5 is text. These are YAML 1.2's.
YAML_SCALARS = {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?([0-9][0-9_]*|0b[01_]+|0o[0-7_]+|0x[0-9a-fA-F_]+)",
    "float": r"[-+]?(([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",
}

AnyPath = str | os.PathLike[str]
Report = Callable[[int, str], None]  # is told of a faulty row by its number, so that reading can go on


class MissingColumn(UserError):
    """Of a CSV file."""


def cache_folder() -> Path:
    return Path(os.environ.get("DSRLM_DATA_DIR") or platformdirs.user_cache_path("dsrlm")).expanduser()


def decode(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{source} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"there is no file {path}")
    return decode(path.read_bytes(), path)


def parse_json(text: str, where: object) -> Any:
    with in_context(where):
        return _strict_json(text)


def _strict_json(text: str) -> Any:
    """Strict where `json.loads` is not: it would keep the last of two equal keys and drop the other."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        if len(content) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise UserError(f"the key {key[:100]!r} stands twice")
        return content

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise UserError(f"not JSON ({error.msg}: {line}column {error.colno})") from None
    except RecursionError:
        raise UserError("the JSON is nested too deeply") from None
    except ValueError:
        raise UserError("a number has too many digits") from None


def json_lines(path: Path, report: Report | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Streams the objects of a JSON Lines file, with their line numbers."""
    with path.open("rb") as file:
        yield from json_objects(file, path, report)


def json_objects(file: IO[bytes], source: object, report: Report | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), start=1):
        where = f"{source}, line {number}"
        if len(line) == MAX_LINE_BYTES:
            raise UserError(f"{where}: longer than the limit of {MAX_LINE_BYTES} bytes")
        if not (text := decode(line, where).strip()):
            continue
        try:
            if text in ("[", "{") or not isinstance(row := _strict_json(text), dict):
                raise UserError("expected one JSON object a line")
        except UserError as error:
            if not report or text in ("[", "{"):  # after which no line is whole
                raise UserError(f"{where}: {error}") from None
            report(number, str(error))
            continue
        yield number, row


def csv_rows(text: str, source: object, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows that are not blank, by lower-case column name, with the numbers a spreadsheet shows."""
    return _csv_rows(io.StringIO(text, newline=""), source, required, None, None)


def csv_file_rows(
    path: Path, required: Sequence[str], report: Report | None = None, sought: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Streams what `csv_rows` gives. Only the `sought` columns are read beside the required, and so must be unique."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from _csv_rows(file, path, required, report, [*required, *sought])
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _csv_rows(
    file: IO[str], source: object, required: Sequence[str], report: Report | None, sought: Sequence[str] | None
) -> Iterator[tuple[int, dict[str, str]]]:
    delimiter = _delimiter(file.read(HEADER_CHARACTERS), sought or required)
    file.seek(0)
    rows = _csv_cells(file, source, delimiter)
    first, names = next(rows, (1, []))
    # A title above the header has too few cells to be a row of data.
    if sum(map(bool, names)) < len(required):
        number, below = next((row for row in rows if sum(map(bool, row[1])) >= len(required)), (first, names))
        if set(required).intersection(map(column_name, below)):
            first, names = number, below
    header = list(map(column_name, names))
    if missing := [name for name in required if name not in header]:
        raise MissingColumn(
            f"{source}, row {first}: expected a header with {', '.join(missing)}, but found {','.join(names)[:100]!r}"
        )
    if twice := [name for name, count in Counter(header).items() if name and count > 1 and name in (sought or header)]:
        raise UserError(f"{source}, row {first}: the column {twice[0][:100]} stands twice")
    fewest = 1 + max(map(header.index, required), default=0)
    for number, row in rows:
        if not any(row[len(header) :]) and len(row) >= fewest:
            yield number, dict(itertools.zip_longest(header, row[: len(header)], fillvalue=""))
        elif report:
            report(number, f"{len(row)} cells under a header of {len(header)}")
        else:
            raise UserError(f"{source}, row {number}: {len(row)} cells under a header of {len(header)}")


def column_name(name: str) -> str:
    return "_".join(name.lower().split())


def _delimiter(opening: str, sought: Sequence[str]) -> str:
    """The one that parts the header's names. Cells, which may hold any of them, have no say."""

    def names_found(delimiter: str) -> int:
        cells = re.split(f"[{delimiter}\r\n]", opening)
        return len({column_name(cell.replace('"', "")) for cell in cells}.intersection(sought))

    return max(",;\t", key=names_found)


def _csv_cells(file: IO[str], source: object, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # Unless strict, a quote that is never closed swallows the rows after it.
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, row in enumerate(reader, start=1):
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells
    except csv.Error as error:
        raise UserError(f"{source}, row {number + 1}: not valid CSV ({error}). Check its quotes.") from None


class _YamlLoader(yaml.SafeLoader):
    def resolve(self, kind: type, value: str, implicit: tuple[bool, bool]) -> str:
        unquoted = kind is yaml.ScalarNode and implicit[0]
        if unquoted and (name := _scalar_type(value)):
            return YAML_TAG + name
        tag: str = super().resolve(kind, value, implicit)
        return YAML_TAG + "str" if tag.removeprefix(YAML_TAG) in YAML_SCALARS else tag

    def peek(self, index: int = 0) -> str:
        """Inside brackets, PyYAML would end unquoted text at a question mark. So it sees a letter in its place."""
        character: str = super().peek(index)
        return "x" if character == "?" and self.flow_level and index > 0 else character

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        digits = self.construct_scalar(node).replace("_", "")
        return int(digits, 0 if re.match("[-+]?0[box]", digits) else 10)

    def check_keys(self, mapping: yaml.MappingNode) -> None:
        """PyYAML would keep the last of two equal keys and drop the other."""
        seen = set()
        for node, _ in mapping.value:
            line = node.start_mark.line + 1
            if not isinstance(node, yaml.ScalarNode):
                raise ValueError(f"the key on line {line} is a list or a mapping")
            key = node.value if node.value in ("<<", "=") else self.construct_object(node)  # those two have no value
            if key in seen:
                raise ValueError(f"duplicate key {node.value[:100]!r} on line {line}. Remove one.")
            seen.add(key)


class _YamlDumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        """Quotes what YAML 1.2 would read as a number, such as the id 523348e6."""
        quote = "'" if text[:1].isdigit() or _scalar_type(text) else None
        style = '"' if "\x85" in text else quote  # this line break survives only as an escape
        return self.represent_scalar(YAML_TAG + "str", text, style=style)


_YamlLoader.add_constructor(YAML_TAG + "int", _YamlLoader.construct_integer)
_YamlDumper.add_representer(str, _YamlDumper.represent_text)


def _scalar_type(text: str) -> str | None:
    return next((name for name, pattern in YAML_SCALARS.items() if re.fullmatch(pattern, text)), None)


def parse_yaml(text: str, source: object) -> Any:
    """With the scalars of YAML 1.2, where 1e-5 is a number. A repeated key is an error."""
    try:
        loader = _YamlLoader(text)
        root = loader.get_single_node()
        # Counted before any value is built, as a few aliases can stand for billions.
        pending = [root]
        for _ in range(MAX_YAML_VALUES):
            if not pending:
                return loader.construct_document(root) if root else None
            node = pending.pop()
            if isinstance(node, yaml.MappingNode):
                loader.check_keys(node)
                pending += [value for _, value in node.value]
            elif isinstance(node, yaml.SequenceNode):
                pending += node.value
    except RecursionError:
        raise UserError(f"{source} is nested too deeply") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:  # the last for a wrong !!tag
        raise UserError(f"{source} is not valid YAML: {error}") from None
    raise UserError(f"{source} expands to over {MAX_YAML_VALUES} values. Remove its nested aliases.")


def read_mapping(path: Path) -> dict[str, Any]:
    content = parse_yaml(read_text(path), path)
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold a YAML mapping of keys to values")
    return content


def plain(value: Any) -> Any:
    """The value as a YAML file would give it. From Python come paths, tuples and numpy's numbers too."""
    if hasattr(value, "tolist"):  # the numbers and arrays of numpy, pandas and torch
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        mapping = {}
        for key, item in value.items():
            with in_context(key):
                mapping[plain(key)] = plain(item)
        return mapping
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [plain(item) for item in value]
    raise UserError(f"{value!r} cannot stand in a spec or a config. Give numbers, text, paths, lists and dicts.")


def dump_yaml(content: object) -> str:
    return yaml.dump(content, Dumper=_YamlDumper, sort_keys=False, allow_unicode=True)


def dump_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return csv_lines([header, *rows])


def csv_lines(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def unguarded(cell: str) -> str:
    """As it was before `csv_lines` wrote it."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


def write_atomically(path: Path, content: str | bytes) -> None:
    with writing_atomically(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def writing_atomically(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}. Mend that, then run the same command again.") from None
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """The system releases the lock however its holder dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"another command is running in {folder}. Wait for it, or choose another --out.") from None
    with lock:
        for partial in folder.rglob(".*.partial"):
            partial.unlink()
        yield
