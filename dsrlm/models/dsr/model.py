"""DSR-LM: the extractor feeds the reasoner, and both learn from final answers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dsrlm.config.effects import active_losses, unused_settings
from dsrlm.config.sections import Config
from dsrlm.models.base import NO_ANSWER, Answer, Model, ParameterGroups, Prediction, finite, true_graph
from dsrlm.models.checks import check_true_facts
from dsrlm.models.dsr.initialisation import initialise_rules
from dsrlm.models.dsr.proofs import WEAKEST_STEP, verdict_and_proof
from dsrlm.models.dsr.rules import RuleWeights, Selection
from dsrlm.models.dsr.step import Step
from dsrlm.models.extractors.base import Extraction, Extractor
from dsrlm.reasoner.engine import Problem, answer
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils.device import upload

# Judging against one half, the faintest facts change nothing but make up nearly all of the search.
NEGLIGIBLE_FACT = 0.01


class DsrLm(Model):
    has_proofs = True
    needs_training_rows = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.extractor: Extractor | None = None
        if config.model.backbone != "none":
            self.extractor = config.registry.chosen("extractor", config).load()(config, self.program)
        self.rules = RuleWeights(config.rules, self.program)
        self.initial_rule_weights = self.rules.values.detach().clone()
        self.unused = unused_settings(config)
        self.loss_functions = {loss.name: loss.load() for loss in active_losses(config, self.unused)}

    def forward(self, batch: Sequence[Example]) -> Step:
        # Pr(r(s, o) | story): the language model reads a probability for each relation between each two entities.
        extraction = self.extract(batch)
        # The rules that take part, with their weights: in training, a sample drawn by weight.
        rules = self.rules.select(batch)
        # Pr(r(s, o) | facts, rules) for the queried pair: the program derives it, and passes gradients to both.
        problem = self.problem(batch, extraction.facts, rules)
        answers = self.reason(problem, one_label=not batch[0].hypothesis)
        return Step(self, batch, extraction, rules, problem, answers)

    def losses(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        """The terms of w1 * J(answers, label) + w2 * (the semantic loss) + ..., which lie in `dsrlm/losses`."""
        step = self(batch)
        return {name: function(step) for name, function in self.loss_functions.items()}

    def extract(self, batch: Sequence[Example]) -> Extraction:
        if self.extractor is None:
            check_true_facts(self.config, batch)
            return Extraction(true_graph(batch, self.program, self.rules.values.device))
        stories = [row.story for row in batch]
        extraction: Extraction = self.extractor(stories, self.config.augment.attach if self.training else 1)
        if not self.training:
            finite(extraction.facts)
        return extraction

    def problem(self, batch: Sequence[Example], facts: Tensor, rules: Selection) -> Problem:
        queries = np.array([example.query for example in batch])
        if self.extractor and not self.config.model.direct_fact:
            allowed = np.ones((*facts.shape[:3], 1), dtype=bool)
            allowed[np.arange(len(batch))[:, None], queries, queries[:, ::-1]] = False
            facts = facts * upload(allowed, facts.device, bool)
        if batch[0].hypothesis and not self.training:
            facts = facts * (facts >= NEGLIGIBLE_FACT)
        if self.program.derived:
            facts = torch.nn.functional.pad(facts, (0, len(self.program.derived)))
        sizes = np.array([len(example.story.entities) for example in batch])
        return Problem(facts, sizes, queries, rules.rules, rules.weights)

    def reason(self, problem: Problem, one_label: bool) -> Tensor | None:
        """None in a training whose losses read no answer. For `one_label`, evaluation finds only the likeliest."""
        reasoner = self.config.reasoner
        if not self.training:
            return answer(self.program, problem, reasoner.eval_provenance, reasoner.k, reasoner.engine, one_label)
        if "reasoner.provenance" in self.unused:
            return None
        return answer(self.program, problem, reasoner.provenance, reasoner.k, reasoner.engine)

    def predict(self, batch: Sequence[Example]) -> list[Prediction]:
        step = self(batch)
        predictions = []
        for example, answers, facts in zip(batch, step.answers.cpu().numpy(), step.facts.cpu().numpy(), strict=True):
            relations_right = self._relations_right(example, facts) if self.extractor else None
            predictions.append(Prediction(*self._label(example, answers), relations_right))
        return predictions

    @torch.no_grad()
    def explain(self, batch: Sequence[Example], show_guess: bool = False) -> list[Answer]:
        step, answers = self(batch), []
        for number, (example, probabilities) in enumerate(zip(batch, step.answers.cpu().numpy(), strict=True)):
            label, probability = self._label(example, probabilities)
            verdict, proof = verdict_and_proof(step, number, 0 if show_guess else WEAKEST_STEP)
            text = f"{verdict}\n{proof}" if proof else verdict
            answers.append(Answer(label, probability, proof, example.story.entities, text, example.id))
        return answers

    def initialise(self) -> None:
        initialise_rules(self.rules, self.config)
        self.initial_rule_weights = self.rules.values.detach().clone()

    def parameter_groups(self) -> ParameterGroups:
        encoder, others, _ = super().parameter_groups()
        rules = [parameter for parameter in others if parameter is self.rules.values]
        return ParameterGroups(
            encoder, [parameter for parameter in others if parameter is not self.rules.values], rules
        )

    def after_step(self) -> None:
        if self.rules.values.requires_grad:
            self.rules.project()

    def learnt_rules(self) -> list[tuple[str, float]]:
        return self.rules.in_words()

    def extra_files(self) -> dict[str, str]:
        return {
            "program.dsr": self.program.text,
            "rules.csv": self.rules.as_csv(self.rules.values),
            "first_rules.csv": self.rules.as_csv(self.initial_rule_weights),
        }

    def _label(self, example: Example, answers: np.ndarray) -> tuple[str, float]:
        if example.hypothesis:
            holds = float(answers[self.program.numbers[example.hypothesis]])
            return ("true", holds) if holds > 0.5 else ("false", 1 - holds)
        best = max(self.program.asked, key=lambda relation: answers[relation])
        if answers[best] > 0:
            return self.program.relations[best], float(answers[best])
        return "(no proof)" if NO_ANSWER in self.program.numbers else NO_ANSWER, 0.0

    def _relations_right(self, example: Example, facts: np.ndarray) -> int:
        """A true fact is right if it is its pair's likeliest relation or, where several may hold, above one half."""
        right = 0
        for subject, obj, name in example.facts:
            of_pair = facts[subject, obj]
            own = of_pair[self.program.numbers[name]]
            right += bool(own == of_pair.max() > 0 if self.program.exclusive else own > 0.5)
        return right
