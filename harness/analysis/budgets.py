"""Whether an ablation's arms train for equally many steps, which the plan and the report both tell."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

SHOWN_BUDGETS = 8


def about_budgets(steps: Mapping[str, set[int]]) -> Iterator[str]:
    """`steps` has those of each arm's trainings. A model that learns nothing takes 0, and needs no budget."""
    arms = defaultdict(list)
    for name, counts in steps.items():
        if counts := counts - {0}:
            arms[min(counts), max(counts)].append(name)
    if len(arms) < 2:
        return
    budgets = []
    for (least, most), (first, *others) in list(arms.items())[:SHOWN_BUDGETS]:
        count = f"{least:,}" if least == most else f"{least:,} to {most:,}"
        budgets.append(f"{count} in {first}" + (f" and {len(others)} more" if others else ""))
    if len(arms) > SHOWN_BUDGETS:
        budgets.append(f"and {len(arms) - SHOWN_BUDGETS} other budgets")
    yield (
        f"The arms differ in steps, so a difference may come from the budget: {'; '.join(budgets)}. "
        "For equal budgets, give all the same train.steps."
    )
