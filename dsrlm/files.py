"""Reading users' text and YAML, and writing files that are whole or absent."""

import contextlib
import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import platformdirs
import yaml
from ruamel.yaml import YAML, YAMLError

from dsrlm.errors import UserError

MAX_YAML_VALUES = 20_000
MAX_LINE_BYTES = 1 << 20
FORMULA = re.compile(r"(?![+-]\d+\.?\d*$)[=+@\t\r-]")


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


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Streams the objects of a JSON Lines file, with their line numbers."""
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), start=1):
            where = f"{path}, line {number}"
            if len(line) == MAX_LINE_BYTES:
                raise UserError(f"{where}: longer than the limit of {MAX_LINE_BYTES} bytes")
            if not (text := decode(line, where).strip()):
                continue
            try:
                row = json.loads(text)
            except json.JSONDecodeError as error:
                raise UserError(f"{where}: not JSON ({error.msg}). Write one object a line.") from None
            if not isinstance(row, dict):
                raise UserError(f"{where}: expected one JSON object a line")
            yield number, row


def csv_rows(text: str, source: object, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows that are not blank, by lower-case column name, with the numbers a spreadsheet shows."""
    reader = csv.reader(io.StringIO(text, newline=""))
    try:
        rows = [
            (number, [cell.strip() for cell in row]) for number, row in enumerate(reader, 1) if "".join(row).strip()
        ]
    except csv.Error as error:
        raise UserError(f"{source}, line {reader.line_num}: {error}") from None
    first, header = (rows[0][0], [name.lower() for name in rows[0][1]]) if rows else (1, [])
    for name in required:
        if header.count(name) != 1:
            raise UserError(
                f"{source}, row {first}: expected a comma-separated header with one column {name}, "
                f"but found {','.join(header)[:100]!r}"
            )
    for number, row in rows[1:]:
        if any(row[len(header) :]) or len(row) <= max(map(header.index, required)):
            raise UserError(f"{source}, row {number}: {len(row)} cells under a header of {len(header)}")
        yield number, dict(zip(header, row, strict=False))


def parse_yaml(text: str, source: object) -> Any:
    """YAML 1.2, where 1e-5 is a number and a repeated key is an error."""
    loader = YAML(typ="safe", pure=True)
    try:
        # Counted before any value is built, as a few aliases can stand for billions.
        pending = [loader.compose(text)]
        for _ in range(MAX_YAML_VALUES):
            if not pending:
                return YAML(typ="safe", pure=True).load(text)
            children = getattr(pending.pop(), "value", None)
            if isinstance(children, list):
                pending += [child[1] if isinstance(child, tuple) else child for child in children]
    except (YAMLError, RecursionError, ValueError) as error:
        raise UserError(f"{source} is not valid YAML: {str(error).partition('To suppress')[0].strip()}") from None
    raise UserError(f"{source} expands to over {MAX_YAML_VALUES} values. Remove its nested aliases.")


def read_mapping(path: Path) -> dict[str, Any]:
    content = parse_yaml(read_text(path), path)
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold a YAML mapping of keys to values")
    return content


def dump_yaml(content: object) -> str:
    class Dumper(yaml.SafeDumper):
        """Quotes what YAML 1.2 would read as a number, such as the id 523348e6."""

    def represent_text(dumper: Dumper, text: str) -> yaml.Node:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="'" if text[:1].isdigit() else None)

    Dumper.add_representer(str, represent_text)
    return yaml.dump(content, Dumper=Dumper, sort_keys=False, allow_unicode=True)


def dump_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row]
        for row in (header, *rows)
    )
    return text.getvalue()


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}. Mend that, then run the same command again.") from None
    finally:
        partial.unlink(missing_ok=True)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """metrics.json comes last, so a folder that has it is complete."""
    for name in sorted(files, key=lambda name: name == "metrics.json"):
        write_atomically(folder / name, files[name])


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
