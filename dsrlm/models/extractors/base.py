"""What all extractors share: reading windows, and adding up the odds of each pair's mentions."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dsrlm.config.sections import Config
from dsrlm.models.encoded import Encoded
from dsrlm.models.encoders import Encoder
from dsrlm.models.extractors.limits import check_mentions
from dsrlm.models.extractors.windows import Place, Window, cut
from dsrlm.models.pieces import CHARACTERS, PAIRS, pieces
from dsrlm.reasoner.program import Program
from dsrlm.reasoner.recompute import recomputed
from dsrlm.tasks.story import Story
from dsrlm.utils.device import upload

INITIAL_LOGIT = -4.5  # most pairs are unrelated, and training starts from that


class Extraction(NamedTuple):
    facts: Tensor  # [story, subject, object, relation]
    pairs: Sequence[tuple[Place, Place]] = ()  # the (subject, object) mentions that were judged
    logits: Tensor = torch.zeros(0, 1)  # [pair, relation], against "no relation" at 0

    def source(self, row: int, story: Story, relation: int, subject: int, obj: int) -> str:
        """The sentences of the two mentions that gave a fact most of its odds, in the story of that row."""
        # Without attached stories, the pairs are in the order of their rows.
        first, last = (bisect.bisect_left(self.pairs, own, key=lambda pair: pair[0].story) for own in (row, row + 1))
        mentions = [n for n in range(first, last) if [place.entity for place in self.pairs[n]] == [subject, obj]]
        if not mentions:
            return ""
        strongest = max(mentions, key=lambda number: float(self.logits[number, relation]))
        earlier, later = sorted(story.sentences()[place.sentence] for place in self.pairs[strongest])
        return story.text[earlier[0] : later[1]].strip()


class Pairs(NamedTuple):
    """Pairs of mentions to judge, each in both directions. A vector is the normalised mean of its tokens."""

    encoded: Encoded  # every token of their windows
    names: Tensor  # [mention, width]
    spans: Tensor  # [span, width], of the text from the earlier mention to the later
    subject: Tensor  # [pair], its row of `names`
    object: Tensor
    span: Tensor  # [pair], its row of `spans`
    window: Tensor  # [pair], its text in `encoded`
    sentences_apart: Tensor  # [pair]


class Extractor(nn.Module, ABC):
    """A subclass gives `logits`."""

    def __init__(self, config: Config, program: Program) -> None:
        super().__init__()
        self.config, self.program = config, program
        self.encoder = Encoder(config)

    @abstractmethod
    def logits(self, pairs: Pairs) -> Tensor:
        """[pair, relation], against "no relation" at 0."""

    def output_layer(self, width: int) -> nn.Linear:
        """From that many features to the logits."""
        layer = nn.Linear(width, self.program.extracted)
        nn.init.constant_(layer.bias, INITIAL_LOGIT)
        return layer

    def forward(self, stories: Sequence[Story], attach: int = 1) -> Extraction:
        size, relations = max(len(story.entities) for story in stories), self.program.extracted
        for story in stories:
            check_mentions(story, self.config.model.reach, relations)
        pairs, logits = self._judge(stories, attach)

        # The odds of every mention of two entities add up.
        stray = len(stories) * size * size
        cells = [(a.story * size + a.entity) * size + b.entity if a.story == b.story else stray for a, b in pairs]
        index = upload(cells, logits.device)
        odds = logits.new_zeros(stray + 1, relations).index_add(0, index, logits.clamp(max=30).exp())[:stray]
        facts = odds / (1 + (odds.sum(-1, keepdim=True) if self.program.exclusive else odds))
        return Extraction(facts.view(len(stories), size, size, relations), pairs, logits)

    def _judge(self, stories: Sequence[Story], attach: int) -> tuple[list[tuple[Place, Place]], Tensor]:
        windows = list(cut(stories, self.config.model.window, self.config.model.reach, attach))
        device = next(self.parameters()).device
        if not windows:
            return [], torch.zeros(0, self.program.extracted, dtype=torch.float64, device=device)
        shares = (max(len(window.text) / CHARACTERS, len(window.pairs) / PAIRS) for window in windows)
        parts = list(pieces(windows, shares))
        logits = [recomputed(len(parts) > 1, device, self._logits, part) for part in parts]
        pairs = [
            (window.places[a], window.places[b])
            for window in windows
            for i, j in window.pairs
            for a, b in ((i, j), (j, i))
        ]
        return pairs, torch.cat(logits).double()

    def _logits(self, windows: Sequence[Window]) -> Tensor:
        pairs = self._read(windows)
        logits, expected = self.logits(pairs), [len(pairs.subject), self.program.extracted]
        if list(getattr(logits, "shape", ())) != expected:
            found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise self.config.registry.chosen("extractor", self.config).mistake(
                f"gave {found}, but its logits must be [pair, relation], here {expected}"
            )
        return logits

    def _read(self, windows: Sequence[Window]) -> Pairs:
        encoded = self.encoder([window.text for window in windows])
        names: list[tuple[int, int, int]] = []
        spans: list[tuple[int, int, int]] = []
        rows = []
        for number, window in enumerate(windows):
            offset = len(names)
            names += [encoded.tokens(number, place.start, place.end) for place in window.places]
            for i, j in window.pairs:
                earlier, later, apart = offset + i, offset + j, window.places[j].line - window.places[i].line
                rows += [(earlier, later, len(spans), number, apart), (later, earlier, len(spans), number, apart)]
                spans.append((number, names[earlier][1], names[later][2]))
        vectors = nn.functional.layer_norm(encoded.means(names + spans), [self.encoder.width])
        name_vectors, span_vectors = vectors.split([len(names), len(spans)])
        return Pairs(encoded, name_vectors, span_vectors, *upload(np.transpose(rows), vectors.device))
