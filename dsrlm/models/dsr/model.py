"""DSR-LM: the extractor feeds the reasoner, and both learn from final answers."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from dsrlm.config.sections import Config
from dsrlm.config.settings import effective
from dsrlm.losses import facts as losses
from dsrlm.models.base import NO_ANSWER, Model, Prediction, finite, true_graph
from dsrlm.models.dsr.limits import check_true_facts
from dsrlm.models.dsr.rules import RuleWeights, Selection
from dsrlm.models.extractors.base import Extraction, Extractor
from dsrlm.reasoner.constraints import violation
from dsrlm.reasoner.engine import Problem, answer
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Example

# Judging against one half, the faintest facts change nothing but make up nearly all of the search.
NEGLIGIBLE_FACT = 0.01


class DsrLm(Model):
    def __init__(self, config: Config, program: Program) -> None:
        super().__init__()
        self.config, self.program = config, program
        self.extractor = None if config.model.backbone == "none" else Extractor(config, program)
        self.rules = RuleWeights(config.rules, program)
        self.in_effect = effective(config)
        if "train.epochs" not in self.in_effect:
            self.requires_grad_(False)  # no step could change anything

    def losses(self, batch: Sequence[Example]) -> dict[str, tuple[float, Tensor]]:
        program, reasoner = self.program, self.config.reasoner
        extraction = (
            self.extractor([row.story for row in batch], self.config.augment.attach) if self.extractor else None
        )
        facts = extraction.facts if extraction else self.true_facts(batch)

        def answer_loss() -> Tensor:
            problem = self.problem(batch, facts, self.rules.select(batch))
            answers = answer(program, problem, reasoner.provenance, reasoner.k, reasoner.engine)
            asked, target = torch.zeros_like(answers), torch.zeros_like(answers)
            for row, example in enumerate(batch):
                relation = program.relations.index(example.hypothesis or example.label)
                asked[row, [relation] if example.hypothesis else program.positive_relations] = 1
                target[row, relation] = example.label == "true" if example.hypothesis else True
            return (losses.cross_entropy(answers, target) * asked).sum() / len(batch)

        sizes = [len(row.story.entities) for row in batch]
        by_gender = self.in_effect.get("loss.anchor_by_gender", False)
        terms = {
            "loss.w1": ("answer", answer_loss),
            "loss.w2": ("fact_constraints", lambda: violation(program, facts, sizes).mean()),
            "loss.rule_constraints": ("rule_constraints", self.rules.expected_violations),
            "loss.rule_sparsity": ("rule_sparsity", lambda: self.rules.values[self.rules.sampled].sum()),
            "loss.anchor": ("anchor", lambda: losses.word_anchor(facts, batch, program, by_gender)),
            "loss.sparsity": ("sparsity", lambda: facts.sum() / len(batch)),
            "loss.distractor": ("distractor", lambda: losses.distractor(cast(Extraction, extraction))),
            "loss.facts": ("facts", lambda: losses.true_relations(facts, true_graph(batch, program).to(facts))),
        }
        return {name: (weight, term()) for key, (name, term) in terms.items() if (weight := self.in_effect.get(key))}

    def predict(self, batch: Sequence[Example]) -> list[Prediction]:
        facts = finite(self.extractor([row.story for row in batch]).facts) if self.extractor else self.true_facts(batch)
        answers = self.answers(self.problem(batch, facts, self.rules.select(batch)), best_only=not batch[0].hypothesis)
        names, predictions = self.program.relations, []
        for example, p, own_facts in zip(batch, answers.cpu().numpy(), facts.cpu().numpy(), strict=True):
            if example.hypothesis:
                label = "true" if p[names.index(example.hypothesis)] > 0.5 else "false"
            else:
                best = max(self.program.positive_relations, key=p.__getitem__)
                label = names[best] if p[best] > 0 else NO_ANSWER
            predictions.append(Prediction(label, self._relations_right(example, own_facts) if self.extractor else None))
        return predictions

    def answers(self, problem: Problem, best_only: bool = False) -> Tensor:
        reasoner = self.config.reasoner
        return answer(self.program, problem, reasoner.eval_provenance, reasoner.k, reasoner.engine, best_only)

    def problem(self, batch: Sequence[Example], facts: Tensor, rules: Selection) -> Problem:
        queries = np.array([example.query for example in batch])
        if self.extractor and not self.config.model.direct_fact:
            allowed = torch.ones_like(facts[..., :1])
            allowed[np.arange(len(batch))[:, None], queries, queries[:, ::-1].copy()] = 0
            facts = facts * allowed
        if batch[0].hypothesis and not self.training:
            facts = facts * (facts >= NEGLIGIBLE_FACT)
        sizes = np.array([len(example.story.entities) for example in batch])
        return Problem(facts, sizes, queries, rules.rules, rules.weights)

    def true_facts(self, batch: Sequence[Example]) -> Tensor:
        check_true_facts(self.config, batch)
        return true_graph(batch, self.program).to(self.rules.values.device)

    def _relations_right(self, example: Example, facts: np.ndarray) -> int:
        """A true fact is right if it is its pair's likeliest relation or, where several may hold, above one half."""
        cells = [(facts[a, b], self.program.numbers[name]) for a, b, name in example.facts]
        return sum(bool(p[r] == p.max() > 0 if self.program.exclusive else p[r] > 0.5) for p, r in cells)
