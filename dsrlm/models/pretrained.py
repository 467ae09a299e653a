"""Loading Hugging Face models, and asking language models how likely some words are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor

from dsrlm.utils import hub
from dsrlm.utils.errors import UserError


def load_pretrained(key: str, name: str, auto_class: str) -> tuple[Any, Any]:
    """A tokenizer and a float32 model. Loading draws no numbers from the training's random stream."""
    import transformers  # seconds to import, and graph trainings never need it

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    local = Path(name).is_dir()
    source = name if local else hub.repository(name)
    options = {"revision": None if local else hub.revision(key, name), "trust_remote_code": False}
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            if auto_class == "language":
                auto_class = _language_class(transformers.AutoConfig.from_pretrained(source, **options))
            # With `use_kernels`, a model on a GPU downloads code from the Hub and runs it.
            model, loading = getattr(transformers, auto_class).from_pretrained(
                source, dtype=torch.float32, output_loading_info=True, use_kernels=False, **options
            )
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(f"{key}: cannot load {name!r}. Give a Hugging Face name or a folder. ({error})") from None
    if missing := [weight for weight in loading["missing_keys"] if "pooler" not in weight]:
        raise UserError(
            f"{key}: {name} lacks weights that {auto_class} needs, such as {min(missing)}. Choose another model."
        )
    return tokenizer, model.eval()


def _language_class(config: Any) -> str:
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    if config.is_encoder_decoder:
        return "AutoModelForSeq2SeqLM"
    return "AutoModelForMaskedLM" if config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES else "AutoModelForCausalLM"


class LanguageModel:
    def __init__(self, key: str, name: str, device: str) -> None:
        self.tokenizer, model = load_pretrained(key, name, "language")
        self.model = model.to(device)
        self.masked = type(model).__name__.endswith("MaskedLM")

    @torch.no_grad()
    def log_probabilities(self, before: str, words: Sequence[str], after: str) -> Tensor:
        """Of each word in the blank, over all its tokens.

        A generative model also pays for the text after the blank, or "son" would be credited with
        the start of "son-in-law".
        """
        before = before.rstrip()
        if self.masked:
            return self._fill_masks(before, words, after)
        options = [self._ids(f" {word}{after}") for word in words]
        targets = torch.nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in options], batch_first=True).to(
            self.model.device
        )
        prompt = self._prompt(before, targets.shape[1])
        if self.model.config.is_encoder_decoder:
            read = self.model.get_encoder()(input_ids=prompt).last_hidden_state
            logits = self.model(encoder_outputs=(read.expand(len(words), -1, -1),), labels=targets).logits
        else:
            opening = self.model(input_ids=prompt, use_cache=True)
            cache = "cache" if "cache" in opening else "past_key_values"  # its name in older transformers
            opening[cache].batch_repeat_interleave(len(words))
            rest = self.model(input_ids=targets, **{cache: opening[cache]}).logits
            logits = torch.cat([opening.logits[:, -1:].expand(len(words), -1, -1), rest[:, :-1]], dim=1)
        chosen = logits.log_softmax(-1).gather(2, targets[..., None])[..., 0].cpu()
        return torch.stack([row[: len(ids)].sum() for row, ids in zip(chosen, options, strict=True)])

    @torch.no_grad()
    def write(self, text: str, tokens: int) -> str:
        prompt = self._prompt(text, tokens)
        written = self.model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=tokens, do_sample=False
        )[0]
        start = 0 if self.model.config.is_encoder_decoder else prompt.shape[1]
        return str(self.tokenizer.decode(written[start:], skip_special_tokens=True)).strip()

    def _fill_masks(self, before: str, words: Sequence[str], after: str) -> Tensor:
        """The chain rule: a word gets one mask a token, and they are filled from left to right."""
        mask = self.tokenizer.mask_token_id
        frame = self.tokenizer(f"{before} {self.tokenizer.mask_token}{after}")["input_ids"]
        blank = frame.index(mask)
        options = [tuple(self._ids(f" {word}")) for word in words]
        states = sorted({(ids[:done], len(ids) - done) for ids in options for done in range(len(ids))})
        inputs = [[*frame[:blank], *filled, *[mask] * left, *frame[blank + 1 :]] for filled, left in states]
        logits = self.model(
            **self.tokenizer.pad({"input_ids": inputs}, return_tensors="pt").to(self.model.device)
        ).logits
        next_token = {state: logits[row, blank + len(state[0])].log_softmax(-1) for row, state in enumerate(states)}
        return torch.tensor(
            [
                sum(float(next_token[ids[:done], len(ids) - done][token]) for done, token in enumerate(ids))
                for ids in options
            ]
        )

    def _ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False)["input_ids"])

    def _prompt(self, text: str, room: int) -> Tensor:
        ids: Tensor = self.tokenizer(text, return_tensors="pt")["input_ids"]
        limit = getattr(self.model.config, "max_position_embeddings", None)
        if limit and ids.shape[1] + room > limit:
            raise UserError(
                f"a prompt of {ids.shape[1]} tokens is too long for {self.model.name_or_path}, which reads {limit}"
            )
        return ids.to(self.model.device)
