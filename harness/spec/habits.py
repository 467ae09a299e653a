"""Specs written as for W&B, Hydra or Optuna. Each habit is refused with our form of the same thing."""

import re
from typing import Any

from dsrlm.utils.errors import UserError

HYDRA_CALL = re.compile(r"(choice|range|interval)\((.*?)\)")
# Their keys for a range or for choices.
FOREIGN_KEYS = {"min", "max", "values", "value", "distribution", "q", "type", "lower", "upper", "mu", "sigma", "scale"}
OUR_FORM = "loss.w2: {low: 0.01, high: 1, log: true}"
SPEC_KEYS = {
    "parameters": f"Write space, with a line such as {OUR_FORM}",
    "params": f"Write space, with a line such as {OUR_FORM}",
    "method": "Write search: {sampler: gp} for bayes, or {sampler: random}. For a grid, give each setting a list",
    "metric": "Remove it: a search always maximises val/accuracy",
    "direction": "Remove it: a search always maximises val/accuracy",
    "early_terminate": "Write search: {pruner: promotion}",
    "run_cap": "Write search: {trials: N}",
    "n_trials": "Write search: {trials: N}",
    "trials": "Write search: {trials: N}",
    "program": "Remove it: every trial runs the trainer, with the settings under base",
    "command": "Remove it: every trial runs the trainer, with the settings under base",
    "project": "Write name, which also names the MLflow experiment",
    "defaults": "Files are not composed: put the trainer's settings under base",
    "hydra": f"Put the sweeper's params under space, as in {OUR_FORM}, and write search: {{trials: N}}",
}


def check_spec_keys(written: dict[str, Any]) -> None:
    if foreign := [f"{key} is not a known key. {SPEC_KEYS[key]}." for key in written if key in SPEC_KEYS]:
        raise UserError("\n  ".join(foreign))


def check_dimension(key: str, description: Any) -> None:
    if isinstance(description, dict) and "parameters" in description:
        raise UserError(f"{key}: leave out parameters, and put its settings right under {key}")
    if isinstance(description, dict) and FOREIGN_KEYS & set(description):
        foreign = ", ".join(name for name in description if name in FOREIGN_KEYS)
        raise UserError(f"we have no {foreign}. {_from_wandb(key, description)}")
    if isinstance(description, str) and (form := _from_hydra(description)):
        raise UserError(f"write {key}: {form}")


def _from_wandb(key: str, written: dict[str, Any]) -> str:
    if "value" in written:
        return f"A fixed value belongs under base, as {key}: {_show(written['value'])}"
    if choices := written.get("values") or written.get("choices"):
        return f"Write {key}: {_show(choices)}"
    low, high = [
        next((written[name] for name in names if name in written), "...")
        for names in (("low", "min", "lower"), ("high", "max", "upper"))
    ]
    shape = str(written.get("distribution") or written.get("type") or written.get("scale"))
    if "normal" in shape:
        return f"Ranges are uniform or log-uniform. Write {key}: {{low: ..., high: ...}}"
    form = _range(low, high, log="log" in shape or bool(written.get("log")), step=written.get("q", written.get("step")))
    if shape == "log_uniform":
        form += ", with the values themselves as its ends, not their logarithms"
    return f"Write {key}: {form}"


def _from_hydra(text: str) -> str:
    call = HYDRA_CALL.search(text)
    parts = [part.rpartition("=")[2].strip() for part in (call[2] if call else text).split(",")]
    if not call or call[1] == "choice" or len(parts) < 2:
        return f"[{', '.join(parts)}]" if call or len(parts) > 1 else ""
    form = _range(parts[0], parts[1], log="log" in text, step=parts[2] if len(parts) > 2 else None)
    return f"{form} (our range includes high)" if call[1] == "range" else form


def _range(low: object, high: object, log: bool, step: object) -> str:
    if log:
        return f"{{low: {low}, high: {high}, log: true}}"
    return f"{{low: {low}, high: {high}, step: {step}}}" if step else f"{{low: {low}, high: {high}}}"


def _show(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_show, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
