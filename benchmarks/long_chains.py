"""Time and memory of `max` on one generated chain, as it grows. Each link is spread over all 20 relations."""

import random
import resource
import time

import numpy as np
import torch

from dsrlm.config.sections import Data
from dsrlm.models.base import true_graph
from dsrlm.plugins.loading import schema_of
from dsrlm.reasoner.encoding import encode
from dsrlm.reasoner.engine import Problem, answer
from dsrlm.tasks.clutrr.generator import generate
from dsrlm.tasks.clutrr.names import TRAINING_NAMES

PEOPLE = (3, 25, 50, 100, 200)


def main() -> None:
    torch.set_num_threads(1)
    program = schema_of().registry.task("clutrr").program(Data())
    rules = encode(program.clauses)
    print("people  seconds  peak MiB  right")
    for people in PEOPLE:
        [story] = generate(people - 1, 1, TRAINING_NAMES, random.Random(0))
        truth = true_graph([story], program, torch.device("cpu"))
        facts = 0.9 * truth + 0.005 * truth.any(-1, keepdim=True)
        problem = Problem(facts, np.array([people]), np.array([story.query]), rules, torch.ones(len(rules)))
        started = time.process_time()
        best = int(answer(program, problem, "max").argmax())
        seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        if people > PEOPLE[0]:  # the first only loads the compiled code
            print(f"{people:6}  {seconds:7.3f}  {peak:8.0f}  {program.relations[best] == story.label}")


if __name__ == "__main__":
    main()
