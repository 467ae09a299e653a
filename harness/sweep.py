"""Searches a space of settings, then tests the winner. Run it again to resume or extend the search."""

from dsrlm.utils.command import run_command, user_path
from harness.options import Options, count, study_parser


def main() -> None:
    parser = study_parser("sweep", __doc__)
    parser.add_argument("spec", type=user_path, help="a YAML file, or the name of a shipped one such as demo")
    parser.add_argument("--trials", type=count, metavar="N", help="trials in all, in place of search.trials")
    arguments = parser.parse_args()

    from dsrlm.config.settings import parse_assignments
    from harness.console import show_conclusion
    from harness.driver.run import run_study
    from harness.spec.plan import plan_sweep, planner
    from harness.spec.schema import SweepSpec

    changes = {"search": {"trials": arguments.trials}} if arguments.trials else {}
    make_plan = planner(SweepSpec, arguments.spec, changes, plan_sweep, parse_assignments(arguments.set))
    if study := run_study(make_plan, Options.of(arguments)):
        show_conclusion(study.record)


if __name__ == "__main__":
    run_command(main)
