"""Whether DSR-LM fits in memory with its data, known before the work starts. It imports no torch, for dry runs."""

import heapq
from collections import Counter
from collections.abc import Sequence

from dsrlm.config.effects import unused_settings
from dsrlm.config.sections import Config
from dsrlm.models.checks import check_true_graphs, splits_of
from dsrlm.models.extractors.limits import FEW_MENTIONS, check_mentions, most_pairs, pair_bytes
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.parser import parse_rule
from dsrlm.reasoner.program import TEMPLATES, Program, Rule
from dsrlm.reasoner.provenances import FLOAT, PROVENANCES
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils.errors import UserError, in_context
from dsrlm.utils.machine import GIB

MAX_BATCH_BYTES = 2 * GIB
# How many tensors the size of a batch's facts a training step holds at once.
GRAPH_COPIES, TEXT_COPIES = 3, 12


def check_memory(config: Config, dataset: Dataset, test_rows: Sequence[Example]) -> None:
    unused = unused_settings(config)
    if config.model.backbone == "none":
        check_true_graphs(config, dataset, test_rows)
    for split, rows in splits_of(config, dataset, test_rows).items():
        key = "provenance" if split == "training" else "eval_provenance"
        if config.model.backbone != "none":
            for row in (row for row in rows if len(row.story.mentions) > FEW_MENTIONS):
                check_mentions(row.story, config.model.reach, dataset.program.extracted, f"{split} row {row.id}")
        if rows and f"reasoner.{key}" not in unused:
            _check_reasoner(config, dataset.program, split, rows, key)
    if "train.batch_size" not in unused:
        _check_batch(config, dataset)


def _check_reasoner(config: Config, program: Program, split: str, rows: Sequence[Example], key: str) -> None:
    provenance, training = getattr(config.reasoner, key), split == "training"
    largest = max(rows, key=lambda row: len(row.story.entities))
    size, relations = len(largest.story.entities), len(program.relations)

    shapes = _rule_shapes(config, program)
    stated = max(rows, key=lambda row: len(row.rules)).rules
    shapes.update(parse_rule(program, text).shape for text, _ in stated)
    if not PROVENANCES[provenance].keeps_k_proofs:
        facts = 0
    elif config.model.backbone == "none":
        facts = max(len(row.facts) for row in rows)
    else:
        pairs = max(most_pairs(row.story, config.model.reach) for row in rows)
        facts = program.extracted * min(size * (size - 1), pairs)
    load = Load(size, relations, shapes, not stated, facts)
    with in_context(f"{split} row {largest.id}"):
        load.check(provenance, config.reasoner.k, training, f"reasoner.{key}")


def _rule_shapes(config: Config, program: Program) -> Counter[Rule]:
    """How many rules of each shape a batch can get from the program."""
    learnt = config.rules.source == "learnt"
    shapes: Counter[Rule] = Counter()
    for (shape, replaced), count in program.shapes.items():
        if not (learnt and replaced):
            shapes[shape] += count
    for template, instances in program.template_instances.items() if learnt else ():
        count = instances[config.rules.filter]
        shapes[TEMPLATES[template].shape] += (
            count if config.rules.samples == "all" else min(count, config.rules.samples)
        )
    return shapes


def _check_batch(config: Config, dataset: Dataset) -> None:
    """The encoder and the reasoner bound their own memory. What grows with the batch is its facts."""
    model, relations = config.model, len(dataset.program.relations)
    stories = [row.story for row in dataset.train]
    batch_size, size = min(config.train.batch_size, len(stories)), max(len(story.entities) for story in stories)
    copies, pairs = GRAPH_COPIES, [0] * batch_size
    if model.backbone != "none":
        neighbours = min(config.augment.attach - 1, 2 * model.reach)
        copies = TEXT_COPIES
        pairs = heapq.nlargest(batch_size, (most_pairs(story, model.reach, neighbours) for story in stories))

    needed = 0
    for fitting, own_pairs in enumerate(pairs):
        needed += FLOAT * copies * size**2 * relations + own_pairs * pair_bytes(dataset.program.extracted)
        if needed > MAX_BATCH_BYTES:
            remedy = f"Set train.batch_size to {fitting}" if fitting else "Use smaller stories or fewer relations"
            raise UserError(
                f"the facts of {batch_size} stories of up to {size} entities and {relations} relations "
                f"need over {MAX_BATCH_BYTES // GIB} GiB. {remedy}."
            )
