"""The relation extractor: an MLP over two names and the text around them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dsrlm.config.sections import Config
from dsrlm.models.dsr.limits import check_mentions
from dsrlm.models.encoders import Encoder
from dsrlm.models.extractors.windows import Place, Window, cut
from dsrlm.models.pieces import CHARACTERS, PAIRS, pieces
from dsrlm.reasoner.program import Program
from dsrlm.reasoner.recompute import recomputed
from dsrlm.tasks.story import Story

FARTHEST_NAME = 4
FIRST_LOGIT = -4.5  # most pairs are unrelated, and training starts from that


class Extraction(NamedTuple):
    facts: Tensor  # [story, subject, object, relation]
    pairs: list[tuple[Place, Place]]  # (subject, object) mentions
    logits: Tensor  # [pair, relation], against "no relation" at 0


class Extractor(nn.Module):
    def __init__(self, config: Config, program: Program) -> None:
        super().__init__()
        self.settings, self.exclusive = config.model, program.exclusive
        self.encoder = Encoder(config)
        width, hidden = self.encoder.width, config.model.hidden
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.names = nn.Linear(width, 4 * hidden)
        self.context = nn.Linear(width, hidden)
        self.distance = nn.Embedding((2 * FARTHEST_NAME + 1) * (config.model.reach + 1), hidden)
        self.output = nn.Linear(hidden, len(program.relations))
        nn.init.normal_(self.distance.weight, std=0.3)
        nn.init.constant_(self.output.bias, FIRST_LOGIT)

    def forward(self, stories: Sequence[Story], attach: int = 1) -> Extraction:
        size, relations = max(len(story.entities) for story in stories), self.output.out_features
        for story in stories:
            check_mentions(story, self.settings.reach, relations)
        pairs, logits = self._judge(stories, attach)

        # The odds of every mention of two entities add up.
        stray = len(stories) * size * size
        cells = [(a.story * size + a.entity) * size + b.entity if a.story == b.story else stray for a, b in pairs]
        index = torch.tensor(cells, dtype=torch.long, device=logits.device)
        odds = logits.new_zeros(stray + 1, relations).index_add(0, index, logits.clamp(max=30).exp())[:stray]
        facts = odds / (1 + (odds.sum(-1, keepdim=True) if self.exclusive else odds))
        return Extraction(facts.view(len(stories), size, size, relations), pairs, logits)

    def _judge(self, stories: Sequence[Story], attach: int) -> tuple[list[tuple[Place, Place]], Tensor]:
        windows = list(cut(stories, self.settings.window, self.settings.reach, attach))
        if not windows:
            return [], self.output.bias.double().expand(0, -1)
        shares = (max(len(window.text) / CHARACTERS, len(window.pairs) / PAIRS) for window in windows)
        parts = list(pieces(windows, shares))
        logits = [recomputed(len(parts) > 1, self.output.bias.device, self._logits, part) for part in parts]
        pairs = [
            (window.places[a], window.places[b])
            for window in windows
            for i, j in window.pairs
            for a, b in ((i, j), (j, i))
        ]
        return pairs, torch.cat(logits).double()

    def _logits(self, windows: Sequence[Window]) -> Tensor:
        """Of each pair, in both directions."""
        encoded = self.encoder([window.text for window in windows])

        names: list[tuple[int, int, int]] = []
        between: list[tuple[int, int, int]] = []
        rows = []
        for number, window in enumerate(windows):
            offset = len(names)
            names += [encoded.tokens(number, place.start, place.end) for place in window.places]
            for i, j in window.pairs:
                for a, b in ((i, j), (j, i)):
                    steps = max(-FARTHEST_NAME, min(FARTHEST_NAME, b - a)) + FARTHEST_NAME
                    lines = window.places[j].line - window.places[i].line
                    rows.append((offset + a, offset + b, len(between), lines * (2 * FARTHEST_NAME + 1) + steps))
                between.append((number, names[offset + i][1], names[offset + j][2]))

        subject, obj, span, distance = torch.tensor(rows, device=encoded.states.device).T
        name_vectors, span_vectors = self.norm(encoded.means(names + between)).split([len(names), len(between)])
        as_subject, as_object = self.names(name_vectors).chunk(2, dim=-1)
        own_a, match_a = as_subject.index_select(0, subject).chunk(2, dim=-1)
        own_b, match_b = as_object.index_select(0, obj).chunk(2, dim=-1)
        hidden = (
            own_a
            + own_b
            + match_a * match_b
            + self.context(span_vectors).index_select(0, span)
            + self.distance(distance)
        )
        logits: Tensor = self.output(nn.functional.gelu(hidden))
        return logits
