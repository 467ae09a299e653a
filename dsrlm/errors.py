"""Mistakes of the user's, and how a command ends on one."""

import difflib
import sys
from collections.abc import Callable, Iterable

from pydantic import ValidationError


class UserError(Exception):
    """A problem that the user can mend; the message says how."""


def suggest(name: object, known: Iterable[str]) -> str:
    options = list(known)
    close = difflib.get_close_matches(str(name), options, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(options)}."


def describe(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    found = "" if first["type"] == "missing" else f" (found {str(first['input'])[:60]!r})"
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}{found}"


def run_command(main: Callable[[], None]) -> None:
    try:
        main()
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to go on.", file=sys.stderr)
        sys.exit(130)
