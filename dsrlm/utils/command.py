"""What all commands share: their options, their signals, and how they end. It imports little, for a quick --help."""

import argparse
import errno
import io
import os
import shlex
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, TextIO

from dsrlm.utils.errors import UserError, is_out_of_memory
from dsrlm.utils.process import collect_garbage_seldom, set_environment
from dsrlm.utils.redaction import redact

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Parser(argparse.ArgumentParser):
    def __init__(self, module: str, description: str | None) -> None:
        super().__init__(prog=f"python -m {module}", description=description)

    def add_set_option(self) -> None:
        self.add_argument(
            "--set", action="append", default=[], metavar="KEY=VALUE", help="a trainer setting; may be repeated"
        )

    def add_code_option(self) -> None:
        self.add_argument(
            "--accept-changed-code", action="store_true", help="go on although the stored results came from other code"
        )

    def add_columns_option(self) -> None:
        self.add_argument("--columns", metavar="OURS=YOURS,...", help="which is which, as in story=text,label=answer")

    def add_model_options(self) -> None:
        """For a command that puts a trained model to work."""
        self.add_columns_option()
        self.add_argument("--split", help="the rows to read: all, or one split such as val")
        self.add_argument("--ner-model", metavar="NAME", help="finds people's names where they have no brackets")
        self.add_argument("--trust-plugins", action="store_true", help="run the plugins that the folder holds")

    def error(self, message: str) -> NoReturn:
        stray = message.partition("unrecognized arguments: ")[2].split()
        if assignments := [word.lstrip("+") for word in stray if "=" in word and not word.startswith("-")]:
            message += f". Settings are given as --set {assignments[0]}"
        if {"-m", "--multirun"} & set(stray):
            message += ". To try several values, list them in a spec's space, as in loss.w2: [0.01, 0.1]"
        super().error(redact(message))


def user_path(text: str) -> Path:
    """The shell leaves the ~ of --out=~/runs alone."""
    return Path(os.path.expanduser(text))


def this_command() -> str:
    return shlex.join(map(redact, ["python", *sys.orig_argv[1:]]))


def run_command(main: Callable[[], None]) -> None:
    set_environment()
    collect_garbage_seldom()
    warnings.formatwarning = lambda message, *_, **__: redact(f"warning: {message}\n")
    sys.stdout, sys.stderr = _tolerant(sys.stdout), _tolerant(sys.stderr)
    for number in STOP_SIGNALS:
        if number in (signal.SIGINT, signal.SIGTERM) or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            signal.signal(number, _interrupt)
    try:
        main()
    except KeyboardInterrupt:
        _end(130, f"Interrupted. To go on, run the same command again:\n  {this_command()}")
    except (UserError, OSError) as error:
        _end(2, f"error: {error}")
    except FloatingPointError as error:
        _end(2, f"error: the training diverged: {error}. Lower its learning rates.")
    except Exception as error:
        if not is_out_of_memory(error):  # a fault of ours
            _end(1, traceback.format_exc().rstrip())
        _end(2, "error: out of memory. Lower train.batch_size, or use a smaller model or a larger machine.")


def _end(code: int, message: str) -> NoReturn:
    print(redact(message), file=sys.stderr)
    sys.exit(code)


def _interrupt(*_: object) -> None:
    for number in STOP_SIGNALS:  # a second signal must not cut the clean-up short
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


class _Output(io.FileIO):
    """The work goes on when its reader has gone, be that `head` or a terminal."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            return len(content)


def _tolerant(stream: TextIO) -> TextIO:
    output = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
    # Batch jobs often have an ASCII locale.
    return io.TextIOWrapper(output, stream.encoding, errors="backslashreplace", line_buffering=True)
