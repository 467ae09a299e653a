"""Whether validation ranks an ablation's arms as the test does. Prints a CSV, and the correlations to stderr."""

import argparse
import statistics
import sys
from pathlib import Path

from scipy.stats import spearmanr

from dsrlm.utils.command import run_command
from dsrlm.utils.files import dump_csv
from harness.record.storage import Record
from harness.record.types import ranked

COLUMNS = {"val": "val/accuracy", "random_split_val": "random_val/accuracy", "test": "test/accuracy"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.validation", description=__doc__)
    parser.add_argument("folder", type=Path, help="a finished ablation on CLUTRR")
    record = Record(parser.parse_args().folder)
    means = {
        arm: [round(statistics.fmean(job.metrics[metric] for job in seeds), 4) for metric in COLUMNS.values()]
        for arm in record.metadata.arms
        if (seeds := ranked(record.select("seed", arm)))
    }
    print(dump_csv(("config", *COLUMNS), [(arm, *scores) for arm, scores in means.items()]), end="")
    *validations, test = zip(*means.values(), strict=True)
    for name, scores in zip(COLUMNS, validations, strict=False):
        print(f"Spearman of {name} with test: {spearmanr(scores, test).statistic:.2f}", file=sys.stderr)


if __name__ == "__main__":
    run_command(main)
