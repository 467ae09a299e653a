"""Command-line options that the commands share. This imports little, so that --help is quick."""

import argparse
from pathlib import Path


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def study_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m harness.{command}", description=description)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder of results (default: runs/NAME)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a trainer setting; may be repeated"
    )
    parser.add_argument("--address", metavar="RAY", help="join this Ray cluster: HOST:PORT, or auto")
    parser.add_argument("--dry-run", action="store_true", help="validate and print the plan, without starting Ray")
    return parser
