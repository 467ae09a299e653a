"""CLUTRR behind the task interface."""

import random
from collections.abc import Sequence
from pathlib import Path

from dsrlm.config import Augment, Data
from dsrlm.errors import UserError
from dsrlm.tasks.base import Dataset, Example, Published, Task, TestSet, by_k
from dsrlm.tasks.clutrr import validation
from dsrlm.tasks.clutrr.augment import rename, swap_genders
from dsrlm.tasks.clutrr.generator import generate
from dsrlm.tasks.clutrr.kinship import RELATIONS
from dsrlm.tasks.clutrr.names import TRAINING_NAMES, VALIDATION_NAMES
from dsrlm.tasks.clutrr.reader import read_split
from dsrlm.tasks.published import read_published

FOLDER = Path(__file__).parent
PAPER_TEST_ROWS = [38, 105, 190, 174, 107, 144, 150, 119, 119]  # by k; they tell that split under any file name


class Clutrr(Task):
    program_file = FOLDER / "kinship.dsr"

    def load(self, data: Data) -> Dataset:
        program = self.program(data)
        if missing := [relation for relation in RELATIONS if relation not in program.relations]:
            raise UserError(f"{data.program} lacks CLUTRR's relations {', '.join(missing)}")
        rng = random.Random(f"{data.seed}/train")
        if data.path == "generated":
            rows = [row for k in (2, 3) for row in generate(k, data.rows, TRAINING_NAMES, rng)]
        else:
            rows = read_split(data.path, "train")
        rows, held = validation.hold_out_phrases(rows, data.seed)
        train, random_val = validation.hold_out_randomly(rows, rng)
        if data.validation == "random":
            return Dataset(program, RELATIONS, train + held, random_val)
        return Dataset(program, RELATIONS, train, validation.long_chains(held, train, data.eval_rows, rng), random_val)

    def load_test(self, data: Data) -> TestSet:
        if data.path != "generated":
            return TestSet(read_split(data.path, "test"))
        rng = random.Random(f"{data.seed}/test")
        return TestSet(
            [row for k in validation.CHAIN_LENGTHS for row in generate(k, data.eval_rows, VALIDATION_NAMES, rng)]
        )

    def unused(self, data: Data) -> dict[str, str]:
        unused = {"data.task is clutrr": "data.train_depth data.pool data.wording data.clean"}
        if data.path != "generated":
            unused["data.path is not generated"] = "data.rows"
            if data.validation == "random":
                unused["data.validation is random"] = "data.eval_rows"
        return unused

    def augment(self, batch: Sequence[Example], settings: Augment, rng: random.Random) -> Sequence[Example]:
        if not settings.rename:
            return batch
        swapped = [swap_genders(row) if rng.random() < settings.swap_genders else row for row in batch]
        return rename(swapped, TRAINING_NAMES, rng)

    def published(self, data: Data, reads_text: bool) -> list[Published]:
        if [len(rows) for rows in by_k(self.load_test(data).rows).values()] != PAPER_TEST_ROWS:
            return []
        return read_published(FOLDER / "published.yaml", "text" if reads_text else "graph")


TASK = Clutrr()
