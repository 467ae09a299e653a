"""CLUTRR behind the task interface."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dsrlm.config.registry import Unused, register_task
from dsrlm.config.sections import Augment, Config, Data, Train
from dsrlm.reasoner.parser import parse_program
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Dataset, Example, Published, Task, TestSet, by_k
from dsrlm.tasks.clutrr import validation
from dsrlm.tasks.clutrr.augment import rename, swap_genders
from dsrlm.tasks.clutrr.generator import generate
from dsrlm.tasks.clutrr.kinship import RELATIONS, SIBLINGS_IN_LAW
from dsrlm.tasks.clutrr.names import TRAINING_NAMES, VALIDATION_NAMES
from dsrlm.tasks.clutrr.source import CHECKSUMS
from dsrlm.tasks.clutrr.splits import Split, read_split
from dsrlm.tasks.overlap import fingerprints
from dsrlm.tasks.published import read_published
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import read_text
from dsrlm.utils.process import cached_for_call

FOLDER = Path(__file__).parent
IN_LAWS_FILE = FOLDER / "siblings_in_law.dsr"
STORIES_TO_TRAIN_ON, MOST_EPOCHS = 16_000, 50
PAPER_TEST_ROWS = [38, 105, 190, 174, 107, 144, 150, 119, 119]  # by k; they tell that split under any file name
DATA_SETTINGS = ("data.path", "data.rows", "data.eval_rows", "data.validation")
GENDER_SETTINGS = ("augment.rename", "augment.swap_genders", "loss.anchor_by_gender")


def _unused(config: Config) -> Iterator[Unused]:
    if config.data.path != "generated":
        yield Unused("data.path is not generated", ["data.rows"])
        if config.data.validation == "random":
            yield Unused("data.validation is random", ["data.eval_rows"])


@register_task("clutrr", uses=[*DATA_SETTINGS, *GENDER_SETTINGS], unused=_unused)
class Clutrr(Task):
    program_file = FOLDER / "kinship.dsr"
    adds_rules = True

    def load(self, data: Data) -> Dataset:
        rng = random.Random(f"{data.seed}/train")
        if data.path == "generated":
            split = Split([row for k in (2, 3) for row in generate(k, data.rows, TRAINING_NAMES, rng)])
        else:
            split = read_split(data.path, "train")
        rows = [*split.rows, *split.own_validation]
        labels = RELATIONS + (SIBLINGS_IN_LAW if any(map(_has_sibling_in_law, rows)) else ())
        program = self._program_for(data, labels)
        cut = validation.cut(split.rows, split.own_validation, data, rng)
        kept = set(map(id, cut.train))
        return Dataset(
            program,
            labels,
            cut.train,
            cut.val,
            cut.random_val,
            notes=(*split.notes, *cut.notes),
            withheld=fingerprints(row for row in rows if id(row) not in kept),
        )

    def test_set(self, data: Data, dataset: Dataset) -> TestSet:
        test = super().test_set(data, dataset)
        count = sum(map(_has_sibling_in_law, test.rows))
        if not count or set(SIBLINGS_IN_LAW) <= set(dataset.program.relations):
            return test
        rows = [row._replace(facts=tuple(fact for fact in row.facts if fact[2] in RELATIONS)) for row in test.rows]
        note = (
            f"{count} test rows have a brother- or sister-in-law, which training never shows. "
            "They are scored, though the model has no such relation."
        )
        return TestSet(rows, test.metrics, (*test.notes, note))

    def load_test(self, data: Data) -> TestSet:
        if data.path != "generated":
            split = read_split(data.path, "test")
            return TestSet(split.rows, notes=split.notes)
        rng = random.Random(f"{data.seed}/test")
        return TestSet(
            [row for k in validation.CHAIN_LENGTHS for row in generate(k, data.eval_rows, VALIDATION_NAMES, rng)]
        )

    def training_length(self, data: Data) -> Mapping[str, Any]:
        """Rule weights take about a thousand steps to settle, which two epochs of a small set do not give."""
        if data.path == "generated" or data.path in CHECKSUMS:
            return {}
        try:
            epochs = min(MOST_EPOCHS, math.ceil(STORIES_TO_TRAIN_ON / _training_rows(data.path)))
        except (UserError, OSError):
            return {}  # loading the data reports it, and some commands need none
        usual = Train()
        if epochs <= usual.epochs:
            return {}
        validations = math.ceil(usual.validations * usual.epochs / epochs)
        return {"train.epochs": float(epochs), "train.validations": validations}

    def augment(self, batch: Sequence[Example], settings: Augment, rng: random.Random) -> Sequence[Example]:
        if not settings.rename:
            return batch
        swapped = [swap_genders(row) if rng.random() < settings.swap_genders else row for row in batch]
        return rename(swapped, TRAINING_NAMES, rng)

    def published(self, data: Data, reads_text: bool) -> list[Published]:
        if [len(rows) for rows in by_k(self.load_test(data).rows).values()] != PAPER_TEST_ROWS:
            return []
        return read_published(FOLDER / "published.yaml", "text" if reads_text else "graph")

    def _program_for(self, data: Data, labels: Sequence[str]) -> Program:
        program = self.program(data)
        if labels != RELATIONS and not data.program:
            # Relations must be declared before the constraints on rules.
            text = program.text.replace("\nlearn ", f"\n{read_text(IN_LAWS_FILE)}\nlearn ", 1)
            program = parse_program(text, str(IN_LAWS_FILE))
        if missing := [relation for relation in labels if relation not in program.relations]:
            raise UserError(f"{data.program} lacks CLUTRR's relations {', '.join(missing)}")
        return program


@cached_for_call(16)
def _training_rows(location: str) -> int:
    return len(read_split(location, "train").rows)


def _has_sibling_in_law(row: Example) -> bool:
    return row.label in SIBLINGS_IN_LAW or any(fact[2] in SIBLINGS_IN_LAW for fact in row.facts)
