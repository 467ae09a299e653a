"""All that is wrong with a table, so that one run can tell it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dsrlm.utils.errors import UserError

MOST_MESSAGES, MOST_ROWS = 100, 20
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


class Place(NamedTuple):
    file: Path
    number: int  # a line of JSON, or the row that a spreadsheet shows


@dataclass
class Places:
    """Counts all, and keeps the first few."""

    count: int = 0
    first: list[Place] = field(default_factory=list)

    def add(self, place: Place) -> None:
        self.count += 1
        if len(self.first) < MOST_ROWS:
            self.first.append(place)

    def __str__(self) -> str:
        parts = []
        for file in dict.fromkeys(place.file for place in self.first):
            numbers = sorted(place.number for place in self.first if place.file == file)
            unit = ("line" if file.suffix.lower() in JSON_SUFFIXES else "row") + "s" * (len(numbers) > 1)
            parts.append(f"{file}, {unit} {', '.join(map(str, numbers))}")
        more = self.count - len(self.first)
        return "; ".join(parts) + (f" and {more:,} more" if more else "")


class Problems:
    def __init__(self) -> None:
        self._of_files: list[str] = []
        self._of_rows: dict[str, Places] = {}

    def add(self, place: Place, message: str) -> None:
        if message not in self._of_rows and len(self._of_rows) >= MOST_MESSAGES:
            message = "further problems"
        places = self._of_rows.setdefault(message, Places())
        if place not in places.first[-1:]:
            places.add(place)

    @contextlib.contextmanager
    def at(self, place: Place | None = None) -> Iterator[None]:
        """Notes a mistake and goes on. One with no place says itself where it lies."""
        try:
            yield
        except UserError as error:
            if place:
                self.add(place, str(error))
            else:
                self._of_files.append(str(error))

    @property
    def count(self) -> int:
        return len(self._of_files) + sum(places.count for places in self._of_rows.values())

    def refuse_any(self) -> None:
        in_order = sorted(self._of_rows.items(), key=lambda item: min(item[1].first))
        lines = [*self._of_files, *(f"{places}: {message}" for message, places in in_order)]
        if count := self.count:
            raise UserError(lines[0] if count == 1 else "\n  ".join([f"the data has {count:,} problems:", *lines]))
