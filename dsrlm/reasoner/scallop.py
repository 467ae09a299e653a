"""The same problems, answered by the real scallopy."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dsrlm.reasoner.encoding import CERTAIN, by_shape
from dsrlm.reasoner.program import Rule
from dsrlm.reasoner.provenances import SCALLOP_PROVENANCES

VARIABLES = "wxyz"


def answer(
    facts: Tensor, weights: Tensor, groups: np.ndarray, queries: np.ndarray, rules: np.ndarray, provenance: str, k: int
) -> Tensor:
    answers: Tensor = _Scallop.apply(facts, weights.expand(len(facts), -1), groups, queries, rules, provenance, k)
    return answers


def translate(shapes: tuple[tuple[Rule, bool], ...]) -> str:
    """Scallop source. All rules of one shape become the facts of one relation, as the paper's composites do."""
    lines = [
        "type question(usize, usize)",
        "type context(usize, usize, usize)",
        "rel derived(r, s, o) = context(r, s, o)",
        "rel answer(r) = question(s, o), derived(r, s, o)",
    ]
    for number, (shape, _) in enumerate(shapes):
        atoms = (shape.head, *shape.body)
        head, *body = (f"derived(r{a.relation}, {VARIABLES[a.subject]}, {VARIABLES[a.object]})" for a in atoms)
        switch = f"rule{number}({', '.join(f'r{atom.relation}' for atom in (*shape.body, shape.head))})"
        unequal = [f"{VARIABLES[a]} != {VARIABLES[b]}" for a, b in shape.unequal]
        lines.append(f"type rule{number}({', '.join(['usize'] * len(atoms))})")
        lines.append(f"rel {head} = {', '.join([switch, *body, *unequal])}")
    return "\n".join(lines)


@functools.lru_cache(maxsize=64)
def _compiled(shapes: tuple[tuple[Rule, bool], ...], relations: int, provenance: str, k: int) -> Any:
    """Built in the process that uses it, and with no iteration limit, which would cut chains silently."""
    import scallopy

    return scallopy.ScallopForwardFunction(
        program=translate(shapes),
        provenance=SCALLOP_PROVENANCES[provenance],
        k=k,
        non_probabilistic=["question", *(f"rule{number}" for number, (_, certain) in enumerate(shapes) if certain)],
        output_relation="answer",
        output_mapping=list(range(relations)),
        dispatch="serial",  # 0.2.5 panics when its own threads touch a tensor
    )


class _Scallop(torch.autograd.Function):
    """scallopy 0.1.9 calls backward from a hook of its own, so it gets leaves outside the caller's graph."""

    @staticmethod
    def forward(ctx: Any, facts: Tensor, weights: Tensor, *arguments: Any) -> Tensor:
        groups, queries, rules, provenance, k = arguments
        cells = (facts > 0).nonzero().cpu()
        ctx.cells, ctx.facts = cells, facts
        ctx.leaves = [values.detach().cpu().clone().requires_grad_() for values in (facts[facts > 0], weights)]
        inputs: dict[str, list[list[Any]]] = {"question": [[tuple(query)] for query in queries.tolist()]}
        inputs["context"] = [[] for _ in queries]
        disjunctions: list[dict[int, list[int]]] = [{} for _ in queries]
        shapes: list[Any] = []
        default_dtype = torch.get_default_dtype()
        with torch.enable_grad():
            for p, (story, subject, obj, relation) in zip(ctx.leaves[0].unbind(), cells.tolist(), strict=True):
                if (group := groups[story, subject, obj, relation]) >= 0:
                    disjunctions[story].setdefault(group, []).append(len(inputs["context"][story]))
                inputs["context"][story].append((p, (relation, subject, obj)))
            switches = [row.unbind() for row in ctx.leaves[1].unbind()]
            for shape, rows in by_shape(rules):
                for certain in np.unique(rules[rows, CERTAIN]).astype(bool).tolist():
                    tuples = {
                        row: tuple(rules[row, [*range(1, len(shape.body) + 1), 0]].tolist())
                        for row in rows[rules[rows, CERTAIN] == certain].tolist()
                    }
                    inputs[f"rule{len(shapes)}"] = [
                        [item if certain else (own[row], item) for row, item in tuples.items() if values[row] > 0]
                        for own, values in zip(switches, weights.tolist(), strict=True)
                    ]
                    shapes.append((shape, certain))
            run = _compiled(tuple(shapes), facts.shape[-1], provenance, k)
            torch.set_default_dtype(torch.float64)  # scallopy answers in the default type
            try:
                ctx.answers = run(**inputs, disjunctions={"context": [list(own.values()) for own in disjunctions]})
            finally:
                torch.set_default_dtype(default_dtype)
        answers: Tensor = ctx.answers.detach().to(facts)
        return answers

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.answers.requires_grad:
            ctx.answers.backward(upstream[0].cpu())
        stated, weights = (
            (torch.zeros_like(leaf) if leaf.grad is None else leaf.grad).to(ctx.facts) for leaf in ctx.leaves
        )
        facts = torch.zeros_like(ctx.facts).index_put(tuple(ctx.cells.T), stated)
        return facts, weights, None, None, None, None, None
