"""Times the native reasoner and scallopy back to back, forward and backward, on one thread."""

import argparse
import importlib.util
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dsrlm.reasoner.encoding import encode
from dsrlm.reasoner.engine import Problem, answer
from dsrlm.reasoner.program import Clause, Program, instantiate
from dsrlm.reasoner.provenances import SCALLOP_PROVENANCES
from dsrlm.utils.command import run_command
from dsrlm.utils.files import read_text

BATCH_SIZE = 16
PROOFS = 3
LEAST_SECONDS = 0.5
# scallopy has no max. Its nearest to sum is timed here, though it computes something else.
BASELINES = {**SCALLOP_PROVENANCES, "sum": "diffaddmultprob"}
ITERATION_LIMIT = 12  # the authors'
Step = Callable[[], object]


def loss(answers: torch.Tensor, stories: list[Any]) -> torch.Tensor:
    target = torch.nn.functional.one_hot(torch.tensor([story["target"] for story in stories]), answers.shape[1])
    return torch.nn.functional.binary_cross_entropy(answers.clamp(0, 1), target.to(answers))


def native_step(workload: dict[str, Any], stories: list[Any], provenance: str) -> Step:
    sizes = np.array([story["entities"] for story in stories])
    facts = torch.zeros(len(stories), sizes.max(), sizes.max(), len(workload["relations"]))
    for row, story in enumerate(stories):
        for subject, obj, probabilities in story["edges"]:
            facts[row, subject, obj] = torch.tensor(probabilities)
    rules = encode([Clause(instantiate("composite", rule[:3])) for rule in workload["rules"]])
    weights = torch.tensor([rule[3] for rule in workload["rules"]], requires_grad=True)
    problem = Problem(facts.requires_grad_(), sizes, np.array([story["question"] for story in stories]), rules, weights)
    return lambda: loss(answer(Program(exclusive=True), problem, provenance, PROOFS), stories).backward()


def scallop_step(workload: dict[str, Any], stories: list[Any], provenance: str) -> Step:
    """scallopy called directly with the workload's own program, so that our adapter adds nothing to its time."""
    import scallopy

    relations = range(len(workload["relations"]))
    forward = scallopy.ScallopForwardFunction(
        program=workload["program"],
        provenance=BASELINES[provenance],
        k=PROOFS,
        iter_limit=ITERATION_LIMIT,
        non_probabilistic=["question"],
        output_relation="answer",
        output_mapping=list(relations),
        dispatch="serial",
    )
    weights = torch.tensor([rule[3] for rule in workload["rules"]], requires_grad=True)
    edges = [torch.tensor([edge[2] for edge in story["edges"]], requires_grad=True) for story in stories]

    def step() -> None:
        tuples = ([(r, str(s), str(o)) for s, o, _ in story["edges"] for r in relations] for story in stories)
        answers = forward(
            question=[[tuple(map(str, story["question"]))] for story in stories],
            context=[list(zip(p.flatten(), own, strict=True)) for p, own in zip(edges, tuples, strict=True)],
            composite=[[(w, tuple(rule[:3])) for w, rule in zip(weights, workload["rules"], strict=True)]]
            * len(stories),
            disjunctions={"context": [torch.arange(p.numel()).view_as(p).tolist() for p in edges]},
        )
        loss(answers, stories).backward()

    return step


def milliseconds(steps: list[Step], stories: int) -> float:
    """CPU time a story."""
    started, passes = time.process_time(), 0
    while not passes or time.process_time() - started < LEAST_SECONDS:
        for step in steps:
            step()
        passes += 1
    return round(1000 * (time.process_time() - started) / passes / stories, 4)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reasoner", description=__doc__)
    parser.add_argument("workload", type=Path)
    workload = json.loads(read_text(parser.parse_args().workload))
    torch.set_num_threads(1)
    has_scallop = importlib.util.find_spec("scallopy") is not None
    if not has_scallop:
        print("scallopy is not installed, so only the native engine is timed.")

    results: dict[str, dict[str, dict[str, float | None]]] = {}
    for provenance in ("topk", "minmax", "sum", "max"):
        for k, stories in workload["stories"].items():
            batches = [stories[start : start + BATCH_SIZE] for start in range(0, len(stories), BATCH_SIZE)]
            steps = [native_step(workload, batch, provenance) for batch in batches]
            steps[0]()  # loads the compiled code
            native, scallop = milliseconds(steps, len(stories)), None
            if has_scallop and provenance in BASELINES:
                scallop = milliseconds([scallop_step(workload, batch, provenance) for batch in batches], len(stories))
            results.setdefault(provenance, {})[k] = {"native_ms": native, "scallop_ms": scallop}
            versus = f"  scallopy {scallop:9.1f} ms  {scallop / native:6.0f} times" if scallop else ""
            print(f"{provenance:<7} k = {k:<3} native {native:8.3f} ms{versus}", flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    run_command(main)
