from unittest import mock

import pytest

from dsrlm.training.evaluation import measure, predict_all
from dsrlm.utils.errors import UserError
from tests.helpers import trained, trainer_for

BUDGET = {"data.rows": 800, "data.validation": "random", "model.hidden": 48, "optim.head_lr": 5e-3}
BUDGET |= {"train.epochs": 3, "train.validations": 1, "train.batch_size": 24}


def short_chain_accuracy(trainer):
    rows = [
        row
        for row in trainer.config.task.load_test(trainer.config.data.model_copy(update={"eval_rows": 60})).rows
        if row.k == 2
    ]
    return measure(trainer.model, "test", rows)["test/accuracy"]


@pytest.mark.parametrize(
    ("kind", "backbone"),
    [
        ("classifier", "bilstm"),
        ("attention", "bilstm"),
        ("relation_network", "bilstm"),
        ("mac", "bilstm"),
        ("gat", None),
    ],
)
def test_each_trained_baseline_learns(kind, backbone):
    encoder = {"model.backbone": backbone, "optim.lm_lr": 5e-3} if backbone else {}
    assert short_chain_accuracy(trained(BUDGET | encoder | {"model.kind": kind})) > 0.2  # the majority has about 0.07


@pytest.mark.parametrize("kind", ["classifier", "lstm"])
def test_each_transformer_baseline_fits_its_stories(tiny, kind):
    """With random weights in place of pretrained ones, it would take far longer to generalise."""
    settings = {"model.kind": kind, "model.backbone": tiny["bert"], "optim.lm_lr": 3e-3, "train.precision": "fp32"}
    trainer = trainer_for(BUDGET | settings | {"data.fraction": 0.015, "augment.rename": False, "train.epochs": 60})
    for step in range(trainer.steps):
        trainer.train_step(step)
    rows = trainer.dataset.train
    assert measure(trainer.model, "train", rows)["train/accuracy"] > 0.9


def test_names_alone_answer_only_the_pairs_that_training_had():
    majority, names = (trainer_for({"model.kind": kind}) for kind in ("majority", "names"))
    assert len(set(predict_all(majority.model, majority.dataset.train))) == 1
    assert measure(names.model, "train", names.dataset.train)["train/accuracy"] > 0.95
    assert predict_all(names.model, names.dataset.val) == predict_all(majority.model, names.dataset.val)


@pytest.mark.parametrize(
    ("backbone", "settings", "in_prompt"),
    [
        ("gpt", {}, ""),
        ("gpt", {"prompt.shots": 5}, ".\n\n"),
        ("t5", {"prompt.rules": True}, "one's son's son is one's grandson."),
        ("t5", {"prompt.chain_of_thought": True}, "Let's think step by step."),
    ],
)
def test_a_prompted_model_answers_with_its_likeliest_label(tiny, backbone, settings, in_prompt):
    trainer = trainer_for({"model.kind": "prompted", "model.backbone": tiny[backbone], **settings})
    row, language = trainer.dataset.val[0], trainer.model.language_model
    with mock.patch.object(language, "log_probabilities", wraps=language.log_probabilities) as spy:
        [prediction] = predict_all(trainer.model, [row])
    prompt, labels, _ = spy.call_args.args
    assert (
        in_prompt in prompt
        and row.story.text in prompt
        and prompt.endswith("So {1} is {0}'s".format(*row.queried_names))
    )
    assert prompt.count("\nSo ") == 1 + settings.get("prompt.shots", 0)
    assert prediction.label == labels[language.log_probabilities(prompt, labels, ".").argmax()]


def test_word_vectors_come_from_their_file(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_bytes(b"\xef\xbb\xbf2 3\r\nson 1 2 3\r\n\r\nMary 4 5 6e-1 \r\n\xc2\xa0 7 8 9")
    settings = {"model.backbone": "bilstm", "model.vectors": str(path)}
    trainer = trainer_for(settings)
    trainer.train_step(0)
    encoder = trainer.model.extractor.encoder.backbone
    assert encoder.known[encoder.words["son"]].tolist() == [1, 2, 3]
    path.write_text("son 1 2 3\nMary 4 5\n")
    with pytest.raises(UserError, match="line 2: expected a word and 3 numbers"):
        trainer_for(settings)
