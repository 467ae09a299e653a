"""Stories, a tokenizer and models with random weights, all made on the spot."""

from pathlib import Path
from typing import Any

import torch
import transformers as hf

from dsrlm.config.settings import Settings, flatten
from dsrlm.plugins.loading import build_config
from dsrlm.training import data
from dsrlm.training.trainer import Trainer
from dsrlm.utils.files import read_mapping

ROOT = Path(__file__).parents[2]
STORIES: Settings = {"data.path": "generated"}
WORD_PIECES = 530  # with which a step of generated stories has about as many tokens as RoBERTa makes of CLUTRR's
ROBERTA = {"num_hidden_layers": 12, "max_position_embeddings": 514, "type_vocab_size": 1}
NARROW = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 32}
BASE = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072, "vocab_size": 50265}


def new_trainer(settings: Settings) -> Trainer:
    config = build_config(settings)
    return Trainer(config, data.load(config).dataset)


def clutrr_starts(backbone: str) -> list[Settings]:
    """The settings of each starting point of clutrr.yaml, with this backbone and generated stories."""
    spec = read_mapping(ROOT / "search_spaces/clutrr.yaml")
    base = flatten(spec["base"]) | STORIES | {"model.backbone": backbone}
    return [base | point for point in spec["start_from"]]


def save_roberta(folder: Path, width: dict[str, int]) -> str:
    """RoBERTa-base's architecture at this width."""
    texts = [row.story.text for row in data.load(build_config(STORIES)).dataset.train]
    tokenizer: Any = hf.RobertaTokenizer(model_max_length=512)
    tokenizer = tokenizer.train_new_from_iterator(texts, WORD_PIECES, show_progress=False)
    sizes = ROBERTA | {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id} | width
    torch.manual_seed(0)
    return _save(folder, hf.RobertaModel(hf.RobertaConfig(**sizes)), tokenizer)


def _save(folder: Path, model: Any, tokenizer: Any) -> str:
    hf.logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
