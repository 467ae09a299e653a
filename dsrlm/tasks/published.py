"""Figures from the literature, under the names of our own metrics."""

from pathlib import Path

from dsrlm.tasks.base import Published
from dsrlm.utils.files import read_mapping


def read_published(path: Path, section: str) -> list[Published]:
    table = read_mapping(path)[section]
    results = []
    for name, figures in table["percent"].items():
        percent = {f"test/accuracy_k{k}": value for k, value in enumerate(figures.get("per_k", ()), table["first_k"])}
        percent["test/accuracy"] = figures["overall"]
        results.append(
            Published(name, {metric: round(value / 100, 4) for metric, value in percent.items()}, table["note"])
        )
    return results
