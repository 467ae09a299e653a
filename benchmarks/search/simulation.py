"""Plays one search on one problem, validation by validation, with time counted in whole trainings."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.search.problems import Problem
from benchmarks.search.searches import Searching
from harness.search.strategy import Decision


class Conditions(NamedTuple):
    workers: int = 1
    noise: float = 0.0  # the deviation of a training's luck, and again of each validation's
    budget: float = 20.0
    # Shares of a training: to save a checkpoint, and to load one. docs/benchmarks.md gives measured times.
    pause: float = 0.01
    resume: float = 0.01


@dataclass
class Training:
    best: float  # without the noise
    seen: np.ndarray
    done: int = 0


def cost_to_target(search: Searching, problem: Problem, conditions: Conditions, rng: np.random.Generator) -> float:
    """What all workers have spent when a training that reaches the target ends. Infinite past the budget."""
    for spent, finished in play(search, problem, conditions, rng):
        if spent > conditions.budget + 1e-9:
            break
        if finished >= problem.target:
            return spent
    return math.inf


def play(
    search: Searching, problem: Problem, conditions: Conditions, rng: np.random.Generator
) -> Iterator[tuple[float, float]]:
    """At each validation, what has been spent, and the true score of a training that ends there, or else 0."""
    curves = problem.new_trainer() if problem.new_trainer else problem.curves
    trainings: dict[int, Training] = {}
    validations: list[tuple[float, int]] = []  # when each running trial next validates

    def train(number: int, now: float) -> None:
        heapq.heappush(validations, (now + 1 / len(trainings[number].seen), number))

    def fill_a_worker(now: float) -> None:
        number, point = search.take()
        if number in trainings:
            return train(number, now + conditions.resume)
        [curve] = curves([point])
        luck = rng.normal() + rng.normal(size=len(curve))
        trainings[number] = Training(curve.max(), curve + conditions.noise * luck)
        train(number, now)

    for _ in range(conditions.workers):
        fill_a_worker(0.0)
    while True:
        now, number = heapq.heappop(validations)
        training = trainings[number]
        training.done += 1
        yield now * conditions.workers, training.best if training.done == len(training.seen) else 0.0
        decision = search.report(number, training.done, len(training.seen), float(training.seen[training.done - 1]))
        if decision is Decision.CONTINUE:
            train(number, now)
        else:
            fill_a_worker(now + conditions.pause * (decision is Decision.PAUSE))
