"""An answer with its proof, in words."""

from collections.abc import Iterator

import torch

from dsrlm.dsr import DsrLm
from dsrlm.extraction.extractor import Extraction
from dsrlm.model import true_graph
from dsrlm.reasoner.explain import Proof, best_proof
from dsrlm.tasks.base import Example

# Every soft fact and rule is above zero, so something can always be derived. Below this it is a guess.
WEAKEST_STEP = 0.05


@torch.no_grad()
def explain(model: DsrLm, example: Example, weakest_step: float = WEAKEST_STEP) -> str:
    program, story, reasoner = model.program, example.story, model.config.reasoner
    extraction = model.extractor([story]) if model.extractor else None
    facts = extraction.facts if extraction else true_graph([example], program).to(model.rules.values.device)
    rules = model.rules.select([example])
    problem = model.problem([example], facts, rules)
    weights = rules.weights.flatten().tolist()
    answers = model.answers(problem)[0].tolist()
    asked = (
        program.relations.index(example.hypothesis)
        if example.hypothesis
        else max(program.positive_relations, key=answers.__getitem__)
    )

    def claim(relation: int, subject: int, obj: int) -> str:
        return f"{program.relations[relation]}({story.entities[subject]}, {story.entities[obj]})"

    def steps(proof: Proof) -> Iterator[float]:
        yield proof.value if proof.rule is None else weights[proof.rule]
        for premise in proof.premises:
            yield from steps(premise)

    def lines(proof: Proof, own: str = "", below: str = "") -> Iterator[str]:
        if proof.rule is not None:
            reason = f"rule {weights[proof.rule]:.3f}: {program.in_words(rules.clauses[proof.rule])}"
        elif extraction:
            reason = f'fact {proof.value:.3f}: "{_source(example, extraction, proof)}"'
        else:
            reason = "fact of the true graph"
        yield f"{own}{claim(proof.relation, proof.subject, proof.object)}  {reason}"
        for number, premise in enumerate(proof.premises, start=1):
            last = number == len(proof.premises)
            yield from lines(premise, below + ("└─ " if last else "├─ "), below + ("   " if last else "│  "))

    def tree(relation: int) -> list[str]:
        proof = best_proof(program, problem, relation, reasoner.eval_provenance, reasoner.k)
        return list(lines(proof)) if proof and min(steps(proof)) >= weakest_step else []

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


def _source(example: Example, extraction: Extraction, fact: Proof) -> str:
    """The sentences of the two mentions that gave a fact most of its odds."""
    mentions = [n for n, (a, b) in enumerate(extraction.pairs) if (a.entity, b.entity) == (fact.subject, fact.object)]
    pair = extraction.pairs[max(mentions, key=lambda number: float(extraction.logits[number, fact.relation]))]
    spans = [example.story.sentences()[place.sentence] for place in pair]
    return example.story.text[min(spans)[0] : max(spans)[1]].strip()
