"""Registers the baselines, with the settings that each reads. It imports no torch, for dry runs."""

from collections.abc import Sequence

from dsrlm.config.effects import ENCODER
from dsrlm.config.registry import register_model
from dsrlm.config.sections import Config, Natural, PartSettings
from dsrlm.models.checks import check_true_graphs
from dsrlm.tasks.base import Dataset, Example
from dsrlm.utils.errors import UserError

HERE = "dsrlm.models.baselines"


class PromptSettings(PartSettings):
    shots: Natural = 0
    """Solved training stories in the prompt."""
    chain_of_thought: bool = False
    """Lets the model write its reasoning before it answers."""
    rules: bool = False
    """Puts the given rules in the prompt."""


def _check_reads_text(config: Config) -> None:
    if config.model.backbone == "none":
        raise UserError(f"model.kind {config.model.kind} reads text, so model.backbone cannot be none")


def _check_generative(config: Config) -> None:
    _check_reads_text(config)
    if config.model.backbone in ("auto", "bilstm"):
        raise UserError("model.kind prompted needs a generative model.backbone, such as google/flan-t5-base")


def _check_has_rules(config: Config, dataset: Dataset, test_rows: Sequence[Example]) -> None:
    if config["prompt.rules"] and not dataset.program.shapes and not any(row.background for row in dataset.val):
        raise UserError("prompt.rules has no effect here: neither the program nor the rows give a rule. Remove it.")


register_model("classifier", uses=["model.backbone", *ENCODER, "model.hidden"], check=_check_reads_text)(
    f"{HERE}.readers:TextClassifier"
)
for name in ("attention", "lstm", "relation_network", "mac"):
    register_model(name, like="classifier")(f"{HERE}.readers:TextClassifier")
register_model("gat", uses=["model.hidden"], check_data=check_true_graphs)(f"{HERE}.gat:GraphAttention")
register_model(
    "prompted",
    trains=False,
    settings=PromptSettings,
    section="prompt",
    uses=["model.backbone"],
    check=_check_generative,
    check_data=_check_has_rules,
)(f"{HERE}.prompted:Prompted")
register_model("majority", trains=False)(f"{HERE}.counts:Counts")
register_model("names", trains=False)(f"{HERE}.counts:Counts")
