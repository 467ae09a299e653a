"""Command-line options that the commands share. This imports little, so that --help is quick."""

import argparse
from pathlib import Path
from typing import NamedTuple

from dsrlm.utils.command import Parser, user_path


class Options(NamedTuple):
    out: Path | None = None
    address: str | None = None
    dry_run: bool = False
    accept_changed_code: bool = False

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Options":
        return cls(*(getattr(arguments, name) for name in cls._fields))


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def study_parser(command: str, description: str | None) -> Parser:
    parser = Parser(f"harness.{command}", description)
    parser.add_argument("--out", type=user_path, metavar="DIR", help="the folder of results (default: runs/NAME)")
    parser.add_set_option()
    parser.add_argument("--address", metavar="RAY", help="join this Ray cluster: HOST:PORT, or auto")
    parser.add_argument("--dry-run", action="store_true", help="validate and print the plan, without starting Ray")
    parser.add_code_option()
    return parser
