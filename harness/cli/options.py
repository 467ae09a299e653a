"""Command-line options that the commands share. This imports little, so that --help is quick."""

import argparse
from typing import Any

from dsrlm.utils.command import Parser, user_path


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def study_parser(command: str, description: str | None) -> Parser:
    parser = Parser(f"harness.{command}", description)
    parser.add_argument("--out", type=user_path, metavar="DIR", help="the folder of results (default: runs/NAME)")
    parser.add_set_option()
    add_run_options(parser)
    return parser


def add_run_options(parser: Parser) -> None:
    parser.add_argument("--address", metavar="RAY", help="join this Ray cluster: HOST:PORT or auto; or local")
    parser.add_argument("--dry-run", action="store_true", help="validate and print the plan, without starting Ray")
    parser.add_code_option()


def study_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """What `study_parser` adds, as the keywords of `run_sweep` and its kin."""
    return {"out": arguments.out, "settings": arguments.set, **run_options(arguments)}


def run_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("address", "dry_run", "accept_changed_code")}
