"""A program's rules with their weights: given or learnt, sampled for each batch, and written out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dsrlm.config.sections import Rules
from dsrlm.reasoner.encoding import encode
from dsrlm.reasoner.parser import parse_rule
from dsrlm.reasoner.program import Clause, Program
from dsrlm.tasks.base import Example
from dsrlm.utils.device import upload
from dsrlm.utils.files import dump_csv

# The proof search skips a rule of weight 0, which could then never recover.
LEAST_WEIGHT = 1e-6


class Selection(NamedTuple):
    clauses: list[Clause]
    rules: np.ndarray
    weights: Tensor  # [rule], or [story, rule] where stories state their own


class RuleWeights(nn.Module):
    def __init__(self, settings: Rules, program: Program) -> None:
        super().__init__()
        self.settings, self.program = settings, program
        learnt = settings.source == "learnt"
        clauses = program.candidates() if learnt else program.clauses
        self.clauses = [c for c in clauses if not (learnt and settings.filter and program.violates(c))]
        self.table = encode(self.clauses)
        self.values = nn.Parameter(torch.tensor([clause.weight for clause in self.clauses]), requires_grad=learnt)

        sampled = np.array([learnt and c.template in program.prompts for c in self.clauses], dtype=bool)
        stated = np.array([clause.stated for clause in self.clauses], dtype=bool)
        self.sampled, self.always = np.flatnonzero(sampled), np.flatnonzero(~sampled & ~stated)
        self.certain = np.flatnonzero([clause.certain for clause in self.clauses])
        self.violating = np.flatnonzero([program.violates(clause) for clause in self.clauses])
        self.learnt_stated = {self.clauses[row].rule: row for row in np.flatnonzero(stated).tolist() if learnt}
        self._parsed: dict[str, Clause] = {}

    def at(self, rows: np.ndarray) -> Tensor:
        """The weights of those clauses."""
        return self.values.index_select(0, upload(rows, self.values.device))

    def select(self, batch: Sequence[Example]) -> Selection:
        """Rules drawn by weight in training, and the heaviest otherwise."""
        chosen = self.sampled
        if self.settings.samples != "all" and self.settings.samples < len(chosen):
            weights = self.values.detach().cpu()[chosen]
            if not weights.isfinite().all():
                raise FloatingPointError("a rule's weight is not finite")
            order = (
                torch.multinomial(weights, self.settings.samples)
                if self.training
                else weights.argsort(descending=True, stable=True)
            )
            chosen = np.sort(chosen[order[: self.settings.samples].numpy()])
        rows = np.concatenate([self.always, chosen])
        shared = Selection([self.clauses[row] for row in rows.tolist()], self.table[rows], self.at(rows))
        return self._with_stated(shared, batch) if any(example.rules for example in batch) else shared

    def _with_stated(self, shared: Selection, batch: Sequence[Example]) -> Selection:
        texts = sorted({text for example in batch for text, _ in example.rules})
        for text in set(texts) - set(self._parsed):
            self._parsed[text] = Clause(parse_rule(self.program, text), stated=True)
        clauses = [self._parsed[text] for text in texts]
        own_rules = [dict(example.rules) for example in batch]
        weights = upload([[own.get(text, 0.0) for text in texts] for own in own_rules], self.values.device, np.float32)
        for column, clause in enumerate(clauses):
            if clause.rule in self.learnt_stated:
                weights[:, column] = (weights[:, column] > 0) * self.values[self.learnt_stated[clause.rule]]
        return Selection(
            shared.clauses + clauses,
            np.concatenate([shared.rules, encode(clauses)]),
            torch.cat([shared.weights.expand(len(batch), -1), weights], dim=1),
        )

    @torch.no_grad()
    def project(self) -> None:
        self.values.clamp_(LEAST_WEIGHT, 1)
        if len(self.certain):
            self.values.index_fill_(0, upload(self.certain, self.values.device), 1)

    def in_words(self) -> list[tuple[str, float]]:
        return [(self.program.in_words(clause), weight) for clause, weight in self._heaviest_first(self.values)]

    def _heaviest_first(self, values: Tensor) -> list[tuple[Clause, float]]:
        weights = (round(weight, 6) for weight in values.tolist())
        return sorted(zip(self.clauses, weights, strict=True), key=lambda pair: -pair[1])

    def as_csv(self, values: Tensor) -> str:
        """Rules that are not composites need a further column, in the program's syntax."""
        general = any(clause.template != "composite" for clause in self.clauses)
        header = ["r1", "r2", "r3", "weight", "rule"] if general else ["r1", "r2", "r3", "weight"]
        rows = []
        for clause, weight in self._heaviest_first(values):
            r1, r2, r3, *_ = [self.program.relations[slot] for slot in clause.slots] + ["", "", ""]
            rows.append([r1, r2, r3, weight, self.program.format(clause)] if general else [r1, r2, r3, weight])
        return dump_csv(header, rows)
