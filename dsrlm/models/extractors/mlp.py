"""Our extractor: an MLP over two names, their product, their distance and the text between them."""

from torch import Tensor, nn

from dsrlm.config.sections import Config
from dsrlm.models.extractors.base import Extractor, Pairs
from dsrlm.reasoner.program import Program

FARTHEST_NAME = 4
NAME_DISTANCES = 2 * FARTHEST_NAME + 1


class MlpExtractor(Extractor):
    def __init__(self, config: Config, program: Program) -> None:
        super().__init__(config, program)
        width, hidden = self.encoder.width, config.model.hidden
        self.names = nn.Linear(width, 4 * hidden)
        self.context = nn.Linear(width, hidden)
        self.distance = nn.Embedding(NAME_DISTANCES * (config.model.reach + 1), hidden)
        self.output = self.output_layer(hidden)
        nn.init.normal_(self.distance.weight, std=0.3)

    def logits(self, pairs: Pairs) -> Tensor:
        as_subject, as_object = self.names(pairs.names).chunk(2, dim=-1)
        subject, subject_match = as_subject.index_select(0, pairs.subject).chunk(2, dim=-1)
        obj, object_match = as_object.index_select(0, pairs.object).chunk(2, dim=-1)
        names = subject + obj + subject_match * object_match
        context = self.context(pairs.spans).index_select(0, pairs.span)
        names_apart = (pairs.object - pairs.subject).clamp(-FARTHEST_NAME, FARTHEST_NAME) + FARTHEST_NAME
        distance = self.distance(pairs.sentences_apart * NAME_DISTANCES + names_apart)
        logits: Tensor = self.output(nn.functional.gelu(names + context + distance))
        return logits
