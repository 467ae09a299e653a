"""An answer with its proof, in words."""

from collections.abc import Iterator

import torch

from dsrlm.models.dsr.model import DsrLm
from dsrlm.models.extractors.base import Extraction
from dsrlm.reasoner.explain import Proof, best_proof
from dsrlm.tasks.base import Example

# Every soft fact and rule is above zero, so something can always be derived. Below this it is a guess.
WEAKEST_STEP = 0.05


@torch.no_grad()
def explain(model: DsrLm, example: Example, weakest_step: float = WEAKEST_STEP) -> str:
    program, story, reasoner = model.program, example.story, model.config.reasoner
    extraction = model.extractor([story]) if model.extractor else None
    facts = extraction.facts if extraction else model.true_facts([example])
    rules = model.rules.select([example])
    problem = model.problem([example], facts, rules)
    weights, sentences = rules.weights.flatten().tolist(), story.sentences()
    answers = model.answers(problem, best_only=not example.hypothesis)[0].tolist()
    asked = (
        program.relations.index(example.hypothesis)
        if example.hypothesis
        else max(program.positive_relations, key=answers.__getitem__)
    )

    def claim(relation: int, subject: int, obj: int) -> str:
        return f"{program.relations[relation]}({story.entities[subject]}, {story.entities[obj]})"

    def strength(step: Proof) -> float:
        return step.value if step.rule is None else weights[step.rule]

    def reason(step: Proof) -> str:
        if step.rule is not None:
            return f"rule {strength(step):.3f}: {program.in_words(rules.clauses[step.rule])}"
        if extraction:
            return f'fact {strength(step):.3f}: "{_source(story.text, sentences, extraction, step)}"'
        return "fact of the true graph"

    def tree(relation: int) -> list[str]:
        proof = best_proof(program, problem, relation, reasoner.eval_provenance, reasoner.k, not example.hypothesis)
        steps = list(_outline(proof)) if proof else []
        if any(strength(step) < weakest_step for _, step, _ in steps):
            return []
        return [
            f"{margin}{claim(step.relation, step.subject, step.object)}  {'as above' if repeated else reason(step)}"
            for margin, step, repeated in steps
        ]

    subject, obj = example.queried_names
    if example.hypothesis:
        proved = program.negations.get(asked, asked)
        verdict = (
            f"{claim(asked, *example.query)} is {str(answers[asked] > 0.5).lower()} (probability {answers[asked]:.3g})"
        )
        return "\n".join(
            [verdict, *(tree(proved) or [f"No proof of {claim(proved, *example.query)}, and the world is closed."])]
        )
    if proof_lines := tree(asked):
        return "\n".join(
            [f"{obj} is {subject}'s {program.relations[asked]} (probability {answers[asked]:.3g})", *proof_lines]
        )
    return f"No proof of what {obj} is to {subject}: no chain links them, or the best has a step below {weakest_step}."


def _outline(proof: Proof) -> Iterator[tuple[str, Proof, bool]]:
    """Each step from the top down: its margin, itself, and whether its derivation has been shown already."""
    shown: set[int] = set()
    pending = [(proof, "", "")]
    while pending:
        step, margin, below = pending.pop()
        repeated = bool(step.premises) and id(step) in shown
        shown.add(id(step))
        yield margin, step, repeated
        for from_last, premise in enumerate(() if repeated else reversed(step.premises)):
            pending.append((premise, below + ("├─ " if from_last else "└─ "), below + ("│  " if from_last else "   ")))


def _source(text: str, sentences: list[tuple[int, int]], extraction: Extraction, fact: Proof) -> str:
    """The sentences of the two mentions that gave a fact most of its odds."""
    mentions = [n for n, (a, b) in enumerate(extraction.pairs) if (a.entity, b.entity) == (fact.subject, fact.object)]
    pair = extraction.pairs[max(mentions, key=lambda number: float(extraction.logits[number, fact.relation]))]
    spans = [sentences[place.sentence] for place in pair]
    return text[min(spans)[0] : max(spans)[1]].strip()
