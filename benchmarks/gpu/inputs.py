"""Stories, a tokenizer and models with random weights, all made on the spot."""

import re
import string
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from dsrlm.config.sections import Config
from dsrlm.config.settings import Settings, flatten
from dsrlm.plugins.loading import build_config
from dsrlm.training import data
from dsrlm.training.trainer import Trainer
from dsrlm.utils.files import read_mapping

ROOT = Path(__file__).parents[2]
STORIES: Settings = {"data.path": "generated"}
SMALL: Settings = STORIES | {"data.rows": 200, "data.eval_rows": 4, "train.threads": 1}
WORD_PIECES = 530  # with which a step of generated stories has about as many tokens as RoBERTa makes of CLUTRR's
ROBERTA = {"num_hidden_layers": 12, "max_position_embeddings": 514, "type_vocab_size": 1}
NARROW = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 32}
BASE = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072, "vocab_size": 50265}


def new_trainer(config: Config) -> Trainer:
    return Trainer(config, data.load(config).dataset)


def clutrr_starts(backbone: str, changes: Settings | None = None) -> list[Config]:
    """Each starting point of clutrr.yaml, on the device, with this backbone and generated stories."""
    spec = read_mapping(ROOT / "search_spaces/clutrr.yaml")
    base = flatten(spec["base"]) | STORIES | {"model.backbone": backbone, "train.device": "cuda", "train.threads": 1}
    return [build_config(base | point | (changes or {})) for point in spec["start_from"]]


def save_roberta(folder: Path, width: dict[str, int]) -> str:
    """RoBERTa-base's architecture at this width."""
    texts = [row.story.text for row in data.load(build_config(STORIES)).dataset.train]
    tokenizer: Any = hf.RobertaTokenizer(model_max_length=512)
    tokenizer = tokenizer.train_new_from_iterator(texts, WORD_PIECES, show_progress=False)
    sizes = ROBERTA | {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id} | width
    torch.manual_seed(0)
    return _save(folder, hf.RobertaModel(hf.RobertaConfig(**sizes)), tokenizer)


def save_tiny(folder: Path) -> dict[str, str]:
    """Folders of real but tiny Hugging Face models, by kind."""
    sources = [file for file in (ROOT / "dsrlm/tasks").glob("*/*.py") if file.stem != "names"]
    words = {word for file in sources for word in re.findall(r"[a-z]+", file.read_text(encoding="utf-8").lower())}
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
    return {kind: _save(folder / kind, model, tokenizer) for kind, model in models.items()}


def _save(folder: Path, model: Any, tokenizer: Any) -> str:
    hf.logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
