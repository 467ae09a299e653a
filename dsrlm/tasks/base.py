"""What a task gives to the trainer and the harness."""

import functools
import hashlib
import random
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from dsrlm.config.sections import Augment, Data
from dsrlm.reasoner.parser import parse_program
from dsrlm.reasoner.program import Program
from dsrlm.tasks.overlap import Fingerprints, duplicates, fingerprints, overlap
from dsrlm.tasks.story import BRACKETED, Story
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import read_text


class Example(NamedTuple):
    id: str
    k: int
    story: Story
    query: tuple[int, int]  # what is the second entity to the first?
    label: str
    facts: tuple[tuple[int, int, str], ...] = ()  # the true graph: (subject, object, relation)
    genders: tuple[str, ...] = ()
    hypothesis: str | None = None  # a relation, where the question is whether it holds
    rules: tuple[tuple[str, float], ...] = ()  # the soft rules that this story states
    background: str = ""  # those rules in words, for models that have no reasoner
    question: str = ""  # the hypothesis in words

    @property
    def queried_names(self) -> tuple[str, str]:
        return self.story.entities[self.query[0]], self.story.entities[self.query[1]]


@dataclass(frozen=True)
class Dataset:
    """All that a search may see. Test rows are loaded apart from it."""

    program: Program
    labels: tuple[str, ...]
    train: Sequence[Example]
    val: Sequence[Example]
    random_val: Sequence[Example] = ()  # a plain random split, to show what it would have said
    metrics: Mapping[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()  # what the user should know of the data, for the commands to print
    withheld: Fingerprints = frozenset()  # of the rows that came as training data but are not in `train`

    @functools.cached_property
    def checksum(self) -> str:
        return checksum([*self.train, *self.val])


class TestSet(NamedTuple):
    rows: Sequence[Example]
    metrics: Mapping[str, float] = {}
    notes: Sequence[str] = ()


class Published(NamedTuple):
    name: str
    metrics: dict[str, float]
    note: str


class Task(ABC):
    defaults: Mapping[str, Any] = {}  # where this task's differ from Config's
    program_file: Path | None = None

    @abstractmethod
    def load(self, data: Data) -> Dataset:
        """Training and validation rows."""

    @abstractmethod
    def load_test(self, data: Data) -> TestSet:
        """The test rows, unchecked. Scores come from `test_set`."""

    @abstractmethod
    def unused(self, data: Data) -> dict[str, str]:
        """Reasons, each with the settings that it leaves without effect, separated by spaces."""

    def program(self, data: Data) -> Program:
        path = Path(data.program) if data.program else self.program_file
        if path is None:
            raise UserError(f"data.task {data.task} needs data.program, a file of relations and rules")
        return _parse_once(read_text(path), str(path))

    def training_length(self, data: Data) -> Mapping[str, Any]:
        """Settings that suit the size of this data, for a config that gives no `train.epochs`."""
        return {}

    def augment(self, batch: Sequence[Example], settings: Augment, rng: random.Random) -> Sequence[Example]:
        return batch

    def find_entities(self, text: str) -> Story | None:
        """The entities of a user's story, or None if it takes a NER model to find them."""
        return Story.from_brackets(text) if BRACKETED.search(text) else None

    def published(self, data: Data, reads_text: bool) -> list[Published]:
        """Figures from the literature, the one to beat first."""
        return []

    def dataset(self, data: Data) -> Dataset:
        whole = self.load(data)
        if not whole.train or not whole.val:
            raise UserError(f"{data.path} has too few rows for both training and validation")
        rng = random.Random(f"{data.seed}/fraction")
        groups = by_k(whole.train).values()
        share = [row for rows in groups for row in rng.sample(rows, max(1, round(len(rows) * data.fraction)))]
        training = fingerprints(whole.train)
        counts = [
            overlap("val", whole.val, "train", training),
            duplicates("train", whole.train),
            duplicates("val", whole.val),
        ]
        return replace(
            whole,
            train=share,
            metrics={**whole.metrics, **{count.metric: count.rows for count in counts}},
            notes=(*whole.notes, *(count.note for count in counts if count.rows)),
            withheld=whole.withheld | (training - fingerprints(share) if data.fraction < 1 else frozenset()),
        )

    def test_set(self, data: Data, dataset: Dataset) -> TestSet:
        """The test rows, with a count of those that training or validation has."""
        test = self.load_test(data)
        counts = [
            overlap("test", test.rows, "train", fingerprints(dataset.train) | dataset.withheld),
            overlap("test", test.rows, "val", fingerprints(dataset.val)),
            duplicates("test", test.rows),
        ]
        return TestSet(
            test.rows,
            {**test.metrics, **{count.metric: count.rows for count in counts}},
            (*test.notes, *(count.note for count in counts if count.rows)),
        )


_parse_once = functools.lru_cache(maxsize=16)(parse_program)


def by_k(rows: Sequence[Example]) -> dict[int, list[Example]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.k].append(row)
    return dict(sorted(groups.items()))


def checksum(rows: Sequence[Example], program_text: str = "") -> str:
    """Of the rows as parsed, so that the same data saved another way has the same checksum."""
    digest = hashlib.sha256("\n".join(program_text.splitlines()).encode())
    for row in rows:
        fields = (row.k, row.story.text, row.story.entities, row.query, row.label, row.facts, row.genders)
        digest.update(ascii((*fields, row.hypothesis, row.rules, row.background)).encode())
    return digest.hexdigest()
