"""Scores finished DSR-LM trainings on each test file of a CLUTRR split, which need not be the one they trained on."""

import argparse
from pathlib import Path

from dsrlm.tasks.clutrr.reader import parse_file
from dsrlm.tasks.clutrr.source import read_source
from dsrlm.training.evaluation import measure
from dsrlm.training.loading import load_model
from dsrlm.utils.command import run_command


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.by_file", description=__doc__)
    parser.add_argument("split", help="an id, a zip or a folder")
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    contents = read_source(arguments.split, "test").contents
    files = {path.name: parse_file(path, content) for path, content in contents.items()}
    print("training", *(f"{name} ({len(rows)} rows)" for name, rows in files.items()), "all", sep=",")
    for folder in arguments.folders:
        model = load_model(folder)
        scores = [measure(model, "test", rows)["test/accuracy"] for rows in files.values()]
        sizes = [len(rows) for rows in files.values()]
        overall = sum(score * size for score, size in zip(scores, sizes, strict=True)) / sum(sizes)
        print(folder.name, *(f"{score:.4f}" for score in (*scores, overall)), sep=",", flush=True)


if __name__ == "__main__":
    run_command(main)
