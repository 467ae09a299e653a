"""Which settings do nothing in a config, and which cannot go together. Each part answers for its own."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from dsrlm.config.registry import SELECTORS, Part, Unused
from dsrlm.config.sections import Config
from dsrlm.utils.errors import UserError, in_context, parse_as

TRANSFORMER = ("model.freeze_embeddings", "model.frozen_layers", "train.precision")
# Of a model that trains an `Encoder`, beside model.backbone.
ENCODER = (*TRANSFORMER, "model.vectors", "model.dropout", "optim.lm_lr", "augment.rename", "augment.swap_genders")
STEPS_RULE = "train.steps is the budget"


def unused_settings(config: Config) -> dict[str, str]:
    """Each setting that has no effect in this config, with the first reason for that."""
    unused: dict[str, str] = {}
    for reason, patterns in _cases(config, unused):
        for key in config.registry.expand(patterns):
            unused.setdefault(key, reason)
    return unused


def is_harmless(key: str, value: object, defaults: Mapping[str, object], unused: Mapping[str, str]) -> bool:
    """Whether an unused setting may stand. A default may, unless it is a second budget, which would seem to hold."""
    return value == defaults[key] and unused[key] != STEPS_RULE


def is_trained(config: Config) -> bool:
    """False for a model that learns nothing, such as a prompted one."""
    return "train.steps" not in unused_settings(config)


def active_parts(config: Config) -> list[Part]:
    """Those that a training with this config runs."""
    registry, unused = config.registry, unused_settings(config)
    chosen = [registry.chosen(kind, config) for kind, selector in SELECTORS.items() if selector not in unused]
    return [*chosen, *active_losses(config, unused), *registry.of("metric")]


def active_losses(config: Config, unused: Collection[str]) -> list[Part]:
    return [loss for loss in config.registry.of("loss") if loss.weight_key not in unused and config[loss.weight_key]]


def check_combination(config: Config) -> None:
    for part in active_parts(config):
        for member in config.registry.lineage(part):
            _validate_own_settings(config, member)
            if member.check:
                member.check(config)
    for key in ("rules.file", "model.vectors"):
        if config[key] is not None and not Path(config[key]).is_file():
            raise UserError(f"{key}: there is no file {config[key]}")


def _validate_own_settings(config: Config, part: Part) -> None:
    values = {key.partition(".")[2]: config[key] for key in part.own_keys}
    with in_context(f"the settings of the {part.kind} {part.name}"):
        validated = parse_as(part.settings, values)
    if dict(validated) != values:
        raise part.mistake("has a validator that changes a setting, so that what is logged would not be what ran")


def _cases(config: Config, so_far: dict[str, str]) -> Iterator[Unused]:
    registry = config.registry
    for kind, selector in SELECTORS.items():
        if selector in so_far:  # as the extractor, in a model that has none
            yield Unused(so_far[selector], [key for part in registry.of(kind) for key in part.own_keys])
        else:
            yield _of_its_rivals(config, registry.chosen(kind, config))
            yield from _ask(config, registry.chosen(kind, config))

    for part in (*registry.of("loss"), *registry.of("metric")):
        yield from _ask(config, part)
    read = registry.expand(key for loss in active_losses(config, so_far) for key in loss.keys)
    for loss in registry.of("loss"):
        reason = so_far.get(loss.weight_key, f"{loss.weight_key} is 0")
        yield Unused(reason, [key for key in loss.own_keys if key not in read])

    if config.train.steps:
        yield Unused(STEPS_RULE, ["train.epochs"])
    if config.model.backbone == "bilstm":
        yield Unused("model.backbone is bilstm", TRANSFORMER)
    else:
        yield Unused("model.backbone is not bilstm", ["model.vectors"])
    if not config.augment.rename:
        yield Unused("augment.rename is off, and names give genders away", ["augment.swap_genders"])


def _ask(config: Config, part: Part) -> Iterator[Unused]:
    """What it says that it uses outweighs the word of a part that it is like."""
    registry = config.registry
    if part.like:
        for reason, patterns in _ask(config, registry.parts[part.kind, part.like]):
            yield Unused(reason, list(set(registry.expand(patterns)) - set(registry.expand(part.uses))))
    if part.unused:
        yield from part.unused(config)


def _of_its_rivals(config: Config, chosen: Part) -> Unused:
    """The settings that other parts of its kind read, and it does not."""
    registry = config.registry
    rivals = registry.of(chosen.kind)
    theirs = [key for part in rivals for key in part.own_keys]
    theirs += [key for part in rivals if not part.from_plugin for key in part.keys]
    its = [key for member in registry.lineage(chosen) for key in member.keys]
    if chosen.kind == "extractor" and config.model.backbone == "bilstm":
        its.append("model.hidden")  # which is the LSTM's width too
    reason = f"{SELECTORS[chosen.kind]} is {chosen.name}"
    if chosen.from_plugin:
        reason += ", which does not list it under uses"
    return Unused(reason, list(set(registry.expand(theirs)) - set(registry.expand(its))))
