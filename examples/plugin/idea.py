"""Two ideas to try on DSR-LM: a loss that wants facts to be sure, and a bilinear extractor."""

from pydantic import Field
from torch import Tensor, nn

import dsrlm


@dsrlm.register_loss("fact_entropy")
def fact_entropy(step: dsrlm.Step) -> Tensor:
    """The binary entropy of a story's facts, which is least when each is 0 or 1."""
    p = step.facts.clamp(1e-9, 1 - 1e-9)
    entropy = -p * p.log() - (1 - p) * (1 - p).log()
    return entropy.sum() / len(step.batch)


class BilinearSettings(dsrlm.PartSettings):
    rank: int = Field(64, ge=1)


@dsrlm.register_extractor("bilinear", settings=BilinearSettings)
class Bilinear(dsrlm.Extractor):
    """A low-rank product of the two names, and of each with the text between them."""

    def __init__(self, config, program):
        super().__init__(config, program)
        width, rank = self.encoder.width, config.model.rank
        self.subject = nn.Linear(width, rank)
        self.object = nn.Linear(width, rank)
        self.span = nn.Linear(width, rank)
        self.output = self.output_layer(rank)

    def logits(self, pairs: dsrlm.Pairs) -> Tensor:
        subject = self.subject(pairs.names)[pairs.subject]
        obj = self.object(pairs.names)[pairs.object]
        span = self.span(pairs.spans)[pairs.span]
        return self.output(subject * obj + span * (1 + subject - obj))
