"""Baselines that read the story, its rules and the question, and name the answer with no reasoner."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dsrlm.config.sections import Config
from dsrlm.models.baselines.classifier import Classifier, mlp
from dsrlm.models.encoded import Encoded
from dsrlm.models.encoders import Encoder
from dsrlm.models.lstm import BiLstm
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils.device import upload

MAC_STEPS = 4


class TextClassifier(Classifier):
    """The encoder, then one way to summarise its tokens, then an MLP over that summary and the query."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        hidden = config.model.hidden
        super().__init__(config, dataset, 2 * hidden)
        self.encoder = Encoder(config)
        self.project = nn.Sequential(nn.LayerNorm(self.encoder.width), nn.Linear(self.encoder.width, hidden))
        self.query = nn.Linear(2 * hidden, hidden)
        self.summarise = SUMMARIES[config.model.kind](hidden)

    def features(self, batch: Sequence[Example]) -> Tensor:
        questions = [row.question or "What is {1} to {0}?".format(*row.queried_names) for row in batch]
        texts = [
            " ".join(filter(None, (row.story.text, row.background, q))) for row, q in zip(batch, questions, strict=True)
        ]
        encoded = self.encoder(texts)
        encoded = encoded._replace(states=self.project(encoded.states) * encoded.mask[..., None])

        # Each queried entity is the mean of the tokens of its mentions, or the first token if it has none.
        shares = np.zeros((len(batch), 2, encoded.states.shape[1]), dtype=np.float32)
        for number, row in enumerate(batch):
            for entity, start, end in row.story.mentions:
                _, first, last = encoded.tokens(number, start, end)
                shares[number, np.equal(row.query, entity), first:last] += 1
        shares[~shares.any(-1), 0] = 1
        entities = upload(shares / shares.sum(-1, keepdims=True), encoded.states.device, np.float32) @ encoded.states
        query = self.query(entities.flatten(1))
        return torch.cat([self.summarise(encoded, query, batch), query], dim=-1)


def attend(scores: Tensor, encoded: Encoded) -> Tensor:
    return (scores.masked_fill(~encoded.mask[..., None], -torch.inf).softmax(1) * encoded.states).sum(1)


class Mean(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, encoded: Encoded, query: Tensor, batch: Sequence[Example]) -> Tensor:
        return encoded.states.sum(1) / encoded.mask.sum(1, keepdim=True)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.key, self.score = nn.Linear(width, width), nn.Linear(width, 1)

    def forward(self, encoded: Encoded, query: Tensor, batch: Sequence[Example]) -> Tensor:
        return attend(self.score(torch.tanh(self.key(encoded.states) + query[:, None])), encoded)


class Lstm(Mean):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.lstm = BiLstm(width, width)

    def forward(self, encoded: Encoded, query: Tensor, batch: Sequence[Example]) -> Tensor:
        forwards, backwards = super().forward(self.lstm(encoded), query, batch).chunk(2, dim=-1)
        return forwards + backwards


class RelationNetwork(nn.Module):
    """Santoro et al. (2017): one MLP over every pair of sentences and the query."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.relate = mlp(3 * width, width, width)

    def forward(self, encoded: Encoded, query: Tensor, batch: Sequence[Example]) -> Tensor:
        spans = [[encoded.tokens(n, *span) for span in row.story.sentences()] for n, row in enumerate(batch)]
        stories = encoded.means([span for story in spans for span in story]).split([len(story) for story in spans])
        return torch.stack([self._mean_relation(objects, own) for objects, own in zip(stories, query, strict=True)])

    def _mean_relation(self, objects: Tensor, query: Tensor) -> Tensor:
        """The mean of the MLP over all pairs, without making them.

        Its last layer is linear, and a hidden unit is relu(a + b) for one term of each sentence. So the sum
        over pairs takes each term once for every partner with which it is above zero.
        """
        first, _, last = self.relate.children()
        assert isinstance(first, nn.Linear)
        left, right, asked = first.weight.chunk(3, dim=1)
        a, b = left @ objects.T + (asked @ query + first.bias)[:, None], right @ objects.T  # [unit, sentence]
        total = (a * _partners(a, b) + b * _partners(b, a)).sum(1)
        mean: Tensor = last(total / len(objects) ** 2)
        return mean


@torch.no_grad()
def _partners(terms: Tensor, others: Tensor) -> Tensor:
    """For each term, how many others of its row have a sum with it above zero."""
    return others.shape[1] - torch.searchsorted(others.sort().values, -terms, right=True)


class Mac(nn.Module):
    """Hudson and Manning (2018): recurrent control, read and write units over the tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.aspects = nn.ModuleList(nn.Linear(width, width) for _ in range(MAC_STEPS))
        self.control, self.combine, self.write = (nn.Linear(2 * width, width) for _ in range(3))
        self.recall, self.score = nn.Linear(width, width), nn.Linear(width, 1)

    def forward(self, encoded: Encoded, query: Tensor, batch: Sequence[Example]) -> Tensor:
        control = memory = query
        for aspect in self.aspects:
            control = torch.tanh(self.control(torch.cat([control, aspect(query)], dim=-1)))
            knowledge = self.combine(torch.cat([self.recall(memory)[:, None] * encoded.states, encoded.states], dim=-1))
            read = attend(self.score(nn.functional.elu(control[:, None] * knowledge)), encoded)
            memory = self.write(torch.cat([read, memory], dim=-1))
        return memory


SUMMARIES: dict[str, type[nn.Module]] = {
    "classifier": Mean,
    "attention": Attention,
    "lstm": Lstm,
    "relation_network": RelationNetwork,
    "mac": Mac,
}
