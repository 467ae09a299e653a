"""A setting either acts or is refused, and a row without facts teaches nothing about facts."""

import json

import pytest
import torch

from dsrlm.models.encoders import Encoder
from dsrlm.training.evaluation import measure, predict_all
from dsrlm.training.trainer import Trainer
from dsrlm.utils.errors import UserError
from tests.helpers import SMALL, build, get_task, run

TEXTS = ["the son of her brother went to the market.", "his sister."]
COMMON = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 0}
WIDE = {"intermediate_size": 64}
FAMILIES = {
    "bert": WIDE,
    "llama": WIDE | {"num_key_value_heads": 2},
    "qwen3": WIDE | {"num_key_value_heads": 2, "head_dim": 16},
    "modernbert": WIDE | {"bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3},
    "t5": {"d_ff": 64, "d_kv": 16},
    "bart": {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "decoder_layers": 1, "encoder_layerdrop": 1.0},
    "gpt2": {"bos_token_id": 2, "eos_token_id": 3},
    "falcon": {},
    "xlm": {"pad_index": 0},
    "deberta": WIDE | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "albert": WIDE | {"embedding_size": 16},
    "mamba": {"state_size": 4},
}
WITH_DROPOUT = [family for family in FAMILIES if family != "mamba"]


@pytest.fixture(scope="module")
def backbones(tiny, tmp_path_factory):
    import transformers as hf

    tokenizer, folder = hf.AutoTokenizer.from_pretrained(tiny["bert"]), tmp_path_factory.mktemp("families")
    torch.manual_seed(0)
    for family, sizes in FAMILIES.items():
        config = hf.AutoConfig.for_model(family, vocab_size=len(tokenizer), **COMMON, **sizes)
        hf.AutoModel.from_config(config).save_pretrained(folder / family)
        tokenizer.save_pretrained(folder / family)
    return {family: str(folder / family) for family in FAMILIES}


def encoder_of(backbone, settings):
    return Encoder(build({"model.backbone": backbone, "train.device": "cpu", "train.precision": "fp32"} | settings))


@pytest.mark.parametrize("family", WITH_DROPOUT)
def test_dropout_acts_in_training_only_and_at_its_own_rate(backbones, family, monkeypatch):
    plain, noisy = (encoder_of(backbones[family], {"model.dropout": rate}) for rate in (0.0, 0.37))
    clean = plain.train()(TEXTS).states
    assert torch.equal(plain(TEXTS).states, clean)
    assert torch.equal(noisy.eval()(TEXTS).states, clean)

    calls, dropout = [], torch.nn.functional.dropout

    def spy(states, p=0.5, training=True, inplace=False):
        calls.append((p, training, states.dim()))
        return dropout(states, p, training, inplace)

    monkeypatch.setattr(torch.nn.functional, "dropout", spy)
    assert not torch.allclose(noisy.train()(TEXTS).states, clean)
    assert {(p, training) for p, training, _ in calls} == {(0.37, True)}
    # Attention weights have four axes. Falcon has none of its own to drop under rotary positions.
    assert any(axes == 4 for *_, axes in calls) or family == "falcon"


def test_dropout_is_refused_where_the_family_has_none(backbones):
    with pytest.raises(UserError, match=r"model\.dropout has no effect"):
        encoder_of(backbones["mamba"], {"model.dropout": 0.1})


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "albert"])
def test_freezing_takes_a_whole_layer_and_the_word_embeddings(backbones, family):
    def learning(settings):
        network = encoder_of(backbones[family], settings).backbone.network
        names = {name for name, parameter in network.named_parameters() if parameter.requires_grad}
        return names, network.get_input_embeddings().weight.requires_grad

    everything, embeddings_learn = learning({"model.freeze_embeddings": False})
    above, _ = learning({"model.freeze_embeddings": False, "model.frozen_layers": 1})
    first_layer = {name for name in everything if next(filter(str.isdigit, name.split(".")), None) == "0"}
    assert first_layer and everything - above == first_layer
    assert embeddings_learn and not learning({})[1]


def test_freezing_every_layer_is_refused(backbones):
    with pytest.raises(UserError, match="the 2 layers"):
        encoder_of(backbones["bert"], {"model.frozen_layers": 2})


@pytest.mark.parametrize("family", FAMILIES)
def test_bf16_acts_and_stays_close_to_fp32(backbones, family):
    frozen = {"model.frozen_layers": 1}
    exact = encoder_of(backbones[family], frozen)(TEXTS).states
    encoder = encoder_of(backbones[family], frozen | {"train.precision": "bf16"})
    rounded = encoder(TEXTS).states
    rounded.square().sum().backward()
    assert not torch.equal(rounded, exact) and (rounded - exact).norm() < 0.05 * exact.norm()
    gradients = [parameter.grad for parameter in encoder.parameters() if parameter.grad is not None]
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)


def write_task(folder, without_facts=(), program="learn composite"):
    """Four rows a split. Those whose ids are given list no facts."""
    (folder / "program.dsr").write_text(f"relation boss, peer\n{program}\n")
    (folder / "config.yaml").write_text("data: {task: custom, path: ., program: program.dsr}\n")
    for split in ("train", "val", "test"):
        lines = []
        for number in range(4):
            a, b, c = (f"{name}{split}{number}" for name in ("Ann", "Bob", "Eve"))
            row = {"id": f"{split}{number}", "k": 2, "story": f"[{a}]'s peer is [{b}]. [{b}]'s boss is [{c}]."}
            row |= {"query": [a, c], "label": "boss"}
            facts = {} if row["id"] in without_facts else {"facts": [["peer", a, b], ["boss", b, c]]}
            lines.append(json.dumps(row | facts) + "\n")
        (folder / f"{split}.jsonl").write_text("".join(lines))
    return {"data.task": "custom", "data.path": str(folder), "data.program": str(folder / "program.dsr")}


@pytest.mark.parametrize(
    ("settings", "inherited", "program"),
    [
        ({"augment.attach": 3}, {"train.batch_size": 1}, "learn composite"),
        ({"loss.distractor": 2.0}, {"train.batch_size": 1}, "learn composite"),
        ({"reasoner.provenance": "max"}, {"loss.w1": 0.0, "loss.facts": 1.0}, "learn composite"),
        ({"optim.rule_lr": 0.1}, {}, "symmetric(peer)"),
        ({"train.epochs": 5.0}, {"model.backbone": "none"}, "symmetric(peer)"),
        ({"reasoner.k": 5}, {"model.backbone": "none", "rules.source": "given", "reasoner.provenance": "topk"}, ""),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(tmp_path, settings, inherited, program):
    data = write_task(tmp_path, program=program)
    with pytest.raises(UserError, match=f"{next(iter(settings))} has no effect"):
        build(settings, data | inherited)
    build(settings, write_task(tmp_path) | {"reasoner.eval_provenance": "topk"})


def test_genders_cannot_guide_the_anchor_in_a_program_that_has_none(tmp_path):
    program = write_task(tmp_path)["data.program"]
    with pytest.raises(UserError, match="no relation of the program has a gender"):
        build({"loss.anchor_by_gender": False}, SMALL | {"data.program": program})


def trainer_of(settings):
    config = build(settings | {"train.threads": 1})
    return Trainer(config, get_task("custom").dataset(config.data))


def test_a_program_with_nothing_to_learn_takes_no_steps_on_true_graphs(tmp_path):
    trainer = trainer_of(write_task(tmp_path, program="composite(peer, boss, boss)") | {"model.backbone": "none"})
    assert trainer.advance().score == 1 and trainer.steps == 0


def test_rows_without_facts_are_left_out_of_the_loss_and_the_metric_on_facts(tmp_path):
    data = write_task(tmp_path, without_facts=("train1", "train2"))
    trainer = trainer_of(data | {"model.backbone": "bilstm", "loss.facts": 1.0, "augment.attach": 1})
    model, rows = trainer.model, trainer.dataset.train
    labelled, bare = [row for row in rows if row.facts], [row for row in rows if not row.facts]

    def facts_loss(batch):
        return model.losses(batch)["facts"].item()

    assert facts_loss(rows) == pytest.approx(facts_loss(labelled), rel=1e-5) and facts_loss(labelled) > 1
    assert facts_loss(bare) == 0

    torch.nn.init.constant_(model.extractor.output.bias, 20)  # every fact holds
    assert measure(model, "x", rows)["x/relation_accuracy"] == 1
    assert "x/relation_accuracy" not in measure(model, "x", bare)


@pytest.mark.parametrize(
    ("settings", "bare", "message"),
    [
        ("model.backbone=none", ["train2"], "training row train2 has none"),
        ("model.backbone=none", ["test3"], "test row test3 has none"),
        ("model.kind=gat", ["val1"], "validation row val1 has none"),
        ("loss.facts=1", [f"train{number}" for number in range(4)], "loss.facts has no effect"),
        ("model.kind=prompted model.backbone=unread prompt.rules=true", [], "prompt.rules has no effect"),
    ],
)
def test_data_that_lacks_what_a_setting_reads_is_refused_before_training(tmp_path, settings, bare, message):
    write_task(tmp_path, without_facts=bare)
    options = [part for setting in settings.split() for part in ("--set", setting)]
    output = run("dsrlm.train", tmp_path / "config.yaml", "--out", tmp_path / "out", *options, code=2)
    assert message in output and "Traceback" not in output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("settings", [{"model.backbone": "none"}, {"model.kind": "gat"}])
def test_a_trained_graph_model_refuses_a_row_without_facts(tmp_path, settings):
    trainer = trainer_of(write_task(tmp_path, without_facts=["val1"]) | settings)
    with pytest.raises(UserError, match="row val1 has none"):
        predict_all(trainer.model, trainer.dataset.val)
