"""Trains and tests every arm over the same seeds, beside the base. Run it again to resume or add to it."""

import functools

from dsrlm.utils.command import run_command, user_path
from harness.options import Options, count, study_parser


def main() -> None:
    parser = study_parser("ablate", __doc__)
    parser.add_argument("spec", type=user_path, help="a YAML file, or the name of a shipped one such as ablations")
    parser.add_argument("--seeds", type=count, metavar="N", help="in place of the spec's seeds")
    parser.add_argument("--arms", action="append", default=[], metavar="A,B", help="run only these, beside the base")
    arguments = parser.parse_args()

    from dsrlm.config.settings import parse_assignments
    from harness.console import show_conclusion
    from harness.driver.results import check_seeds
    from harness.driver.run import run_study
    from harness.spec.plan import plan_ablation, planner
    from harness.spec.schema import AblationSpec

    changes = {"seeds": arguments.seeds} if arguments.seeds else {}
    plan = functools.partial(plan_ablation, only=arguments.arms)
    make_plan = planner(AblationSpec, arguments.spec, changes, plan, parse_assignments(arguments.set))
    if study := run_study(make_plan, Options.of(arguments)):
        show_conclusion(study.record)
        check_seeds(study.plan, study.record)


if __name__ == "__main__":
    run_command(main)
