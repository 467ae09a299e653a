"""One application, under `sum`, of all the rules of one shape."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner.joins import plan_joins
from dsrlm.reasoner.program import Rule
from dsrlm.reasoner.tensors import Asked, different
from dsrlm.utils.device import upload

LETTERS = "wxyz"


class TableStep:
    """Composites, as one table from two relations to a third."""

    def __init__(self, rules: np.ndarray, weights: Tensor, relations: int) -> None:
        cells = upload((rules[:, 1] * relations + rules[:, 2]) * relations + rules[:, 0], weights.device)
        self.table = weights.new_zeros(relations**3).index_add_(0, cells, weights).view(-1, relations)

    def add(self, total: Tensor, derived: Tensor) -> Tensor:
        composed = _chains(derived, derived).mm(self.table).view(derived.shape)
        return total.addcmul(composed, different(derived.shape[1], derived.device))

    def add_asked(self, total: Tensor, derived: Tensor, asked: Asked) -> Tensor:
        stories, size, _, relations = derived.shape
        first, second = derived.flatten(0, 2).index_select(0, asked.links).view(2, stories, size, relations).unbind()
        chains = first.mT.bmm(second).flatten(1)
        return total.addmm(chains if asked.different is None else chains * asked.different, self.table)


class BlockStep:
    """Composites that give each pair from two sets of relations one head, as those that add up attributes do."""

    def __init__(self, rules: np.ndarray, weights: Tensor) -> None:
        order = np.lexsort((rules[:, 2], rules[:, 1]))
        self.firsts, self.seconds = (upload(np.unique(rules[:, place]), weights.device) for place in (1, 2))
        self.heads = upload(rules[order, 0], weights.device)
        self.weights = weights.index_select(0, upload(order, weights.device))

    @staticmethod
    def fits(rules: np.ndarray) -> bool:
        firsts, seconds = rules[:, 1], rules[:, 2]
        pairs = np.unique(firsts * (seconds.max() + 1) + seconds)
        return len(rules) == len(pairs) == len(np.unique(firsts)) * len(np.unique(seconds))

    def add(self, total: Tensor, derived: Tensor) -> Tensor:
        chains = _chains(derived.index_select(3, self.firsts), derived.index_select(3, self.seconds))
        composed = torch.zeros_like(derived).flatten(0, 2).index_add_(1, self.heads, chains * self.weights)
        return total.addcmul(composed.view(derived.shape), different(derived.shape[1], derived.device))

    def add_asked(self, total: Tensor, derived: Tensor, asked: Asked) -> Tensor:
        return total + asked.pick(self.add(torch.zeros_like(derived), derived))


class JoinStep:
    """Rules of any shape, each joined on its own."""

    def __init__(self, shape: Rule, rules: np.ndarray, weights: Tensor) -> None:
        self.shape, self.weights = shape, weights[..., None, None, :]
        self.heads, *self.body = upload(rules.T[: 1 + len(shape.body)], weights.device)

    def add(self, total: Tensor, derived: Tensor) -> Tensor:
        # In the equations, b numbers the stories and m the rules.
        operands = [derived.index_select(3, relations) for relations in self.body]
        operands += [different(derived.shape[1], derived.device)] * len(self.shape.unequal)
        first, *joins = plan_joins(self.shape)
        joined, axes = operands[first.operand], _axes(first.kept)
        for join in joins:
            equation = f"{axes},{_axes(join.variables)}->{_axes(join.kept)}"
            joined, axes = torch.einsum(equation, joined, operands[join.operand]), _axes(join.kept)
        heads = torch.einsum(f"{axes}->{_axes(self.shape.head[1:])}", joined)
        return total.index_add(3, self.heads, heads * self.weights)

    def add_asked(self, total: Tensor, derived: Tensor, asked: Asked) -> Tensor:
        return total + asked.pick(self.add(torch.zeros_like(derived), derived))


Step = TableStep | BlockStep | JoinStep


def _chains(first: Tensor, second: Tensor) -> Tensor:
    """[story and w and x, i and j]: from w by the relation i of `first`, then to x by the relation j of `second`."""
    stories, size, _, relations = first.shape
    chains = first.mT.reshape(stories, -1, size).bmm(second.flatten(2))
    return chains.view(stories, size, relations, size, -1).transpose(2, 3).reshape(stories * size * size, -1)


def _axes(variables: Iterable[int]) -> str:
    return f"b{''.join(LETTERS[variable] for variable in variables)}m"
