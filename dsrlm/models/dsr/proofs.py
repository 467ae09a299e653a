"""An answer with its proof, in words."""

from collections.abc import Iterator

from dsrlm.models.dsr.step import Step
from dsrlm.reasoner.explain import Proof, best_proof

# Every soft fact and rule is above zero, so something can always be derived. Below this it is a guess.
WEAKEST_STEP = 0.05


def verdict_and_proof(step: Step, row: int, weakest_step: float) -> tuple[str, str | None]:
    """For one row of the batch. A proof with a step weaker than `weakest_step` counts as none."""
    example, program, answers = step.batch[row], step.program, step.answers[row].tolist()
    if example.hypothesis:
        asked = program.numbers[example.hypothesis]
        holds = "true" if answers[asked] > 0.5 else "false"
        verdict = f"{_claim(step, row, asked, *example.query)} is {holds} (probability {answers[asked]:.3g})"
        proved = program.negations.get(asked, asked)
        if proof := _tree(step, row, proved, weakest_step):
            return verdict, proof
        return f"{verdict}\nNo proof of {_claim(step, row, proved, *example.query)}, and the world is closed.", None

    subject, obj = example.queried_names
    best = max(program.asked, key=lambda relation: answers[relation])
    if proof := _tree(step, row, best, weakest_step):
        return f"{obj} is {subject}'s {program.relations[best]} (probability {answers[best]:.3g})", proof
    cause = f"no chain links them, or the best has a step below {weakest_step}"
    return f"No proof of what {obj} is to {subject}: {cause}.", None


def _tree(step: Step, row: int, relation: int, weakest_step: float) -> str | None:
    reasoner, likeliest = step.config.reasoner, not step.batch[row].hypothesis
    problem = step.problem.of_story(row)
    proof = best_proof(step.program, problem, relation, reasoner.eval_provenance, reasoner.k, likeliest)
    weights = problem.weights.detach().flatten().cpu().numpy()
    lines = []
    for margin, node, repeated in _outline(proof) if proof else ():
        strength = node.value if node.rule is None else float(weights[node.rule])
        if strength < weakest_step:
            return None
        reason = "as above" if repeated else _reason(step, row, node, strength)
        lines.append(f"{margin}{_claim(step, row, node.relation, node.subject, node.object)}  {reason}")
    return "\n".join(lines) or None


def _claim(step: Step, row: int, relation: int, subject: int, obj: int) -> str:
    entities = step.batch[row].story.entities
    return f"{step.program.relations[relation]}({entities[subject]}, {entities[obj]})"


def _reason(step: Step, row: int, node: Proof, strength: float) -> str:
    if node.rule is not None:
        return f"rule {strength:.3f}: {step.program.in_words(step.selection.clauses[node.rule])}"
    if step.config.model.backbone == "none":
        return "fact of the true graph"
    sentences = step.extraction.source(row, step.batch[row].story, node.relation, node.subject, node.object)
    return f'fact {strength:.3f}: "{sentences}"' if sentences else f"fact {strength:.3f}"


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
