"""The terms that we add to the paper's loss."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from dsrlm.config.registry import Unused, register_loss
from dsrlm.config.sections import Config, PartSettings
from dsrlm.losses.paper import TINY, cross_entropy, without_extractor, without_learnt_templates
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Dataset, Example
from dsrlm.tasks.story import ANCHOR_WORD
from dsrlm.utils.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor

    from dsrlm.models.dsr.step import Step


@register_loss(
    "rule_sparsity", weight=0.004, uses=(), unused=partial(without_learnt_templates, key="loss.rule_sparsity")
)
def rule_sparsity(step: "Step") -> "Tensor":
    """The total weight of the learnt templates, which clears out the rules that no story needs."""
    return step.model.rules.at(step.model.rules.sampled).sum()


class AnchorSettings(PartSettings):
    anchor_by_gender: bool = True
    """The anchor's word describes the one of the two who has its gender."""


def _anchor_unused(config: Config) -> Iterator[Unused]:
    yield from without_extractor(config, "loss.anchor")
    if not any("gender" in attributes for attributes in config.program.attributes):
        yield Unused("no relation of the program has a gender", ["loss.anchor_by_gender"])


@register_loss("anchor", weight=1.0, settings=AnchorSettings, uses=(), unused=_anchor_unused)
def anchor(step: "Step") -> "Tensor":
    """A sentence with two names and one relation's word states that relation, in the likelier direction.

    A model can meet this in the wrong direction, and use another relation as its code for the right one.
    `anchor_by_gender` stops that: the word can only describe someone of its own gender.
    """
    from dsrlm.utils.device import upload

    by_gender = step.config["loss.anchor_by_gender"] and "loss.anchor_by_gender" not in step.model.unused
    _, size, _, relations = step.facts.shape
    numbers = {name.lower(): number for number, name in enumerate(step.program.extracted_names)}
    cells = [
        ((row * size + subject) * size + obj) * relations + relation
        for row, example in enumerate(step.batch)
        for relation, directions in _stated_relations(example, step.program, numbers, by_gender)
        for subject, obj in (directions[0], directions[-1])
    ]
    likelier = step.facts.flatten().index_select(0, upload(cells, step.facts.device)).view(-1, 2).amax(1)
    return -likelier.add(TINY).log().sum() / len(step.batch)


def _stated_relations(
    example: Example, program: Program, numbers: dict[str, int], by_gender: bool
) -> Iterator[tuple[int, list[tuple[int, ...]]]]:
    """Each with the one or two (subject, object) that it may hold between. `numbers` are by lower-case name."""
    story = example.story
    for (start, end), entities in zip(story.sentences(), story.mentions_by_sentence(), strict=True):
        if len(set(entities)) != 2:
            continue
        words = [numbers[word] for word in ANCHOR_WORD.findall(story.text[start:end].lower()) if word in numbers]
        if len(words) == 1:
            gender = program.attributes[words[0]].get("gender") if by_gender else None
            both = itertools.permutations(set(entities))
            if directions := [pair for pair in both if not gender or example.genders[pair[1]] == gender]:
                yield words[0], directions


@register_loss("sparsity", weight=0.05, uses=(), unused=partial(without_extractor, key="loss.sparsity"))
def sparsity(step: "Step") -> "Tensor":
    """A story's total fact probability."""
    return step.facts.sum() / len(step.batch)


@register_loss("log_sparsity", uses=(), unused=partial(without_extractor, key="loss.log_sparsity"))
def log_sparsity(step: "Step") -> "Tensor":
    """Minus the log probability that a story states no fact. Unlike `sparsity`, it still pulls on a fact near 1.

    A reader that at first ignores a sentence's direction would otherwise keep the false fact for good.
    """
    return _against_facts(step.extraction.logits) / len(step.batch)


def _against_facts(logits: "Tensor") -> "Tensor":
    from torch.nn.functional import softplus

    return softplus(logits.logsumexp(-1)).sum()


def _no_strangers(config: Config) -> Iterator[Unused]:
    yield from without_extractor(config, "loss.distractor")
    for key, value in {"train.batch_size": 1, "model.reach": 0, "augment.attach": 1}.items():
        if config[key] == value:
            yield Unused(f"{key} is {value}", ["loss.distractor"])


@register_loss("distractor", weight=1.0, uses=(), unused=_no_strangers)
def distractor(step: "Step") -> "Tensor":
    """Facts between the people of different attached stories."""
    from dsrlm.utils.device import upload

    strangers = [number for number, (a, b) in enumerate(step.extraction.pairs) if a.story != b.story]
    logits = step.extraction.logits.index_select(0, upload(strangers, step.facts.device))
    return _against_facts(logits) / len(step.batch)


def _check_has_facts(config: Config, dataset: Dataset, test_rows: Sequence[Example]) -> None:
    if not any(row.facts for row in dataset.train):
        raise UserError("loss.facts has no effect here: no training row has facts. Remove it, or add some.")


@register_loss("facts", uses=(), unused=partial(without_extractor, key="loss.facts"), check_data=_check_has_facts)
def facts(step: "Step") -> "Tensor":
    """Cross-entropy against the true relations. Above 0, supervision is no longer weak.

    The reverse edges that the true graph lacks are left to the constraints. A story with no true fact is left out.
    """
    truth = step.true_facts
    linked = truth.any(-1, keepdim=True)
    labelled = linked.flatten(1).any(1)
    judged = (linked | ~linked.transpose(1, 2)) & labelled[:, None, None, None]
    return (cross_entropy(step.facts, truth) * judged).sum() / labelled.sum().clamp(min=1)
