"""What a task gives to the trainer and the harness."""

import functools
import hashlib
import random
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from dsrlm.config.sections import Augment, Data
from dsrlm.reasoner.parser import parse_program
from dsrlm.reasoner.program import Program
from dsrlm.tasks.overlap import Fingerprints, duplicates, fingerprints, overlap
from dsrlm.tasks.story import BRACKETED, Story
from dsrlm.tasks.table.names import Names
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import read_text


class Example(NamedTuple):
    id: str
    k: int | None  # the chain length, where it is known
    story: Story
    query: tuple[int, int]  # what is the second entity to the first?
    label: str
    facts: tuple[tuple[int, int, str], ...] = ()  # the true graph: (subject, object, relation)
    genders: tuple[str, ...] = ()
    hypothesis: str | None = None  # a relation, where the question is whether it holds
    rules: tuple[tuple[str, float], ...] = ()  # the soft rules that this story states
    background: str = ""  # those rules in words, for models that have no reasoner
    question: str = ""  # the hypothesis in words

    @classmethod
    def from_text(
        cls,
        id: str,
        k: int | None,
        text: str,
        query: tuple[str, str],
        label: str,
        facts: Iterable[tuple[str, str, str]] = (),
    ) -> "Example":
        """`text` has each name in [brackets], and each of `facts` is a relation, its subject and its object."""
        story = Story.from_brackets(text)
        graph = tuple((story.entity(subject), story.entity(obj), relation) for relation, subject, obj in facts)
        return cls(id, k, story, story.pair(*query), label, graph)

    @property
    def length(self) -> int:
        """k, or 0 where that is not known."""
        return self.k or 0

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
    names: Names | None = None  # what found the entities, if the stories had no brackets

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


class UnfitRows(Exception):
    """A task broke its contract. Ours check a user's rows as they read them, so this is for a plugin's."""


class Task(ABC):
    """Rows and a program. A subclass gives `load`, `load_test` and a `program_file`."""

    defaults: Mapping[str, Any] = {}  # settings whose default differs for this task
    program_file: Path | None = None  # used unless data.program names another
    program_text: str | None = None  # of that file, where it came with a plugin
    adds_rules = False  # whether its dataset's program may have weights that the file's lacks

    @abstractmethod
    def load(self, data: Data) -> Dataset:
        """Training and validation rows."""

    @abstractmethod
    def load_test(self, data: Data) -> TestSet:
        """The test rows, unchecked. Scores come from `test_set`."""

    def program(self, data: Data) -> Program:
        if data.program:
            return _parse_once(read_text(Path(data.program)), data.program)
        if self.program_file is None:
            raise UserError(f"data.task {data.task} needs data.program, a file of relations and rules")
        return _parse_once(self.program_text or read_text(self.program_file), str(self.program_file))

    def training_length(self, data: Data) -> Mapping[str, Any]:
        """Settings that suit the size of this data, for a config that gives no budget."""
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
        """With all its training rows, whatever `data.fraction` is."""
        whole = self.load(data)
        if not isinstance(whole, Dataset):
            raise UnfitRows("must give a dsrlm.Dataset from load")
        _check_rows([*whole.train, *whole.val, *whole.random_val], whole)
        if not whole.train or not whole.val:
            raise UserError(f"{data.path} has too few rows for both training and validation")
        counts = [
            overlap("val", whole.val, "train", fingerprints(whole.train)),
            duplicates("train", whole.train),
            duplicates("val", whole.val),
        ]
        return replace(
            whole,
            metrics={**whole.metrics, **{count.metric: count.rows for count in counts}},
            notes=(*whole.notes, *(count.note for count in counts if count.rows)),
        )

    def test_set(self, data: Data, dataset: Dataset) -> TestSet:
        """The test rows, with a count of those that training or validation has."""
        test = self.load_test(data)
        if not isinstance(test, TestSet) or not test.rows:
            raise UnfitRows("must give a dsrlm.TestSet with rows from load_test")
        _check_rows(test.rows)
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


def _check_rows(rows: Sequence[Example], dataset: Dataset | None = None) -> None:
    """A test row may have a label that training never shows, so its labels are not checked."""
    for row in rows:
        if not isinstance(row, Example) or not isinstance(row.id, str) or type(row.k) not in (int, type(None)):
            raise UnfitRows(f"gave {row!r:.100}, but a row is a dsrlm.Example with a text as its id and an int as k")
        if dataset and row.label not in dataset.labels:
            raise UnfitRows(f"gave row {row.id} the label {row.label!r}, which is not among its dataset's labels")


def by_k(rows: Sequence[Example]) -> dict[int, list[Example]]:
    """Those with no k come first, under -1."""
    groups = defaultdict(list)
    for row in rows:
        groups[-1 if row.k is None else row.k].append(row)
    return dict(sorted(groups.items()))


def checksum(rows: Sequence[Example], program_text: str = "") -> str:
    """Of the rows as parsed, so that the same data saved another way has the same checksum."""
    digest = hashlib.sha256("\n".join(program_text.splitlines()).encode())
    for row in rows:
        fields = (row.k, row.story.text, row.story.entities, row.query, row.label, row.facts, row.genders)
        digest.update(ascii((*fields, row.hypothesis, row.rules, row.background)).encode())
    return digest.hexdigest()
