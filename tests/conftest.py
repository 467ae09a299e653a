import os
import re
import string
from pathlib import Path

import pytest
from hypothesis import settings

from dsrlm.utils.process import set_environment
from harness.tracking.destination import OFFLINE
from tests.helpers import SHARED

set_environment()
os.environ.update(OFFLINE)  # tests import MLflow themselves, and start its server
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    os.environ["DSRLM_DATA_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Folders of real but tiny Hugging Face models with random weights, by kind."""
    import torch
    import transformers as hf

    sources = (Path(__file__).parent.parent / "dsrlm/tasks").glob("*/*.py")
    words = {
        word for file in sources if file.stem != "names" for word in re.findall(r"[a-z]+", file.read_text().lower())
    }
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words | set(string.punctuation))]
    tokenizer = hf.BertTokenizer(vocab={word: number for number, word in enumerate(vocabulary)}, model_max_length=4096)
    sizes = {"vocab_size": len(vocabulary), "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    models = {
        "bert": hf.BertForMaskedLM(hf.BertConfig(**sizes, intermediate_size=64, initializer_range=0.1)),
        "deberta": hf.DebertaModel(hf.DebertaConfig(**sizes, intermediate_size=64, relative_attention=True)),
        "gpt": hf.GPT2LMHeadModel(
            hf.GPT2Config(**sizes, n_positions=4096, initializer_range=0.5, bos_token_id=2, eos_token_id=3)
        ),
        "t5": hf.T5ForConditionalGeneration(
            hf.T5Config(**sizes, d_ff=64, d_kv=16, num_decoder_layers=2, decoder_start_token_id=0)
        ),
    }
    folder = tmp_path_factory.mktemp("models")
    for kind, model in models.items():
        model.save_pretrained(folder / kind)
        tokenizer.save_pretrained(folder / kind)
    return {kind: str(folder / kind) for kind in models}
