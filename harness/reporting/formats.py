"""Numbers as text, and a table as CSV, Markdown and LaTeX. What a user named stays text in each."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from dsrlm.utils.files import dump_csv
from harness.analysis.results import Cell
from harness.analysis.statistics import Estimate

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
LATEX |= {"<": "$<$", ">": "$>$", "[": "{[}", "*": "{*}"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}
MARKDOWN_SIGN = re.compile(r"([\\`*_|<>&$~]|\](?=\())")


class Data(NamedTuple):
    """For programs: numbers as numbers, accuracies as fractions, and one value a cell."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    data: Data | None = None  # for its CSV file, unless it holds only text

    def trimmed(self) -> Self:
        """Without the columns that have nothing to show."""
        return self.without([name for place, name in enumerate(self.header) if not any(r[place] for r in self.rows)])

    def without(self, columns: Sequence[str]) -> Self:
        kept = [place for place, name in enumerate(self.header) if name not in columns]
        header, *rows = ([row[place] for place in kept] for row in (self.header, *self.rows))
        return self._replace(header=header, rows=rows)


def listed(names: Sequence[str], most: int = 12) -> str:
    """With semicolons, as a name may hold commas."""
    if len(names) > most + 1:
        names = [*names[:most], f"and {len(names) - most} more"]
    return "; ".join(names)


def percent(value: float | None, sign: str = "-") -> str:
    """`sign` is as in a format spec: "+" shows that of a positive number too."""
    return "" if value is None else f"{100 * value:{sign}z.1f}"


def p_value(p: float | None) -> str:
    if p is None:
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def interval(estimate: Estimate | None, sign: str = "-") -> str:
    if estimate is None:
        return ""
    mean, low, high = (percent(value, sign) for value in estimate[:3])
    return f"{mean} [{low}, {high}]" if low else mean


def table_files(table: Table) -> dict[str, str]:
    """By file suffix."""
    lines = [[" ".join(cell.split()) for cell in row] for row in (table.header, *table.rows)]
    return {"csv": dump_csv(*(table.data or table[:2])), "md": _markdown(lines), "tex": _latex(lines)}


def _markdown(lines: list[list[str]]) -> str:
    header, *rows = ([MARKDOWN_SIGN.sub(r"\\\1", cell) for cell in line] for line in lines)
    alignment = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, alignment, *rows))


def _latex(lines: list[list[str]]) -> str:
    header, *rows = (" & ".join(cell.translate(str.maketrans(LATEX)) for cell in line) + r" \\" for line in lines)
    opening = r"\begin{tabular}{l" + "r" * (len(lines[0]) - 1) + "}"
    return "\n".join([opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])
