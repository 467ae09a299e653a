"""Retrains one config over several seeds, tests each, and logs them to MLflow."""

import harness
from dsrlm.utils.command import run_command, user_path
from harness.cli.options import count, study_options, study_parser


def main() -> None:
    parser = study_parser("final", __doc__)
    parser.add_argument("config", type=user_path, help="a trainer config, as harness.export writes it")
    parser.add_argument("--seeds", type=count, default=3, metavar="N", help="counted up from train.seed (default: 3)")
    arguments = parser.parse_args()
    harness.run_final(arguments.config, seeds=arguments.seeds, **study_options(arguments))


if __name__ == "__main__":
    run_command(main)
