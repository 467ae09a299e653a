"""Small tools for tensors of the form [story, subject, object, relation or rule]."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner.encoding import by_shape
from dsrlm.reasoner.program import Rule
from dsrlm.utils.device import shared, upload


class Asked(NamedTuple):
    """Pairs of entities, numbered through the whole batch."""

    pairs: Tensor  # [story] the queried one
    links: Tensor  # [2, story, entity], flat: from the query's subject to each entity, and from each to its object
    different: Tensor | None  # [story, 1] whether the query has two entities. None if all do

    @classmethod
    def of(cls, queries: np.ndarray, facts: Tensor) -> "Asked":
        stories, size = facts.shape[:2]
        numbers, story = np.arange(stories * size * size).reshape(stories, size, size), np.arange(stories)
        subjects, objects = queries.T
        parts = (numbers[story, subjects, objects], numbers[story, subjects], numbers[story, :, objects])
        both, two = upload(np.concatenate(parts, axis=None), facts.device), subjects != objects
        return cls(both[:stories], both[stories:], None if two.all() else upload(two[:, None], facts.device, bool))

    def pick(self, atoms: Tensor) -> Tensor:
        """[story, subject, object, relation] to [story, relation]."""
        return atoms.flatten(0, 2).index_select(0, self.pairs)


def on_host(facts: Tensor, weights: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Both in one read, as each makes the host wait for the device. The weights become [story or 1, rule]."""
    parts = [facts.detach().flatten(), weights.detach().flatten()]
    if facts.device.type != "cpu":
        parts = list(torch.cat(parts).cpu().split([facts.numel(), weights.numel()]))
    own_facts, own_weights = (np.ascontiguousarray(part.numpy()) for part in parts)
    return own_facts.reshape(facts.shape), np.atleast_2d(own_weights.reshape(weights.shape))


def weighted_shapes(rules: np.ndarray, weights: Tensor) -> Iterator[tuple[Rule, np.ndarray, Tensor]]:
    """Each shape, with its rules and their weights."""
    for shape, rows in by_shape(rules):
        if len(rows) == len(rules):
            yield shape, rules, weights
        else:
            yield shape, rules[rows], weights.index_select(-1, upload(rows, weights.device))


@shared
def different(size: int, device: torch.device) -> Tensor:
    """[1, subject, object, 1], with 0 where they are the same."""
    return (1 - torch.eye(size, dtype=torch.float64, device=device))[None, ..., None]


def spread(values: Tensor, pair: tuple[int, ...], variables: int) -> Tensor:
    """With one axis for each variable in place of the subject's and the object's, for broadcasting."""
    values = values if pair[0] < pair[1] else values.transpose(1, 2)
    for variable in range(variables):
        if variable not in pair:
            values = values.unsqueeze(1 + variable)
    return values
