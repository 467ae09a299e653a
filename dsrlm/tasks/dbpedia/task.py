"""DBpedia-INF behind the task interface."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dsrlm.config.registry import Unused, register_task
from dsrlm.config.sections import Config, Data
from dsrlm.reasoner.parser import parse_program, parse_rule
from dsrlm.reasoner.program import Program
from dsrlm.tasks.base import Dataset, Example, Published, Task, TestSet
from dsrlm.tasks.dbpedia.generator import Generator, read_pool
from dsrlm.tasks.dbpedia.reader import Row, read_files, to_example
from dsrlm.tasks.dbpedia.source import DEPTHS, find_files
from dsrlm.tasks.dbpedia.wording import find_entities
from dsrlm.tasks.published import read_published
from dsrlm.tasks.story import Story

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
            predicates = [program.relations[relation] for relation in program.positive_relations]
            generator = Generator(pool, predicates, split, data.wording == "varied", data.seed)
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
    from dsrlm.models.dsr.model import DsrLm
    from dsrlm.plugins.loading import schema_of
    from dsrlm.training.evaluation import predict_all

    predictions = predict_all(
        DsrLm(schema_of().build({"data.task": "dbpedia", "model.backbone": "none"}), Dataset(program, (), (), ())), rows
    )
    return [row for row, prediction in zip(rows, predictions, strict=True) if prediction.label == row.label]
