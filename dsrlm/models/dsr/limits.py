"""Whether a config can run on its data, known before the work starts. It imports no torch, for dry runs."""

import functools
import heapq
from collections import Counter
from collections.abc import Iterable, Sequence

from dsrlm.config.effects import unused_settings
from dsrlm.config.sections import Config
from dsrlm.models.extractors.windows import count_pairs
from dsrlm.reasoner.memory import FLOAT, GIB, MAX_STORY_BYTES, Load
from dsrlm.reasoner.parser import parse_rule
from dsrlm.reasoner.program import TEMPLATES, Program, Rule
from dsrlm.tasks.base import Dataset, Example
from dsrlm.tasks.story import Story
from dsrlm.training.progress import validation_steps
from dsrlm.utils.errors import UserError

MAX_BATCH_BYTES = 2 * GIB
# How many tensors the size of a batch's facts a training step holds at once.
GRAPH_COPIES, TEXT_COPIES = 3, 12
FEW_MENTIONS = 64  # up to here every pair is assumed, which spares splitting the sentences


def check_fits(config: Config, dataset: Dataset, test_rows: Sequence[Example]) -> None:
    """Raises UserError, with the setting to change, if training or evaluating on these rows would fail."""
    unused = unused_settings(config)
    trains = "train.batch_size" not in unused
    splits = {
        "training": dataset.train if trains else (),
        "validation": [*dataset.val, *dataset.random_val],
        "test": test_rows,
    }
    _check_annotations(config, dataset, splits)
    if config.model.kind != "dsr":
        return

    for split, rows in splits.items():
        key = "provenance" if split == "training" else "eval_provenance"
        if config.model.backbone != "none":
            for row in (row for row in rows if len(row.story.mentions) > FEW_MENTIONS):
                check_mentions(row.story, config.model.reach, len(dataset.program.relations), f"{split} row {row.id}")
        if rows and f"reasoner.{key}" not in unused:
            _check_reasoner(config, dataset.program, split, rows, key)
    if trains:
        _check_batch(config, dataset)
    if "optim.toggle_period" not in unused:
        steps = validation_steps(config.train, len(dataset.train))[-1]
        if config.optim.toggle_period >= steps:
            raise UserError(
                f"optim.toggle_period is {config.optim.toggle_period}, but the training has only {steps} steps, "
                "so the rules would never learn. Lower it."
            )


def check_true_facts(config: Config, rows: Iterable[Example], noun: str = "row") -> None:
    """For a model that reads the true graph. It would take a row without one for a story of strangers."""
    if bare := next((row for row in rows if not row.facts), None):
        setting = "model.kind gat" if config.model.kind == "gat" else "model.backbone none"
        raise UserError(
            f"{setting} reads the true facts, but {noun} {bare.id} has none. Add its facts, or read the text."
        )


def check_mentions(story: Story, reach: int, relations: int, where: str = "the story") -> None:
    pairs, most = _pairs(story, reach), MAX_STORY_BYTES // _pair_bytes(relations)
    if pairs > most:
        remedy = "Lower model.reach" if _pairs(story, 0) <= most else "Split its sentences"
        raise UserError(f"{where} has {pairs:,} pairs of mentions within reach; the limit is {most:,}. {remedy}.")


def _check_annotations(config: Config, dataset: Dataset, splits: dict[str, Sequence[Example]]) -> None:
    if config.model.kind == "gat" or config.model.backbone == "none":
        for split, rows in splits.items():
            check_true_facts(config, rows, f"{split} row")
    if config.loss.facts and not any(row.facts for row in dataset.train):
        raise UserError("loss.facts has no effect here: no training row has facts. Remove it, or add some.")
    if config.prompt.rules and not dataset.program.shapes and not any(row.background for row in dataset.val):
        raise UserError("prompt.rules has no effect here: neither the program nor the rows give a rule. Remove it.")


def _check_reasoner(config: Config, program: Program, split: str, rows: Sequence[Example], key: str) -> None:
    provenance, training = getattr(config.reasoner, key), split == "training"
    largest = max(rows, key=lambda row: len(row.story.entities))
    size, relations = len(largest.story.entities), len(program.relations)

    shapes = _rule_shapes(config, program)
    stated = max(rows, key=lambda row: len(row.rules)).rules
    shapes.update(parse_rule(program, text).shape for text, _ in stated)
    if provenance != "topk":
        facts = 0
    elif config.model.backbone == "none":
        facts = max(len(row.facts) for row in rows)
    else:
        facts = relations * min(size * (size - 1), max(_pairs(row.story, config.model.reach) for row in rows))
    try:
        Load(size, relations, shapes, not stated, facts).check(
            provenance, config.reasoner.k, training, f"reasoner.{key}"
        )
    except UserError as error:
        raise UserError(f"{split} row {largest.id}: {error}") from None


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
        pairs = heapq.nlargest(batch_size, (_pairs(story, model.reach, neighbours) for story in stories))

    needed = 0
    for fitting, own_pairs in enumerate(pairs):
        needed += FLOAT * copies * size**2 * relations + own_pairs * _pair_bytes(relations)
        if needed > MAX_BATCH_BYTES:
            remedy = f"Set train.batch_size to {fitting}" if fitting else "Use smaller stories or fewer relations"
            raise UserError(
                f"the facts of {batch_size} stories of up to {size} entities and {relations} relations "
                f"need over {MAX_BATCH_BYTES // GIB} GiB. {remedy}."
            )


def _pair_bytes(relations: int) -> int:
    """A pair's Python objects, and its logits with their gradients."""
    return 400 + 5 * FLOAT * relations


def _pairs(story: Story, reach: int, neighbours: int = 0) -> int:
    mentions = len(story.mentions)
    return (1 + neighbours) * mentions**2 if mentions <= FEW_MENTIONS else _count_once(story, reach, neighbours)


_count_once = functools.lru_cache(maxsize=4096)(count_pairs)
