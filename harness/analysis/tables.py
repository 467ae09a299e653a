"""A table of text as CSV, Markdown and LaTeX. What a user named stays text in each."""

import re

from dsrlm.utils.files import dump_csv

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": r"\textbar{}",
}
LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"} | {"[": "{[}", "*": "{*}"}


def formats(header: list[str], rows: list[list[str]]) -> dict[str, str]:
    """By file suffix."""
    cells = [[" ".join(cell.split()) for cell in row] for row in (header, *rows)]
    markdown = [[re.sub(r"([\\`*_|<>&$~]|\](?=\())", r"\\\1", cell) for cell in row] for row in cells]
    markdown.insert(1, ["---", *["---:"] * (len(header) - 1)])
    first, *rest = (" & ".join("".join(LATEX.get(c, c) for c in cell) for cell in row) + r" \\" for row in cells)
    opening = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    return {
        "csv": dump_csv(header, rows),
        "md": "".join(f"| {' | '.join(row)} |\n" for row in markdown),
        "tex": "\n".join([opening, r"\hline", first, r"\hline", *rest, r"\hline", r"\end{tabular}", ""]),
    }
