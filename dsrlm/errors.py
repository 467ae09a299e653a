"""Mistakes of the user's, and how a command ends on one."""

import difflib
import io
import reprlib
import shlex
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar, cast

from pydantic import BaseModel, ValidationError

Schema = TypeVar("Schema", bound=BaseModel)


class UserError(Exception):
    """A problem that the user can mend; the message says how."""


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


def this_command() -> str:
    return shlex.join(["python", *sys.orig_argv[1:]])


def run_command(main: Callable[[], None]) -> None:
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # batch jobs often have an ASCII locale
    try:
        main()
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print(f"Interrupted. To go on, run the same command again:\n  {this_command()}", file=sys.stderr)
        sys.exit(130)
