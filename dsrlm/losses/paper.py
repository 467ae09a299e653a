"""The paper's loss: w1 * J(answers, label) + w2 * the semantic loss of the facts, and that of the rules."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dsrlm.config.registry import Unused, register_loss
from dsrlm.config.sections import Config

if TYPE_CHECKING:
    from torch import Tensor

    from dsrlm.models.dsr.step import Step

TINY = 1e-12


def cross_entropy(p: "Tensor", target: "Tensor") -> "Tensor":
    return -p.where(target > 0, (1 - p).clamp(min=0)).add(TINY).log()


def without_extractor(config: Config, key: str) -> Iterator[Unused]:
    if config.model.backbone == "none":
        yield Unused("the model reads the true graph", [key])


def without_learnt_templates(config: Config, key: str) -> Iterator[Unused]:
    if config.rules.source == "given":
        yield Unused("rules.source is given", [key])
    if not config.program.prompts:
        yield Unused("the program learns no template", [key])


@register_loss("answer", setting="w1", weight=1.0)
def answer(step: "Step") -> "Tensor":
    """Binary cross-entropy of the final answer."""
    import numpy as np

    from dsrlm.utils.device import upload

    asked, target = marks = np.zeros((2, *step.answers.shape), dtype=bool)
    possible = np.array(step.program.asked)
    for row, example in enumerate(step.batch):
        if example.hypothesis:
            relation = step.program.numbers[example.hypothesis]
            asked[row, relation] = 1
            target[row, relation] = example.label == "true"
        else:
            asked[row, possible] = 1
            target[row, step.program.numbers[example.label]] = 1
    is_asked, is_true = upload(marks, step.answers.device, bool)
    return cross_entropy(step.answers, is_true).mul(is_asked).sum() / len(step.batch)


def _no_fact_to_constrain(config: Config) -> Iterator[Unused]:
    yield from without_extractor(config, "loss.w2")
    if not config.program.fact_constraints:
        yield Unused("the program has no constraint on facts", ["loss.w2"])


@register_loss("fact_constraints", setting="w2", weight=0.1, uses=(), unused=_no_fact_to_constrain)
def fact_constraints(step: "Step") -> "Tensor":
    """The probability that the extracted facts violate a constraint."""
    from dsrlm.reasoner.constraints import violation

    return violation(step.program, step.facts, [len(row.story.entities) for row in step.batch]).mean()


def _no_rule_to_constrain(config: Config) -> Iterator[Unused]:
    yield from without_learnt_templates(config, "loss.rule_constraints")
    if not config.program.rule_constraints:
        yield Unused("the program has no constraint on rules", ["loss.rule_constraints"])
    if config.rules.filter:
        yield Unused("rules.filter removes every rule that it would punish", ["loss.rule_constraints"])


@register_loss("rule_constraints", weight=0.01, uses=(), unused=_no_rule_to_constrain)
def rule_constraints(step: "Step") -> "Tensor":
    """The expected number of rules that violate a constraint."""
    return step.model.rules.at(step.model.rules.violating).sum()
