"""Searches a space of settings, then tests the winner. Run it again to resume or extend the search."""

import harness
from dsrlm.utils.command import run_command, user_path
from harness.cli.options import count, study_options, study_parser


def main() -> None:
    parser = study_parser("sweep", __doc__)
    parser.add_argument("spec", type=user_path, help="a YAML file, or the name of a shipped one such as demo")
    parser.add_argument("--trials", type=count, metavar="N", help="trials in all, in place of search.trials")
    arguments = parser.parse_args()
    harness.run_sweep(arguments.spec, trials=arguments.trials, **study_options(arguments))


if __name__ == "__main__":
    run_command(main)
