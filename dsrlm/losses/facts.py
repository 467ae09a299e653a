"""Loss terms on the extracted facts."""

import itertools
import re
from collections.abc import Sequence

import torch
from torch import Tensor

from dsrlm.models.extractors.base import Extraction
from dsrlm.models.extractors.windows import mentions_by_sentence
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Example

TINY = 1e-12


def word_anchor(facts: Tensor, batch: Sequence[Example], program: Program, by_gender: bool) -> Tensor:
    """Where a sentence has two names and one relation's word, that relation holds in the likelier direction.

    A model can meet this in the wrong direction, and use another relation as its code for the right one.
    `by_gender` stops that: the word can only describe someone of its own gender.
    """
    numbers = {name.lower(): number for number, name in enumerate(program.relations)}
    anchors = []
    for row, example in enumerate(batch):
        story = example.story
        for (start, end), entities in zip(story.sentences(), mentions_by_sentence(story), strict=True):
            named = set(entities)
            words = [numbers[word] for word in re.findall(r"[\w-]+", story.text[start:end].lower()) if word in numbers]
            if len(named) == 2 and len(words) == 1:
                gender = program.attributes[words[0]].get("gender") if by_gender else None
                pairs = [(a, b) for a, b in itertools.permutations(named) if not gender or example.genders[b] == gender]
                if pairs:
                    anchors.append((row, words[0], *pairs[0], *pairs[-1]))
    rows, relation, a, b, c, d = torch.tensor(anchors, dtype=torch.long, device=facts.device).reshape(-1, 6).T
    return -torch.maximum(facts[rows, a, b, relation], facts[rows, c, d, relation]).add(TINY).log().sum() / len(batch)


def distractor(extraction: Extraction) -> Tensor:
    """People of different stories are unrelated."""
    strangers = [number for number, (a, b) in enumerate(extraction.pairs) if a.story != b.story]
    return torch.nn.functional.softplus(extraction.logits[strangers].logsumexp(-1)).sum() / len(extraction.facts)


def true_relations(facts: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy against the true graph. The reverse edges that it lacks are left to the constraints.

    A story with no true fact is unlabelled, and left out.
    """
    linked = truth.any(-1, keepdim=True)
    labelled = linked.flatten(1).any(1)
    judged = (linked | ~linked.transpose(1, 2)) & labelled[:, None, None, None]
    return (cross_entropy(facts, truth) * judged).sum() / labelled.sum().clamp(min=1)


def cross_entropy(p: Tensor, target: Tensor) -> Tensor:
    return -torch.where(target > 0, p, (1 - p).clamp(min=0)).add(TINY).log()
