"""Retrains one config over several seeds, tests each, and logs them to MLflow."""

import functools
from pathlib import Path

from dsrlm.errors import run_command
from harness.options import count, study_parser


def main() -> None:
    parser = study_parser("final", __doc__)
    parser.add_argument("config", type=Path, help="a trainer config, as harness.export writes it")
    parser.add_argument("--seeds", type=count, default=3, metavar="N", help="counted up from train.seed (default: 3)")
    arguments = parser.parse_args()

    from dsrlm.settings import parse_assignments
    from harness.console import show_conclusion
    from harness.plan import plan_final
    from harness.results import check_seeds
    from harness.spec import locate
    from harness.study import carry_out

    make_plan = functools.partial(
        plan_final, locate(arguments.config), parse_assignments(arguments.set), arguments.seeds
    )
    if record := carry_out(make_plan, arguments.out, arguments.address, arguments.dry_run):
        show_conclusion(record)
        check_seeds(record)


if __name__ == "__main__":
    run_command(main)
