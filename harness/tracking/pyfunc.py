"""What `mlflow.pyfunc.load_model` runs for a study's winner. Logged models name this module, so it must not move."""

from typing import TYPE_CHECKING, Any

import pandas

import dsrlm
from dsrlm.utils.errors import UserError

if TYPE_CHECKING:
    from dsrlm.api.trained import TrainedModel
    from dsrlm.models.base import Answer

QUESTION = ("story", "subject", "object")
RELATION = "relation"  # optional: with it, a row asks whether that relation holds
ANSWER = {"relation": "string", "probability": "double", "proof": "string"}  # with MLflow's types


class Answerer:
    def __init__(self, trained: "TrainedModel") -> None:
        self._trained = trained

    def get_raw_model(self) -> "TrainedModel":
        return self._trained

    def predict(self, questions: pandas.DataFrame, params: object = None) -> pandas.DataFrame:
        """A row for each question, under the same index. MLflow has checked the columns."""
        rows = []
        for label, question in zip(questions.index, questions.to_dict("records"), strict=True):
            try:
                answer = self._answer(question)
            except UserError as error:
                raise UserError(f"row {label}: {error}") from None
            rows.append([getattr(answer, name) for name in ANSWER])
        return pandas.DataFrame(rows, questions.index, list(ANSWER)).astype({"probability": float})

    def _answer(self, question: dict[Any, Any]) -> "Answer":
        story, subject, obj = (_text(question, column) for column in QUESTION)
        asked = question.get(RELATION)
        relation = None if pandas.isna(asked) or asked == "" else _text(question, RELATION)
        return self._trained.predict(story, subject, obj, relation=relation)


def _text(question: dict[Any, Any], column: str) -> str:
    value = question[column]
    if not isinstance(value, str) or not value.strip():
        raise UserError(f"its {column} is {value!r}, but must be a text that is not blank")
    return value


def _load_pyfunc(folder: str) -> Answerer:
    """MLflow runs whatever code a model names, so whoever loads one has already trusted its plugins."""
    return Answerer(dsrlm.load(folder, trust_plugins=True))
