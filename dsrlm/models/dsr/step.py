"""What one pass of DSR-LM over a batch gives, and a loss reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from dsrlm.config.sections import Config
from dsrlm.models.base import true_graph
from dsrlm.models.dsr.rules import RuleWeights, Selection
from dsrlm.models.extractors.base import Extraction
from dsrlm.reasoner.engine import Problem
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Example
from dsrlm.utils.errors import UserError


@dataclass(frozen=True)
class Step:
    config: Config
    program: Program
    batch: Sequence[Example]
    extraction: Extraction
    rules: RuleWeights  # all of them
    selection: Selection  # those that took part
    problem: Problem  # as the reasoner got it
    _answers: Tensor | None
    unused: Mapping[str, str]  # the settings that have no effect here

    @property
    def facts(self) -> Tensor:
        """[story, subject, object, relation], the probability that the object is the subject's relation."""
        return self.extraction.facts

    @property
    def true_facts(self) -> Tensor:
        """Like `facts`, from the rows' own graphs."""
        return true_graph(self.batch, self.program).to(self.facts)

    @property
    def rule_weights(self) -> Tensor:
        """[rule], for the clauses in `rules.clauses`."""
        return self.rules.values

    @property
    def answers(self) -> Tensor:
        """[story, relation], the probability of each relation between the queried pair."""
        if self._answers is None:
            raise UserError("a loss that reads step.answers must list reasoner.provenance under uses")
        return self._answers
