"""Loss terms on the extracted facts."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from dsrlm.extraction.extractor import Extraction
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Example

TINY = 1e-12


def word_anchor(facts: Tensor, batch: Sequence[Example], program: Program) -> Tensor:
    """Where a sentence has two names and one relation's word, that relation holds in the likelier direction."""
    numbers = {name.lower(): number for number, name in enumerate(program.relations)}
    anchors = []
    for row, example in enumerate(batch):
        story = example.story
        for start, end in story.sentences():
            named = {mention.entity for mention in story.mentions if start <= mention.start < end}
            words = [numbers[word] for word in re.findall(r"[\w-]+", story.text[start:end].lower()) if word in numbers]
            if len(named) == 2 and len(words) == 1:
                anchors.append((row, *named, *words))
    rows, a, b, relation = torch.tensor(anchors, dtype=torch.long, device=facts.device).reshape(-1, 4).T
    return -torch.maximum(facts[rows, a, b, relation], facts[rows, b, a, relation]).add(TINY).log().sum() / len(batch)


def distractor(extraction: Extraction) -> Tensor:
    """People of different stories are unrelated."""
    strangers = [number for number, (a, b) in enumerate(extraction.pairs) if a.story != b.story]
    return torch.nn.functional.softplus(extraction.logits[strangers].logsumexp(-1)).sum() / len(extraction.facts)


def true_relations(facts: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy against the true graph. The reverse edges that it lacks are left to the constraints."""
    linked = truth.any(-1, keepdim=True)
    judged = linked | ~linked.transpose(1, 2)
    return (cross_entropy(facts, truth) * judged).sum() / len(facts)


def cross_entropy(p: Tensor, target: Tensor) -> Tensor:
    return -torch.where(target > 0, p, (1 - p).clamp(min=0)).add(TINY).log()
