"""Trains and tests every arm over the same seeds, beside the base. Run it again to resume or add to it."""

import functools
from pathlib import Path

from dsrlm.errors import run_command
from harness.options import count, study_parser


def main() -> None:
    parser = study_parser("ablate", __doc__)
    parser.add_argument("spec", type=Path, help="a YAML file, or the name of a shipped one such as ablations")
    parser.add_argument("--seeds", type=count, metavar="N", help="in place of the spec's seeds")
    parser.add_argument("--arms", metavar="A,B", help="run only these, beside the base")
    arguments = parser.parse_args()

    from dsrlm.settings import parse_assignments
    from harness.console import show_conclusion
    from harness.plan import plan_ablation, planner
    from harness.results import check_seeds
    from harness.spec import AblationSpec
    from harness.study import carry_out

    only = [name.strip() for name in arguments.arms.split(",")] if arguments.arms else []
    changes = {"seeds": arguments.seeds} if arguments.seeds else {}
    plan = functools.partial(plan_ablation, only=only)
    make_plan = planner(AblationSpec, arguments.spec, changes, plan, parse_assignments(arguments.set))
    if record := carry_out(make_plan, arguments.out, arguments.address, arguments.dry_run):
        show_conclusion(record)
        check_seeds(record)


if __name__ == "__main__":
    run_command(main)
