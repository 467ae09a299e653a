"""Our forward pass against the library's, and training in fp16."""

import random

import pytest
import torch
import transformers as hf

from dsrlm.models import transformer
from dsrlm.models.encoders import Encoder
from dsrlm.training import optimisers
from tests.helpers import build, trainer_for

WORDS = ["the", "son", "of", "her", "brother", "went", "to", "."]


@pytest.fixture(scope="module")
def backbones(tiny, tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("bert_like"), hf.AutoTokenizer.from_pretrained(tiny["bert"])
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    for family in ("bert", "roberta", "xlm-roberta"):
        torch.manual_seed(0)
        config = hf.AutoConfig.for_model(
            family, vocab_size=len(tokenizer), max_position_embeddings=514, pad_token_id=0, **sizes
        )
        model = hf.AutoModel.from_config(config)
        for parameter in model.parameters():  # biases and norms start as 0 and 1, which would hide a mix-up
            parameter.data += 0.1 * torch.randn_like(parameter)
        model.save_pretrained(folder / family)
        tokenizer.save_pretrained(folder / family)
    return folder


def encoder_of(folder, precision="fp32"):
    settings = {"model.backbone": str(folder), "model.freeze_embeddings": False}
    return Encoder(build(settings | {"train.device": "cpu", "train.precision": precision}))


def random_texts(rng):
    return [" ".join(rng.choices(WORDS, k=rng.choice([1, 6, 30, 31, 200]))) for _ in range(rng.randint(1, 12))]


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_states_and_gradients_are_those_of_the_library(backbones, family, monkeypatch):
    encoder, rng = encoder_of(backbones / family).train(), random.Random(family)
    backbone, weights = encoder.backbone, list(encoder.parameters())
    assert backbone.bert
    for block_cost, most_tokens in [(0, 4096), (1, 300), (1000, 4096)]:
        monkeypatch.setitem(transformer.BLOCK_COST, "cpu", block_cost)
        monkeypatch.setitem(transformer.PASS_TOKENS, "cpu", most_tokens)
        texts = random_texts(rng)
        alone = [backbone.network(backbone.tokenizer(text, return_tensors="pt")["input_ids"])[0][0] for text in texts]
        ours, theirs = encoder(texts).states, torch.nn.utils.rnn.pad_sequence(alone, batch_first=True)
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
        slope = torch.randn_like(ours)
        gradients = [torch.autograd.grad(states, weights, slope) for states in (ours, theirs)]
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@torch.no_grad()
def test_evaluation_in_reduced_precision_reads_a_text_alike_in_any_batch(backbones, precision):
    encoder, exact = (encoder_of(backbones / "roberta", name).eval() for name in (precision, "fp32"))
    texts = random_texts(random.Random(0))
    together = encoder(texts).states
    for text, states in zip(texts, together, strict=True):
        [alone] = encoder([text]).states
        assert torch.equal(states[: len(alone)], alone)
    assert 0 < (together - exact(texts).states).abs().max() < 0.1


CHANGES = {
    "activation": lambda layer: setattr(layer.intermediate, "intermediate_act_fn", torch.nn.PReLU()),
    "adapter": lambda layer: setattr(layer.output, "dense", torch.nn.Sequential(layer.output.dense, torch.nn.Tanh())),
    "hook": lambda layer: layer.attention.self.value.register_forward_hook(lambda _, __, values: 0 * values),
    "dropout": lambda layer: setattr(layer.output.dropout, "p", 0.9),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_a_plugin_changes_in_the_network_is_not_passed_over(backbones, change):
    encoder = Encoder(build({"model.backbone": str(backbones / "bert"), "model.dropout": 1e-9, "train.device": "cpu"}))
    before = encoder.train()(["her son"]).states
    CHANGES[change](encoder.backbone.network.encoder.layer[0])
    assert not torch.allclose(encoder.train()(["her son"]).states, before, atol=0.1)


def test_fp16_skips_the_steps_that_overflow_and_keeps_its_scale_over_a_resume(tiny, monkeypatch):
    monkeypatch.setattr(optimisers, "FIRST_SCALE", 2.0**40)
    settings = {"model.backbone": tiny["bert"], "train.precision": "fp16"}
    trainer, resumed = trainer_for(settings), trainer_for(settings)
    first = {name: weight.clone() for name, weight in trainer.learnt.items() if name != "rules.values"}
    trainer.advance()
    assert all(torch.equal(trainer.learnt[name], weight) for name, weight in first.items())
    resumed.optimisers.restore(trainer.optimisers.state())
    assert resumed.optimisers.scaler.get_scale() == 2.0 ** (40 - trainer.step)


def test_the_loss_scale_does_not_change_a_gradient(tiny):
    moments = []
    for precision in ("fp32", "fp16"):
        trainer = trainer_for({"model.backbone": tiny["bert"], "train.precision": precision})
        trainer.train_step(0)
        state = trainer.optimisers.state()
        moments.append(torch.cat([state[key].flatten() for key in state if key.endswith("/exp_avg")]))
    assert (moments[1] - moments[0]).norm() < 0.02 * moments[0].norm()


def test_gradients_that_overflow_at_any_scale_are_a_divergence(tiny):
    trainer = trainer_for({"model.backbone": tiny["bert"], "train.precision": "fp16"})
    trainer.model.extractor.output.bias.register_hook(lambda gradient: gradient * torch.inf)
    with pytest.raises(FloatingPointError, match="at any scale"):
        for _ in range(30):
            trainer.train_step(trainer.steps - 1)
