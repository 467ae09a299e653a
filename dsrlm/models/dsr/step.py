"""What one pass of DSR-LM over a batch gives, and a loss reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch import Tensor

from dsrlm.config.sections import Config
from dsrlm.models.base import true_graph
from dsrlm.models.dsr.rules import Selection
from dsrlm.models.extractors.base import Extraction
from dsrlm.reasoner.engine import Problem
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Example
from dsrlm.utils.errors import UserError

if TYPE_CHECKING:
    from dsrlm.models.dsr.model import DsrLm


@dataclass(frozen=True)
class Step:
    model: "DsrLm"
    batch: Sequence[Example]
    extraction: Extraction
    selection: Selection  # the rules that took part
    problem: Problem  # as the reasoner got it
    _answers: Tensor | None

    @property
    def config(self) -> Config:
        return self.model.config

    @property
    def program(self) -> Program:
        return self.model.program

    @property
    def facts(self) -> Tensor:
        """[story, subject, object, relation], the probability that the object is the subject's relation."""
        return self.extraction.facts

    @property
    def true_facts(self) -> Tensor:
        """Like `facts`, from the rows' own graphs."""
        return true_graph(self.batch, self.program, self.facts.device)

    @property
    def rule_weights(self) -> Tensor:
        """[rule], for the clauses in `model.rules.clauses`."""
        return self.model.rules.values

    @property
    def answers(self) -> Tensor:
        """[story, relation], the probability of each relation between the queried pair."""
        if self._answers is None:
            raise UserError("a loss that reads step.answers must list reasoner.provenance under uses")
        return self._answers
