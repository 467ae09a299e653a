"""The settings that no single part owns, with their defaults. `schema` adds those of the registered parts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    from dsrlm.config.registry import Registry
    from dsrlm.reasoner.program import Program
    from dsrlm.tasks.base import Task

GPU_BACKBONE = "FacebookAI/roberta-base"
CPU_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"

Provenance = Literal["sum", "max", "minmax", "topk"]
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class PartSettings(Section):
    """The base class of a part's own settings. Each is a number, a text or a truth value, and has a default."""

    model_config = ConfigDict(validate_default=True)


class Data(Section):
    task: Name = "clutrr"
    """`clutrr`, `dbpedia`, `custom`, or a plugin's task."""
    path: Name = "089907f8"
    """A CLUTRR split's id, a zip, a folder, a table's file, or `generated`."""
    columns: Name | None = None
    """Which column of a table is which, as in `story=text,label=answer`."""
    program: Name | None = None
    """A program file, in place of the task's own."""
    seed: Seed = 0
    """Draws the validation split, the share of training rows, and generated data."""
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of the training rows to use, drawn evenly over k."""
    rows: Annotated[int, Field(ge=8)] = 2000
    """Training rows for each k: generated, or the cap on those read from DBpedia files."""
    eval_rows: Annotated[int, Field(ge=4)] = 80
    """Validation rows for each k; also test rows, where these are generated or capped."""
    validation: Literal["held_out", "random"] = "held_out"
    """`random` keeps the training file's names and phrases, and so rewards the name leak."""
    train_depth: Annotated[int, Field(ge=0, le=5)] = 0
    """Trains on depths 0 to this one."""
    pool: Name | None = None
    """A rule pool to generate from, in place of the small shipped one."""
    wording: Literal["plain", "varied"] = "plain"
    """`varied` generates several phrasings, with others kept for validation and for the test."""
    clean: bool = False
    """The paper's cleaning: drops the rows that the reasoner gets wrong from the gold facts."""


class Model(Section):
    kind: Name = "dsr"
    """`dsr`, or a baseline: `classifier`, `attention`, `lstm`, `relation_network`, `mac`, `gat`, `prompted`,
    `majority` or `names`; or a plugin's model."""
    extractor: Name = "mlp"
    """What turns text into facts: `mlp`, or a plugin's extractor."""
    backbone: Name = "auto"
    """A Hugging Face name (or `name@revision`) or folder, `bilstm`, or `none` for the true graph.
    `auto` is RoBERTa-base on a GPU and MiniLM-L6 on a CPU."""
    vectors: Name | None = None
    """Word vectors for `bilstm`, as word2vec's or GloVe's text, or word2vec's `.bin`; either may be gzipped.
    Without them it learns its own."""
    freeze_embeddings: bool = True
    """Leaves the encoder's embedding layer as it was pretrained."""
    frozen_layers: Natural = 0
    """How many of the encoder's lowest layers stay as they were pretrained."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The encoder's dropout."""
    hidden: Count = 256
    """The width of the layers above the encoder."""
    window: Count = 16
    """Sentences that the encoder reads at once."""
    reach: Natural = 2
    """How many sentences apart two names may stand and still get a fact. Less than `window`."""
    direct_fact: bool = False
    """Whether the queried pair may get an extracted fact."""


class Augment(Section):
    rename: bool = True
    """Gives people fresh names of the same gender at every step."""
    swap_genders: Share = 0.5
    """The share of stories in which every gender is swapped."""
    attach: Count = 2
    """Stories read as one text, each a distractor for the others."""


class Rules(Section):
    source: Literal["learnt", "given"] = "learnt"
    """`given` uses the weights in the program, or in each row."""
    init: Literal["random", "file", "prompt"] = "random"
    """Where the first weights of learnt templates come from: `random`, `file` or `prompt`."""
    file: Name | None = None
    """First weights, as a training's rules.csv."""
    prompt_model: Name = GPU_BACKBONE
    """A masked or generative language model to ask for first weights."""
    noise: Annotated[float, Field(gt=0, le=1)] = 0.1
    """Every first weight is at least a random number up to this."""
    samples: Count | Literal["all"] = "all"
    """Rules drawn by weight for each batch; evaluation takes that many of the heaviest."""
    filter: bool = True
    """Leaves out the rules that violate a constraint."""


class Reasoner(Section):
    engine: Literal["native", "scallop"] = "native"
    """`native`, or `scallop`, which needs scallopy."""
    provenance: Provenance = "sum"
    """How probabilities combine in training: `sum`, `max`, `minmax` or `topk`."""
    eval_provenance: Provenance = "max"
    """How they combine in validation, test and prediction."""
    k: Count = 3
    """Proofs kept by `topk`."""


class Loss(Section):
    """Each registered loss adds its weight here."""


class Metric(Section):
    """Each registered metric adds its own settings here."""


class Optim(Section):
    lm_lr: Positive = 1e-4
    """The encoder's learning rate."""
    head_lr: Positive = 1e-3
    """That of the layers above it, in the same optimiser."""
    rule_lr: Positive = 0.015
    """That of the rule weights, in a second optimiser."""
    toggle_period: Natural = 0
    """Batches for which one optimiser steps before the other takes over. With 0, both always step."""
    schedule: Literal["linear", "constant"] = "linear"
    """`linear` warms the first optimiser up over 5% of the steps, then decays it to 0; or `constant`."""


class Prompt(Section):
    """The prompted baseline adds its settings here."""


class Train(Section):
    epochs: Positive = 2.0
    """Passes over the training rows; may be a fraction. Left out, a small CLUTRR set gets more."""
    steps: Count | None = None
    """A budget in steps, in place of `epochs`. It is the same however many rows there are."""
    batch_size: Count = 16
    """Stories a step."""
    validations: Count = 4
    """Validations an epoch, or in all with `steps`. The best one is kept."""
    seed: Seed = 0
    """Draws first weights, batches, augmentation and sampled rules."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`cpu` or `cuda`. `auto` takes a GPU if there is one."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """Of the encoder: `fp32`, `bf16` or `fp16`. `auto` is bf16 where the hardware has it, and else fp16 on a GPU and
    fp32 on a CPU. A GPU evaluates in fp32."""
    deterministic: bool = False
    """Allows only torch's deterministic algorithms, so that a training repeats to the bit on a GPU too."""
    threads: Count | Literal["auto"] = "auto"
    """CPU threads. In a trial, its `resources.cpus`."""


class Config(Section):
    """A `Schema` makes a subclass that has the settings of all its parts."""

    registry: ClassVar["Registry"]

    plugins: Annotated[tuple[Name, ...], Field(strict=False)] = ()
    data: Data = Data()
    model: Model = Model()
    augment: Augment = Augment()
    rules: Rules = Rules()
    reasoner: Reasoner = Reasoner()
    loss: Loss = Loss()
    metric: Metric = Metric()
    optim: Optim = Optim()
    prompt: Prompt = Prompt()
    train: Train = Train()

    @property
    def task(self) -> "Task":
        return self.registry.task(self.data.task)

    @property
    def program(self) -> "Program":
        """As its file has it. A dataset's may add to it."""
        return self.task.program(self.data)

    def __getitem__(self, key: str) -> Any:
        section, name = key.split(".")
        return getattr(getattr(self, section), name)

    def changed(self, settings: Mapping[str, Any]) -> Self:
        tree = self.model_dump()
        for key, value in settings.items():
            section, name = key.split(".")
            tree[section][name] = value
        return self.model_validate(tree)
