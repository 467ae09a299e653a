"""DBpedia-INF behind the task interface."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dsrlm.config.registry import Unused, register_task
from dsrlm.config.sections import Config, Data
from dsrlm.reasoner.parser import parse_program, parse_rule
from dsrlm.reasoner.program import Clause, Program
from dsrlm.tasks.base import Dataset, Example, Published, Task, TestSet
from dsrlm.tasks.dbpedia.generator import Generator, read_pool
from dsrlm.tasks.dbpedia.reader import Row, read_files, to_example
from dsrlm.tasks.dbpedia.source import DEPTHS, find_files
from dsrlm.tasks.dbpedia.wording import find_entities
from dsrlm.tasks.published import read_published
from dsrlm.tasks.story import Story
from dsrlm.utils.errors import UserError

FOLDER = Path(__file__).parent
FIRST_WEIGHT = 0.75  # of a stated rule whose weight is learnt
SETTINGS = ("data.path", "data.rows", "data.eval_rows", "data.train_depth", "data.pool", "data.wording", "data.clean")


def _unused(config: Config) -> Iterator[Unused]:
    if config.data.path != "generated":
        yield Unused("data.path is not generated", ["data.pool", "data.wording"])


@register_task("dbpedia", uses=SETTINGS, unused=_unused)
class Dbpedia(Task):
    adds_rules = True
    program_file = FOLDER / "dbpedia.dsr"
    defaults = {
        "data.path": "generated",
        "model.window": 1,
        "model.reach": 0,
        "model.direct_fact": True,
        "augment.attach": 1,
        "rules.source": "given",
        "reasoner.provenance": "max",
        "reasoner.eval_provenance": "topk",
        "loss.anchor": 0.0,
    }

    def load(self, data: Data) -> Dataset:
        train, dropped_train = self._rows(data, "train", DEPTHS[: data.train_depth + 1], data.rows)
        val, dropped_val = self._rows(data, "val", DEPTHS, data.eval_rows)
        program = self.program(data)
        own = {clause.rule for clause in program.clauses}
        stated = sorted({text for row in train for text, _ in row.rules})
        lines = [f"stated {FIRST_WEIGHT} :: {text}" for text in stated if parse_rule(program, text) not in own]
        program = parse_program("\n".join([program.text, *lines, ""]), "the rules of the training rows")
        notes = [] if data.path == "generated" else find_files(Path(data.path)).notes
        return Dataset(program, ("false", "true"), train, val, metrics=dropped_train | dropped_val, notes=notes)

    def load_test(self, data: Data) -> TestSet:
        return TestSet(*self._rows(data, "test", DEPTHS, data.eval_rows))

    def find_entities(self, text: str) -> Story:
        return find_entities(text)

    def published(self, data: Data, reads_text: bool) -> list[Published]:
        return read_published(FOLDER / "published.yaml", "text")

    def _rows(self, data: Data, split: str, depths: range, cap: int) -> tuple[list[Example], dict[str, float]]:
        program = self.program(data)
        if data.path == "generated":
            pool = read_pool(Path(data.pool) if data.pool else FOLDER / "pool.json", program)
            generator = Generator(pool, list(program.answers), split, data.wording == "varied", data.seed)
            rows = [to_example(Row(**row), program) for depth in depths for row in generator.rows(depth, cap)]
        else:
            files = find_files(Path(data.path)).of(split, depths)
            rows = read_files(files, split, depths, cap, data.seed, program)
        if not data.clean:
            return rows, {}
        kept = _answerable(rows, program)
        return kept, {f"{split}/share_dropped": 1 - len(kept) / len(rows)}


def _answerable(rows: Sequence[Example], program: Program) -> list[Example]:
    """The rows that the reasoner gets right from their gold facts."""
    import numpy as np
    import torch

    from dsrlm.reasoner.encoding import encode
    from dsrlm.reasoner.engine import Problem, answer

    kept = []
    for row in rows:
        if not row.facts:
            raise UserError(f"data.clean reads the true facts, but row {row.id} has none. Add its facts.")
        size = len(row.story.entities)
        facts = torch.zeros(1, size, size, len(program.relations))
        for subject, obj, relation in row.facts:
            facts[0, subject, obj, program.numbers[relation]] = 1
        clauses = [clause for clause in program.clauses if not clause.stated]
        clauses += [Clause(parse_rule(program, text), weight) for text, weight in sorted(row.rules)]
        weights = torch.tensor([clause.weight for clause in clauses])  # in float32, as a model holds them
        problem = Problem(facts, np.array([size]), np.array([row.query]), encode(clauses), weights)
        holds = answer(program, problem, "topk", k=3)[0, program.numbers[str(row.hypothesis)]] > 0.5
        if bool(holds) == (row.label == "true"):
            kept.append(row)
    return kept
