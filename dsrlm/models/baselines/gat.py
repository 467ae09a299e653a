"""Graph attention (Veličković et al., 2018) over the true graph, with typed edges."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dsrlm.config.sections import Config
from dsrlm.models.base import true_graph
from dsrlm.models.baselines.classifier import Classifier
from dsrlm.models.checks import check_true_facts
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils.device import upload

LAYERS = 3


class GraphAttention(Classifier):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        hidden, relations = config.model.hidden, dataset.program.extracted
        super().__init__(config, dataset, 3 * hidden)
        self.role = nn.Embedding(3, hidden)  # bystander, or either end of the query
        self.hypothesis = nn.Embedding(relations + 1, hidden)
        self.edge = nn.Linear(2 * relations, hidden)
        self.values = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(LAYERS))
        self.scores = nn.ModuleList(nn.Linear(hidden, 1) for _ in range(LAYERS))

    def features(self, batch: Sequence[Example]) -> Tensor:
        check_true_facts(self.config, batch)
        graph = true_graph(batch, self.program, self.role.weight.device).float()
        graph = torch.cat([graph, graph.transpose(1, 2)], dim=-1)
        neighbours = graph.any(-1) | torch.eye(graph.shape[1], dtype=torch.bool, device=graph.device)
        stories = torch.arange(len(batch), device=graph.device)[:, None]
        ends = upload([row.query for row in batch], graph.device)
        roles = stories.new_zeros(graph.shape[:2]).index_put((stories, ends), upload([1, 2], graph.device))

        nodes, edges = self.role(roles), self.edge(graph)
        for value, score in zip(self.values, self.scores, strict=True):
            projected = value(nodes)
            messages = torch.relu(projected[:, None] + edges)
            scores = score(nn.functional.leaky_relu(projected[:, :, None] + messages, 0.2))
            nodes = nodes + (scores.masked_fill(~neighbours[..., None], -torch.inf).softmax(2) * messages).sum(2)
        asked = upload(
            [self.program.relations.index(row.hypothesis) + 1 if row.hypothesis else 0 for row in batch], graph.device
        )
        return torch.cat([nodes[stories, ends].flatten(1), self.hypothesis(asked)], dim=-1)
