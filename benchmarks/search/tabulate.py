"""Writes curves.csv from a finished sweep of curves.yaml: each config, and its accuracy at each validation."""

from benchmarks.search.problems import OWN_CURVES
from dsrlm.utils.command import Parser, run_command, user_path
from dsrlm.utils.files import dump_csv, write_atomically
from harness.record.storage import Record


def main() -> None:
    parser = Parser("benchmarks.search.tabulate", __doc__)
    parser.add_argument("folder", type=user_path, help="the sweep's")
    trials = [job for job in Record(parser.parse_args().folder).select("trial") if job.state == "complete"]
    header = [*trials[0].params, *(f"step {report.step}" for report in trials[0].reports)]
    rows = [[*job.params.values(), *(report.score for report in job.reports)] for job in trials]
    short = [[float(f"{cell:.4g}") if isinstance(cell, float) else cell for cell in row] for row in rows]
    write_atomically(OWN_CURVES, dump_csv(header, short))
    print(f"Wrote {len(trials)} curves to {OWN_CURVES}")


if __name__ == "__main__":
    run_command(main)
