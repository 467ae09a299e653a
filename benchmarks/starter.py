"""Whether the config of `dsrlm.init` learns, unedited: python -m benchmarks.starter [DOMAIN ...]"""

import csv
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import dsrlm
from benchmarks.domains import DOMAINS, Domain, rows
from dsrlm.utils.process import set_environment

TRAINING_ROWS, TRAINING_LENGTHS = 1500, (1, 2, 3)
TEST_ROWS, TEST_LENGTHS = 700, range(4, 11)


def write_table(path: Path, domain: Domain, lengths: Sequence[int], count: int, seed: int) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["story", "subject", "object", "label", "k"], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows(domain, lengths, count, seed))
    return path


def main() -> None:
    set_environment()
    print("domain      labels  k = 4..10  k = 10  CPU seconds")
    for name in sys.argv[1:] or DOMAINS:
        with tempfile.TemporaryDirectory() as temporary:
            folder, domain = Path(temporary), DOMAINS[name]
            dsrlm.init_project(write_table(folder / "mine.csv", domain, TRAINING_LENGTHS, TRAINING_ROWS, 10), folder)
            started = time.process_time()
            model = dsrlm.fit(folder / "config.yaml", folder / "run", settings={"train.threads": 1}, verbose=False)
            seconds = time.process_time() - started
            longer = write_table(folder / "longer.csv", domain, TEST_LENGTHS, TEST_ROWS, 11)
            scores = model.evaluate(longer, verbose=False)
            overall, longest = (100 * scores[metric] for metric in ("test/accuracy", "test/accuracy_k10"))
            print(f"{name:<12}{len(domain.labels):>6}{overall:>11.1f}{longest:>8.1f}{seconds:>13.0f}", flush=True)


if __name__ == "__main__":
    main()
