"""Trains and tests every arm over the same seeds, beside the base. Run it again to resume or add to it."""

import harness
from dsrlm.utils.command import run_command, user_path
from harness.cli.options import count, study_options, study_parser


def main() -> None:
    parser = study_parser("ablate", __doc__)
    parser.add_argument("spec", type=user_path, help="a YAML file, or the name of a shipped one such as ablations")
    parser.add_argument("--seeds", type=count, metavar="N", help="in place of the spec's seeds")
    parser.add_argument("--arms", action="append", default=[], metavar="A,B", help="run only these, beside the base")
    arguments = parser.parse_args()
    harness.run_ablation(arguments.spec, seeds=arguments.seeds, arms=arguments.arms, **study_options(arguments))


if __name__ == "__main__":
    run_command(main)
