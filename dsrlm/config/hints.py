"""What a user probably meant by a setting that we do not know, often from the habits of Hydra or W&B."""

import difflib
import re
from collections.abc import Collection

SPEC_PARTS = (
    "resources",
    "search",
    "space",
    "seeds",
    "arms",
    "grid",
    "contrasts",
    "start_from",
    "without_gpu",
    "base_from",
    "name",
)
# Other tools' names for ours.
SYNONYMS = {
    "lr": "optim.lm_lr, optim.head_lr or optim.rule_lr",
    "learning_rate": "optim.lm_lr, optim.head_lr or optim.rule_lr",
    "max_epochs": "train.epochs",
    "num_train_epochs": "train.epochs",
    "max_steps": "train.steps",
    "model_name": "model.backbone",
    "model_name_or_path": "model.backbone",
}


def hint_for_key(key: str, known: Collection[str]) -> str:
    section, name = key.partition(".")[0], key.rpartition(".")[2]
    if key.lstrip("+~") in known:
        return f"Write {key.lstrip('+~')}: every setting has a default, so none is added or removed."
    if key.removeprefix("base.") in known:
        return f"Write {key.removeprefix('base.')}."
    if section == "base":
        return "base belongs to a spec, for harness.sweep or harness.ablate. A trainer config holds just its content."
    if section in SPEC_PARTS:
        option = " Or use --trials." if key == "search.trials" else ""
        return f"{section} is a part of a spec, beside base: set it in that file.{option}"
    if section in ("defaults", "hydra"):
        return "Files are not composed as in Hydra: remove it. An ablation can start from a config, with base_from."
    if inside := [other for other in known if other.startswith(f"{key}.")]:
        return f"It is a section; name one of its settings: {', '.join(inside)}."
    if outside := [other for other in known if key.startswith(f"{other}.")]:
        return f"{outside[0]} takes one value here. A range or choices belong under a spec's space."
    if name in SYNONYMS:
        return f"Did you mean {SYNONYMS[name]}?"
    if elsewhere := [other for other in known if other.endswith(f".{name}")]:
        return f"Did you mean {' or '.join(elsewhere)}?"
    if close := difflib.get_close_matches(key, known, n=1, cutoff=0.8):
        return f"Did you mean {close[0]}?"
    if siblings := [other for other in known if other.startswith(f"{section}.")]:
        return f"Choose from: {', '.join(siblings)}."
    return f"The sections are: {', '.join(dict.fromkeys(other.partition('.')[0] for other in known))}."


def hint_for_value(key: str, value: object) -> str:
    """Empty if it shows no known habit."""
    text = str(value).strip()
    if key == "model.backbone" and value != "none" and text.lower() in ("none", "null"):
        return "Write none, in lower case, to train on the true graph."
    if isinstance(value, str) and text in ("None", "NULL") and key != "model.backbone":
        return "To leave it unset, write null."
    if re.search(r"\$\{.*\}", text) or text == "???":
        return "Nothing is interpolated or filled in later: write the value itself."
    if isinstance(value, list) or re.fullmatch(r"(choice|range|interval|tag)\(.*\)|[\w.+-]+(,\s*[\w.+-]+)+", text):
        return f"To try several values, put it under a spec's space, as {key}: [a, b] or {{low: a, high: b}}."
    return ""
