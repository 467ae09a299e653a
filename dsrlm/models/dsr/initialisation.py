"""The initial weights of learnt rules: random, from a file, or from a prompted language model."""

import contextlib
import hashlib
import itertools
import json
from pathlib import Path

import torch
from rich.progress import track

from dsrlm.config.sections import Config
from dsrlm.models.dsr.rules import RuleWeights
from dsrlm.models.pretrained import LanguageModel
from dsrlm.reasoner.names import written
from dsrlm.reasoner.program import Program, slot_count
from dsrlm.tasks.rule_files import read_weights
from dsrlm.utils.digests import code_id, running_code
from dsrlm.utils.files import cache_folder, write_atomically
from dsrlm.utils.hub import of_model


@torch.no_grad()
def initialise_rules(rules: RuleWeights, config: Config) -> None:
    settings, program = config.rules, rules.program
    if settings.source == "given":
        return
    guesses: dict[str, float] = {}
    if settings.file:
        guesses = read_weights(Path(settings.file), program)
    elif settings.init == "prompt":
        guesses = prompted_weights(program, settings.prompt_model, config.train.device)
    rules.values[rules.sampled] = torch.rand(len(rules.sampled)) * settings.noise
    for row, clause in enumerate(rules.clauses if guesses else ()):
        if (guess := guesses.get(program.format(clause))) is not None:
            rules.values[row] = max(guess, float(rules.values[row])) if clause.template in program.prompts else guess
    rules.project()


def prompted_weights(program: Program, model_name: str, device: str) -> dict[str, float]:
    """The model's probabilities, normalised over the relations or over yes and no. They are cached on disk."""
    relations = [program.relations[number] for number in program.positive_relations]
    asked = [of_model("rules.prompt_model", model_name), code_id(running_code()), device, relations, program.prompts]
    path = cache_folder() / f"prompted-{hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:16]}.json"
    with contextlib.suppress(FileNotFoundError, ValueError):  # a damaged one is made again
        return dict(json.loads(path.read_text()))
    model = LanguageModel("rules.prompt_model", model_name, device)
    weights = {}
    for template, prompt in program.prompts.items():
        weights.update(_ask(model, template, prompt or "", relations))
    write_atomically(path, json.dumps(weights))
    return weights


def _ask(model: LanguageModel, template: str, prompt: str, relations: list[str]) -> dict[str, float]:
    slots, yes_or_no = slot_count(template), "{yes}" in prompt
    before, after = prompt.split("{yes}" if yes_or_no else f"{{r{slots}}}")
    weights = {}
    questions = list(itertools.product(relations, repeat=slots if yes_or_no else slots - 1))
    for given in track(questions, f"Prompting for {template}", transient=True):
        names = {f"r{number}": name for number, name in enumerate(given, start=1)}
        words = ["yes", "no"] if yes_or_no else relations
        shares = model.log_probabilities(before.format(**names), words, after.format(**names)).softmax(0).tolist()
        instances = [given] if yes_or_no else [(*given, word) for word in words]
        weights.update(
            {
                f"{template}({', '.join(map(written, instance))})": share
                for instance, share in zip(instances, shares, strict=False)
            }
        )
    return weights
