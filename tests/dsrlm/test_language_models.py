import pytest
import torch

from dsrlm.models.dsr import initialisation
from dsrlm.models.pretrained import LanguageModel
from dsrlm.reasoner.parser import parse_program
from dsrlm.utils.errors import UserError
from tests.helpers import trainer_for

WORDS = ["son", "son-in-law", "mother"]


def slow_log_probability(language, word):
    """One forward pass a token, with no batch, padding or cache."""
    tokenizer, model = language.tokenizer, language.model
    ids = tokenizer(word if language.masked else f"{word}.", add_special_tokens=False)["input_ids"]
    prompt = tokenizer("he is her")["input_ids"]
    total = 0.0
    for done, token in enumerate(ids):
        if language.masked:
            row = (
                prompt[:-1]
                + ids[:done]
                + [tokenizer.mask_token_id] * (len(ids) - done)
                + tokenizer(".")["input_ids"][1:]
            )
            logits = model(torch.tensor([row])).logits[0, len(prompt) - 1 + done]
        elif model.config.is_encoder_decoder:
            logits = model(torch.tensor([prompt]), decoder_input_ids=torch.tensor([[0, *ids[:done]]])).logits[0, -1]
        else:
            logits = model(torch.tensor([prompt + ids[:done]])).logits[0, -1]
        total += logits.log_softmax(-1)[token].item()
    return total


@pytest.mark.filterwarnings("error::FutureWarning")  # how transformers announces that an argument will go
@pytest.mark.parametrize("kind", ["bert", "gpt", "t5"])
def test_words_of_several_tokens_are_scored_by_the_chain_rule(tiny, kind):
    language = LanguageModel("model", tiny[kind], "cpu")
    expected = [slow_log_probability(language, word) for word in WORDS]
    assert language.log_probabilities("he is her ", WORDS, ".").tolist() == pytest.approx(expected, abs=1e-3)


def test_prompted_weights_are_normalised_and_cached(tiny, monkeypatch):
    text = 'relation son, mother\nlearn composite "a {r1} s {r2} is her {r3}."\nlearn symmetric "is {r1} both? {yes}"'
    program = parse_program(text, "test")
    weights = initialisation.prompted_weights(program, tiny["bert"], "cpu")
    assert len(weights) == 8 + 2
    assert weights["composite(son, mother, son)"] + weights["composite(son, mother, mother)"] == pytest.approx(1)
    monkeypatch.delattr(initialisation, "LanguageModel")
    assert initialisation.prompted_weights(program, tiny["bert"], "cpu") == weights


def test_first_rules_come_from_the_prompted_model(tiny):
    settings = {
        "model.backbone": "none",
        "rules.init": "prompt",
        "rules.prompt_model": tiny["bert"],
        "rules.noise": 1e-5,
    }
    rules = trainer_for(settings).model.rules
    asked = initialisation.prompted_weights(rules.program, tiny["bert"], "cpu")
    assert rules.values.tolist() == pytest.approx([asked[rules.program.format(c)] for c in rules.clauses], abs=2e-5)


def test_first_rules_come_from_a_file(tmp_path):
    path = tmp_path / "rules.csv"
    settings = {"model.backbone": "none", "rules.init": "file", "rules.file": str(path)}
    path.write_bytes(b"\xef\xbb\xbfR1,R2,R3,Weight\r\n\r\nSon, son ,grandson,0.75\r\n")
    assert trainer_for(settings).model.rules.in_words()[0] == ("one's son's son is one's grandson", 0.75)
    path.write_text("r1,r2,r3,weight\nson,son,grandson,75%\n")
    with pytest.raises(UserError, match="row 2: a weight is a number from 0 to 1"):
        trainer_for(settings)


def test_a_missing_model_is_named():
    with pytest.raises(UserError, match=r"model\.backbone: cannot load '/no/such/model'"):
        trainer_for({"model.backbone": "/no/such/model"})
