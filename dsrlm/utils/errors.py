"""Mistakes of the user's, and other faults that have a remedy."""

import contextlib
import difflib
import linecache
import reprlib
import traceback
from collections.abc import Iterable, Iterator
from typing import TypeVar, cast

from pydantic import BaseModel, ValidationError

Schema = TypeVar("Schema", bound=BaseModel)
PLUGIN_PACKAGE = "dsrlm_plugins_"  # how the name of each module of a plugin starts


class UserError(Exception):
    """A problem that the user can mend; the message says how."""


class PluginError(UserError):
    """A mistake in a plugin. The message has its file and line."""


class DamagedCheckpoint(Exception):
    """Its training has to start again."""


@contextlib.contextmanager
def in_context(where: object) -> Iterator[None]:
    """Says where a user's mistake lies, such as in which file."""
    try:
        yield
    except PluginError:
        raise
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


@contextlib.contextmanager
def blaming_plugins() -> Iterator[None]:
    """An error that comes from a plugin's code becomes a PluginError, unless it has a remedy of its own."""
    try:
        yield
    except (Exception, SystemExit) as error:
        place = blame(error)
        if not place or isinstance(error, PluginError | FloatingPointError) or is_out_of_memory(error):
            raise
        file, line = place
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        raise PluginError(f"{file}, line {line}: {cause}\n  {linecache.getline(file, line).strip()}") from error


def blame(error: BaseException) -> tuple[str, int] | None:
    """The last file and line of a plugin's that it passed through."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").startswith(PLUGIN_PACKAGE):
            return frame.f_code.co_filename, line
    return None


def suggest(name: object, known: Iterable[str]) -> str:
    options = list(known)
    close = difflib.get_close_matches(str(name), options, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(options)}."


def parse_as(schema: type[Schema], content: object) -> Schema:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, and is the likelier cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        for name in first["loc"][:-1]:
            schema = cast(type[Schema], schema.model_fields[str(name)].annotation)
        raise UserError(f"{key} is not a known key. {suggest(first['loc'][-1], schema.model_fields)}")
    if first["type"] == "missing":
        raise UserError(f"{key} is missing. Add it.")
    raise UserError(f"{key or 'it'} is {reprlib.repr(first['input'])}: {first['msg']}")


def is_out_of_memory(error: BaseException) -> bool:
    """torch raises a RuntimeError for that, on a CPU and on a GPU."""
    words = ("out of memory", "can't allocate memory", "std::bad_alloc")
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and any(w in str(error) for w in words))
