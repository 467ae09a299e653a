"""Registers DSR-LM and its extractor: which settings they read, and when. It imports no torch, for dry runs."""

from collections.abc import Iterator

from dsrlm.config.effects import ENCODER, active_losses, unused_settings
from dsrlm.config.registry import TRAINING, Unused, register_extractor, register_model
from dsrlm.config.sections import Config
from dsrlm.models.dsr.limits import check_memory
from dsrlm.reasoner.program import MAX_COUNTED_PROOFS
from dsrlm.reasoner.provenances import PROVENANCES, check_engine
from dsrlm.utils.errors import UserError

EXTRACTION = ("model.extractor", "model.hidden", "model.window", "model.reach", "model.direct_fact", "augment.attach")
TEMPLATES = ("rules.init", "rules.file", "rules.prompt_model", "rules.noise", "rules.samples", "rules.filter")
RULE_LEARNING = ("optim.rule_lr", "optim.toggle_period")
SETTINGS = ("model.backbone", *ENCODER, *EXTRACTION, *RULE_LEARNING, "rules.*", "reasoner.*", "loss.*")


def _unused(config: Config) -> Iterator[Unused]:
    program, rules, reasoner = config.program, config.rules, config.reasoner
    reads_graph = config.model.backbone == "none"
    has_weights = program.has_weights or config.task.adds_rules
    trains = not reads_graph or (rules.source == "learnt" and has_weights)
    losses = [loss for loss in config.registry.of("loss") if config[loss.weight_key]]
    trains_on_answers = trains and any("reasoner.provenance" in loss.uses for loss in losses)

    if reads_graph:
        networks = (*ENCODER, *EXTRACTION, "optim.head_lr", "optim.schedule", "optim.toggle_period")
        yield Unused("the model reads the true graph", networks)
    if rules.source == "given":
        yield Unused("rules.source is given", (*TEMPLATES, *RULE_LEARNING))
    if not has_weights:
        yield Unused("the program has no weight to learn", ["optim.rule_lr"])
    if not trains:
        yield Unused("nothing is learnt", (*TRAINING, "loss.*", "reasoner.provenance"))
    if not program.prompts:
        yield Unused("the program learns no template", TEMPLATES)
    if not program.rule_constraints:
        yield Unused("the program has no constraint on rules", ["rules.filter"])
    if rules.init != "file":
        yield Unused("rules.init is not file", ["rules.file"])
    if rules.init != "prompt":
        yield Unused("rules.init is not prompt", ["rules.prompt_model"])
    if not trains_on_answers:
        yield Unused("loss.w1 is 0", ["reasoner.provenance"])
    in_use = [reasoner.eval_provenance, reasoner.provenance] if trains_on_answers else [reasoner.eval_provenance]
    if not any(PROVENANCES[name].keeps_k_proofs for name in in_use):
        yield Unused("no provenance is topk", ["reasoner.k"])
    if config.train.batch_size == 1:
        yield Unused("train.batch_size is 1", ["augment.attach"])
    if config.model.window == 1:
        yield Unused("model.window is 1", ["augment.attach"])


def _check(config: Config) -> None:
    model, reasoner, unused = config.model, config.reasoner, unused_settings(config)
    if model.reach >= model.window:
        raise UserError(f"model.reach ({model.reach}) must be less than model.window ({model.window})")
    losses = active_losses(config, unused)
    is_supervised = any(loss.from_plugin or loss.name in ("answer", "facts") for loss in losses)
    if "loss.w1" not in unused and not is_supervised:
        raise UserError("loss.w1 is 0, so nothing would learn from the answers. Raise it, or loss.facts.")
    if "rules.init" not in unused:
        _check_rules(config)
    if reasoner.k > MAX_COUNTED_PROOFS:
        raise UserError(f"reasoner.k is {reasoner.k}; the limit is {MAX_COUNTED_PROOFS}")
    for key in ("reasoner.provenance", "reasoner.eval_provenance"):
        if key not in unused:
            check_engine(reasoner.engine, config[key], key)


def _check_rules(config: Config) -> None:
    rules, program = config.rules, config.program
    if rules.init == "file" and rules.file is None:
        raise UserError("rules.init is file, so rules.file must name one")
    if rules.init == "prompt" and None in program.prompts.values():
        raise UserError("rules.init is prompt, but a learnt template has no prompt. Add one to the program.")
    program.check_learnable()
    if rules.samples != "all":
        count = sum(instances[rules.filter] for instances in program.template_instances.values())
        if rules.samples >= count:
            raise UserError(
                f"rules.samples is {rules.samples}, but there are only {count} rules to draw from. Use all."
            )


register_model("dsr", uses=SETTINGS, unused=_unused, check=_check, check_data=check_memory)(
    "dsrlm.models.dsr.model:DsrLm"
)
register_extractor("mlp", uses=["model.hidden"])("dsrlm.models.extractors.mlp:MlpExtractor")
