"""What `fit` and `load` give."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from dsrlm.api import counting, files, scoring
from dsrlm.api.questions import Entities, as_row
from dsrlm.models.base import Answer, Model
from dsrlm.models.pieces import story_pieces
from dsrlm.tasks.table.rows import Columns, columns_text
from dsrlm.training.integrity import read_metrics
from dsrlm.training.loading import read_names, read_seen_rows
from dsrlm.utils.errors import UserError, blaming_plugins, suggest
from dsrlm.utils.files import AnyPath
from dsrlm.utils.process import borrowed_environment, borrowed_randomness, forget_files


class TrainedModel:
    def __init__(self, folder: Path, module: Model) -> None:
        self.folder = folder
        self.module = module  # the torch module, in evaluation mode
        self.config = module.config
        self.metrics = read_metrics(folder)
        self._entities = Entities(self.config.task, read_names(folder))

    @property
    def rules(self) -> list[tuple[str, float]]:
        """Each in words with its weight, the heaviest first."""
        return self.module.learnt_rules()

    def predict(
        self,
        story: str,
        subject: str,
        obj: str,
        *,
        relation: str | None = None,
        rules: Sequence[str] = (),
        ner_model: str | None = None,
    ) -> Answer:
        """What `obj` is to `subject`; or, with a `relation`, whether that holds. `rules` hold in this story alone.

        The story has every name in [brackets], or none. They are then found as in training, or else by a `ner_model`.
        """
        relations = self.module.program.relations
        if self.config.model.backbone == "none":
            raise UserError(f"{self.folder} was trained on true graphs (model.backbone: none) and cannot read a story")
        if relation and relation not in relations:
            raise UserError(f"there is no relation {relation}. {suggest(relation, relations)}")
        if not self.module.has_proofs and (rules or bool(relation) != ("true" in self.module.labels)):
            raise UserError(
                f"a {self.config.model.kind} model takes no rules, and only its own task's kind of question"
            )
        with _answering():
            row = as_row(self._entities.finder(ner_model), story, (subject, obj), relation, rules)
            return self.module.explain([row])[0]

    def predict_file(
        self,
        data: AnyPath,
        *,
        columns: Columns | str | None = None,
        split: str | None = None,
        ner_model: str | None = None,
        verbose: bool = True,
    ) -> Iterator[Answer]:
        """An answer for each row of a table, in its order. The rows need no label. Progress goes to stderr."""
        request = files.Request(Path(data).expanduser(), columns_text(columns), split, labelled=False)
        # A bar would be torn by answers on the same terminal.
        with self._reading(request, ner_model, verbose, sys.stderr.isatty() and not sys.stdout.isatty()) as questions:
            for batch in questions.batches:
                with _answering():
                    answers = [answer for piece in story_pieces(batch) for answer in self.module.explain(piece)]
                yield from answers

    def evaluate(
        self,
        data: AnyPath,
        out: AnyPath | None = None,
        *,
        columns: Columns | str | None = None,
        split: str | None = None,
        ner_model: str | None = None,
        verbose: bool = True,
    ) -> scoring.Scores:
        """The metrics on a table's rows. `out` gets metrics.json, predictions.csv and confusions.csv."""
        if folder := (None if out is None else Path(out).expanduser()):
            scoring.check_out(folder)
        request = files.Request(Path(data).expanduser(), columns_text(columns), split, labelled=True)
        with self._reading(request, ner_model, verbose, sys.stderr.isatty()) as questions, _answering():
            scores = scoring.score(self.module, questions.batches, read_seen_rows(self.folder), folder)
        for note in scores.notes if verbose else ():
            counting.say(note)
        scores.notes[:0] = questions.notes
        return scores

    @contextlib.contextmanager
    def _reading(
        self, request: files.Request, ner_model: str | None, verbose: bool, as_bar: bool
    ) -> Iterator[files.Questions]:
        find = self._entities.finder(ner_model)
        with contextlib.ExitStack() as stack:
            if verbose:
                counting.say(f"Reading {request.path}")
            with _answering():
                forget_files()
                questions = stack.enter_context(files.reading(self.config, self.module.program, find, request))
            if verbose:
                for note in questions.notes:
                    counting.say(note)
                questions = questions._replace(batches=counting.counted(questions.batches, questions.rows, as_bar))
            yield questions

    def __repr__(self) -> str:
        names = [name for name in ("val/accuracy", "test/accuracy") if name in self.metrics]
        scores = [f"{name} {self.metrics[name]:.4f}" for name in names]
        return f"<TrainedModel {self.config.model.kind} in {self.folder}: {', '.join(scores)}>"


@contextlib.contextmanager
def _answering() -> Iterator[None]:
    with borrowed_environment(), borrowed_randomness(), blaming_plugins(), torch.no_grad():
        yield
