"""Measures what each searched setting is worth, by changing it at a finished sweep's winner. Run it again to resume."""

import harness
from dsrlm.utils.command import Parser, run_command, user_path
from harness.cli.options import add_run_options, count, run_options


def main() -> None:
    parser = Parser("harness.effects", __doc__)
    parser.add_argument("folder", type=user_path, help="a finished sweep's folder")
    parser.add_argument("--seeds", type=count, default=3, metavar="N", help="trainings of each variant (default: 3)")
    add_run_options(parser)
    arguments = parser.parse_args()
    harness.run_effects(arguments.folder, seeds=arguments.seeds, **run_options(arguments))


if __name__ == "__main__":
    run_command(main)
