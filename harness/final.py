"""Retrains one config over several seeds, tests each, and logs them to MLflow."""

import functools

from dsrlm.utils.command import run_command, user_path
from harness.options import Options, count, study_parser


def main() -> None:
    parser = study_parser("final", __doc__)
    parser.add_argument("config", type=user_path, help="a trainer config, as harness.export writes it")
    parser.add_argument("--seeds", type=count, default=3, metavar="N", help="counted up from train.seed (default: 3)")
    arguments = parser.parse_args()

    from dsrlm.config.settings import parse_assignments
    from harness.console import show_conclusion
    from harness.driver.results import check_seeds
    from harness.driver.run import run_study
    from harness.spec.plan import plan_final
    from harness.spec.schema import locate

    make_plan = functools.partial(
        plan_final, locate(arguments.config), parse_assignments(arguments.set), arguments.seeds
    )
    if study := run_study(make_plan, Options.of(arguments)):
        show_conclusion(study.record)
        check_seeds(study.plan, study.record)


if __name__ == "__main__":
    run_command(main)
