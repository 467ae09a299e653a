import contextlib
import itertools
import json
import shutil

import pytest
import torch

from dsrlm import fit
from dsrlm.api import questions
from dsrlm.models.extractors.windows import cut
from dsrlm.plugins.loading import read_config
from dsrlm.reasoner import constraints, tensors
from dsrlm.tasks.base import Example
from dsrlm.tasks.story import Story
from dsrlm.training import checkpoint
from dsrlm.training.evaluation import predict_all
from dsrlm.training.loading import load_model
from dsrlm.utils.errors import UserError
from tests.helpers import DEFAULTS, ROOT, SMALL, build, get_task, read_csv, run, trained, trainer_for

LSTM = {"model.backbone": "bilstm", "model.hidden": 64, "optim.lm_lr": 5e-3, "optim.head_lr": 5e-3}


def weights_of(trainer):
    return torch.cat([parameter.detach().flatten() for parameter in trainer.learnt.values()])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("training")
    fit(
        build(
            LSTM
            | {
                "data.rows": 1200,
                "data.eval_rows": 10,
                "train.epochs": 3,
                "train.validations": 1,
                "optim.rule_lr": 0.03,
            },
            SMALL,
        ),
        out,
    )
    return out


def test_text_and_rules_are_learnt_from_final_answers(folder):
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["test/accuracy"] > 0.5
    assert metrics["test/relation_accuracy"] > 0.8
    predictions = read_csv(folder / "predictions.csv")
    assert (
        metrics["test/accuracy_k4"]
        == sum(row["label"] == row["prediction"] for row in predictions if row["k"] == "4") / 10
    )
    assert list(read_csv(folder / "rules.csv")[0]) == ["r1", "r2", "r3", "weight"]


def test_rules_are_learnt_from_true_graphs():
    assert trained({"model.backbone": "none", "data.rows": 1000, "data.eval_rows": 20}).best.score > 0.95


def test_predict_shows_the_proof_or_says_that_there_is_none(folder):
    story = "[Mary]'s brother [Adam] sold a kite at dawn. [Adam] and his son [Brad] built a loom last spring."
    lines = run("dsrlm.predict", folder, story, "--query", "Mary", "Brad").splitlines()
    assert lines[0].startswith("Brad is Mary's nephew (probability ")
    assert "one's brother's son is one's nephew" in lines[1]
    assert lines[2].startswith("├─ brother(Mary, Adam)  fact") and lines[2].endswith('sold a kite at dawn."')
    apart = Story.from_brackets("[Mary] sang. It rained. It snowed. It cleared. [Brad] slept.")
    assert load_model(folder).explain([Example("", 0, apart, (0, 1), "")])[0].text.startswith("No proof")


def test_plain_names_are_found_by_a_ner_model():
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(questions.NER_MODEL, "model.safetensors"), str):
        pytest.skip(f"needs {questions.NER_MODEL} in the model cache")
    story = questions.Entities(get_task("custom"), None).people(
        "Mary took her son Guillermo to Paris. Guillermo's sister Ann stayed.", ["Mary", "Ann"], questions.NER_MODEL
    )
    assert [story.entities[mention.entity] for mention in story.mentions] == ["Mary", "Guillermo", "Guillermo", "Ann"]


def test_a_folder_is_not_overwritten_by_another_training(folder):
    with pytest.raises(UserError, match=r"train.seed: 0 -> 1"):
        fit(read_config(folder / "config.yaml", {"train.seed": 1}), folder)


def test_a_users_own_domain_trains_and_its_folder_stands_alone(tmp_path):
    shutil.copytree(ROOT / "examples/workplace", tmp_path / "mine")
    program = tmp_path / "mine/program.dsr"
    negation = "relation notboss: level=9\nnotboss(A, B) :- not boss(A, B)\n"  # true nearly everywhere
    program.write_text(program.read_text().replace("exclusive\n", f"exclusive\n{negation}"))
    metrics = fit(
        read_config(tmp_path / "mine/config.yaml", LSTM | {"train.threads": 1, "train.epochs": 25}), tmp_path / "out"
    ).metrics
    assert metrics["test/accuracy"] > 0.6
    shutil.rmtree(tmp_path / "mine")
    assert dict(load_model(tmp_path / "out").rules.in_words())["one's teammate's boss is one's boss"] > 0.5


def test_a_restored_training_equals_an_undisturbed_one(tiny):
    settings = {"model.backbone": tiny["bert"], "model.dropout": 0.1, "rules.samples": 100, "optim.toggle_period": 3}
    settings |= {"data.fraction": 0.3, "train.epochs": 2, "train.validations": 2}
    whole, resumed = trained(settings), trainer_for(settings)
    while not resumed.finished:
        resumed.advance()
        saved, resumed = checkpoint.dump(resumed.checkpoint()), trainer_for(settings)
        resumed.restore(checkpoint.load(saved))
    assert [report.metrics for report in resumed.reports] == [report.metrics for report in whole.reports]
    assert torch.equal(weights_of(resumed), weights_of(whole))
    assert all(torch.equal(resumed.best_weights[name], tensor) for name, tensor in whole.best_weights.items())


@pytest.mark.parametrize(
    ("backbone", "precision", "provenance"),
    [("bert", "fp32", "sum"), ("bert", "bf16", "topk"), ("deberta", "fp32", "max")],
)
def test_a_story_scores_the_same_alone_and_in_any_batch(tiny, backbone, precision, provenance):
    settings = {"model.backbone": tiny[backbone], "train.precision": precision, "reasoner.eval_provenance": provenance}
    trainer = trainer_for(settings | {"rules.samples": 150, "model.window": 4})
    trainer.train_step(0)
    model, rows = trainer.model.eval(), trainer.dataset.val[::4]

    @torch.no_grad()
    def answers(batch):
        return model.reason(model(batch).problem, one_label=False)

    torch.testing.assert_close(answers(rows), torch.cat([answers([row]) for row in rows]), rtol=1e-3, atol=0)


@pytest.mark.parametrize(("size", "reach", "attach"), [(1, 0, 1), (2, 1, 1), (4, 2, 2), (16, 2, 3)])
def test_windows_judge_each_pair_within_reach_once(size, reach, attach):
    stories = [row.story for row in trainer_for({"model.kind": "majority"}).dataset.val[::5]]
    judged = []
    for window in cut(stories, size, reach, attach):
        assert all(window.text[p.start : p.end] == stories[p.story].entities[p.entity] for p in window.places)
        pairs = ((window.places[i], window.places[j]) for i, j in window.pairs)
        judged += [(a.story, a.entity, a.sentence, b.entity, b.sentence) for a, b in pairs if a.story == b.story]
    expected = []
    for number, story in enumerate(stories):
        places = [(m.entity, sum(end <= m.start for _, end in story.sentences())) for m in story.mentions]
        expected += [
            (number, *a, *b) for a, b in itertools.combinations(places, 2) if a[0] != b[0] and b[1] - a[1] <= reach
        ]
    assert sorted(judged) == sorted(expected)


def test_a_text_past_the_encoders_limit_is_read_to_its_end(tiny):
    encoder = trainer_for({"model.backbone": tiny["bert"]}).model.extractor.encoder
    text = "the " * 700 + "son"
    encoded = encoder([text, "son"])
    _, first, last = encoded.tokens(0, len(text) - 3, len(text))
    assert (first, last) == (703, 704)  # after 700 words and three special tokens


def test_the_optimisers_take_turns(tiny):
    trainer = trainer_for({"model.backbone": tiny["bert"], "optim.toggle_period": 2})
    moved = []
    for step in range(5):
        before = {name: parameter.clone() for name, parameter in trainer.learnt.items()}
        trainer.train_step(step)
        moved.append({name.partition(".")[0] for name, p in trainer.learnt.items() if not torch.equal(p, before[name])})
    assert moved == [{"extractor"}] * 2 + [{"rules"}] * 2 + [{"extractor"}]


def test_sparing_the_networks_gradient_in_the_rules_turn_changes_no_weight(tiny):
    spared, whole = (trainer_for({"model.backbone": tiny["bert"], "optim.toggle_period": 2}) for _ in range(2))
    whole.optimisers.turn = lambda step: contextlib.nullcontext(False)
    for step in range(6):
        spared.train_step(step)
        whole.train_step(step)
    assert torch.equal(weights_of(spared), weights_of(whole))


def test_rules_are_drawn_by_weight_in_training_and_ranked_in_evaluation():
    rules = trainer_for({"model.backbone": "none", "rules.samples": 1}).model.rules
    with torch.no_grad():
        rules.values.fill_(1e-9)[[3, 7]] = torch.tensor([0.2, 0.6])
    assert sum(rules.select([]).clauses == [rules.clauses[7]] for _ in range(400)) == pytest.approx(300, abs=35)
    assert {rules.eval().select([]).clauses[0] for _ in range(20)} == {rules.clauses[7]}


# Each change, with what has to be set for it to matter.
CHANGES = {
    "data.seed": (1, {}),
    "data.fraction": (0.5, {}),
    "data.rows": (210, {}),
    "data.eval_rows": (5, {}),
    "data.validation": ("random", {}),
    "data.train_depth": (1, {"data.task": "dbpedia"}),
    "data.wording": ("varied", {"data.task": "dbpedia"}),
    "model.kind": ("classifier", {}),
    "model.backbone": ("bilstm", {}),
    "model.freeze_embeddings": (False, {}),
    "model.frozen_layers": (1, {}),
    "model.dropout": (0.3, {}),
    "model.hidden": (16, {}),
    "model.window": (3, {}),
    "model.reach": (1, {}),
    "model.direct_fact": (True, {}),
    "augment.rename": (False, {}),
    "augment.swap_genders": (1.0, {}),
    "augment.attach": (3, {}),
    "rules.source": ("given", {}),
    "rules.noise": (0.5, {}),
    "rules.samples": (50, {}),
    "rules.filter": (False, {}),
    "reasoner.provenance": ("max", {}),
    "reasoner.eval_provenance": ("minmax", {}),
    "reasoner.k": (1, {"reasoner.provenance": "topk"}),
    "loss.w1": (3.0, {}),
    "loss.w2": (3.0, {}),
    "loss.rule_constraints": (1.0, {"rules.filter": False}),
    "loss.rule_sparsity": (1.0, {}),
    "loss.anchor": (0.0, {}),
    "loss.anchor_by_gender": (False, {}),
    "loss.sparsity": (1.0, {}),
    "loss.log_sparsity": (1.0, {}),
    "loss.distractor": (0.0, {}),
    "loss.facts": (1.0, {}),
    "optim.lm_lr": (1e-3, {}),
    "optim.head_lr": (1e-2, {}),
    "optim.rule_lr": (1e-3, {}),
    "optim.toggle_period": (1, {}),
    "optim.schedule": ("constant", {}),
    "train.epochs": (3, {}),
    "train.steps": (7, {}),
    "train.batch_size": (5, {}),
    "train.validations": (1, {}),
    "train.seed": (1, {}),
    "train.precision": ("bf16", {}),
}
# These name files, engines or hardware, and have tests of their own.
TESTED_ELSEWHERE = """
plugins model.extractor data.columns
data.task data.path data.program data.pool data.clean model.vectors rules.init rules.file rules.prompt_model
reasoner.engine prompt.shots prompt.chain_of_thought prompt.rules train.device train.threads train.deterministic
"""


@pytest.mark.parametrize("key", sorted(set(DEFAULTS) - set(TESTED_ELSEWHERE.split())))
def test_each_setting_changes_what_the_trainer_does(tiny, key):
    value, needed = CHANGES[key]
    base = SMALL | {"model.backbone": tiny["bert"], "train.precision": "fp32", "train.batch_size": 4} | needed

    def behaviour(trainer):
        for step in range(2):
            trainer.train_step(step)
        predictions = predict_all(trainer.model, trainer.dataset.val[:12])
        return weights_of(trainer).tolist(), trainer.stops, len(trainer.dataset.val), predictions

    assert behaviour(trainer_for({key: value}, base)) != behaviour(trainer_for({}, base))


def test_a_budget_in_steps_is_the_same_for_any_share_of_the_rows():
    for fraction in (1.0, 0.05):
        assert trainer_for({"model.backbone": "none", "train.steps": 40, "data.fraction": fraction}).stops == [
            10,
            20,
            30,
            40,
        ]
    with pytest.raises(UserError, match=r"train.epochs has no effect here: train.steps"):
        build({"train.steps": 40, "train.epochs": 2})


def test_a_pass_in_inference_mode_leaves_nothing_that_a_training_cannot_use(tiny):
    trainer = trainer_for({"model.backbone": tiny["bert"]})
    for cache in (tensors.different, constraints._groups):
        cache.cache_clear()
    with torch.inference_mode():
        trainer.model.train().losses(trainer.batches.of(0))
    assert trainer.train_step(0)["answer"] > 0
