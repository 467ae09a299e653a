"""Which settings do nothing in a config, and which cannot go together."""

from pathlib import Path

from dsrlm.config.sections import Config
from dsrlm.reasoner.program import MAX_COUNTED_PROOFS
from dsrlm.reasoner.provenances import check_engine
from dsrlm.tasks import get_task
from dsrlm.utils.errors import UserError

UNTRAINED_KINDS = ("prompted", "majority", "names")
KEYS = [f"{section}.{name}" for section, values in Config().model_dump().items() for name in values]

TRANSFORMER = "model.freeze_embeddings model.frozen_layers train.precision"
EXTRACTION = (
    "model.window model.reach model.direct_fact augment.attach loss.w2 loss.anchor loss.sparsity "
    "loss.anchor_by_gender loss.distractor loss.facts"
)
ENCODER = f"{TRANSFORMER} model.vectors model.dropout optim.lm_lr augment."
TEMPLATE_WEIGHTS = (
    "rules.init rules.file rules.prompt_model rules.noise rules.samples rules.filter loss.rule_constraints "
    "loss.rule_sparsity"
)
RULE_LEARNING = f"{TEMPLATE_WEIGHTS} optim.rule_lr optim.toggle_period"
FITTING = f"{ENCODER} model.hidden optim. train.epochs train.batch_size train.validations"


def unused_settings(config: Config) -> dict[str, str]:
    """Each setting that has no effect in this config, with the reason."""
    model, rules, reasoner = config.model, config.rules, config.reasoner
    task = get_task(config.data.task)
    program = task.program(config.data)
    graph = model.backbone == "none" or model.kind == "gat"
    kind = f"model.kind is {model.kind}"
    # Other tasks may add their rows' rules to the program.
    no_weights = config.data.task == "custom" and not program.has_weights
    fixed_rules = rules.source == "given" or no_weights
    genders = any("gender" in attributes for attributes in program.attributes)
    trains_by_topk = reasoner.provenance == "topk" and not (graph and fixed_rules) and config.loss.w1 > 0
    cases = [
        *((True, reason, keys) for reason, keys in task.unused(config.data).items()),
        (model.kind != "dsr", kind, f"{EXTRACTION} rules. reasoner. loss. {RULE_LEARNING}"),
        (model.kind != "prompted", kind, "prompt."),
        (model.kind in UNTRAINED_KINDS, kind, FITTING),
        (model.kind in ("gat", "majority", "names"), kind, "model.backbone"),
        (graph, "the model reads the true graph", f"{ENCODER} {EXTRACTION} optim.toggle_period"),
        (graph and model.kind == "dsr", "model.backbone is none", "model.hidden optim.head_lr optim.schedule"),
        (model.backbone == "bilstm", "model.backbone is bilstm", TRANSFORMER),
        (model.backbone != "bilstm", "model.backbone is not bilstm", "model.vectors"),
        (rules.source == "given", "rules.source is given", RULE_LEARNING),
        (no_weights, "the program has no weight to learn", "optim.rule_lr"),
        (graph and fixed_rules, "nothing is learnt", f"{FITTING} loss. reasoner.provenance"),
        (not program.prompts, "the program learns no template", TEMPLATE_WEIGHTS),
        (not program.rule_constraints, "the program has no constraint on rules", "rules.filter loss.rule_constraints"),
        (not program.fact_constraints, "the program has no constraint on facts", "loss.w2"),
        (rules.filter, "rules.filter removes every rule that it would punish", "loss.rule_constraints"),
        (rules.init != "file", "rules.init is not file", "rules.file"),
        (rules.init != "prompt", "rules.init is not prompt", "rules.prompt_model"),
        (not config.augment.rename, "augment.rename is off, and names give genders away", "augment.swap_genders"),
        (config.loss.anchor == 0, "loss.anchor is 0", "loss.anchor_by_gender"),
        (not genders, "no relation of the program has a gender", "loss.anchor_by_gender"),
        (config.loss.w1 == 0, "loss.w1 is 0", "reasoner.provenance"),
        (config.train.batch_size == 1, "train.batch_size is 1", "augment.attach loss.distractor"),
        (model.window == 1, "model.window is 1", "augment.attach"),
        (model.reach == 0, "model.reach is 0", "loss.distractor"),
        (config.augment.attach == 1, "augment.attach is 1", "loss.distractor"),
        (not trains_by_topk and reasoner.eval_provenance != "topk", "no provenance is topk", "reasoner.k"),
    ]
    unused: dict[str, str] = {}
    for applies, reason, keys in cases:
        for name in keys.split() if applies else ():
            for key in [key for key in KEYS if key.startswith(name)] if name.endswith(".") else [name]:
                unused.setdefault(key, reason)
    return unused


def check_combination(config: Config) -> None:
    model, rules = config.model, config.rules
    unused = unused_settings(config)
    program = get_task(config.data.task).program(config.data)
    if model.backbone == "none" and model.kind != "dsr":
        raise UserError(f"model.kind {model.kind} reads text, so model.backbone cannot be none")
    if model.kind == "prompted" and model.backbone in ("auto", "bilstm"):
        raise UserError("model.kind prompted needs a generative model.backbone, such as google/flan-t5-base")
    if model.reach >= model.window:
        raise UserError(f"model.reach ({model.reach}) must be less than model.window ({model.window})")
    if "loss.w1" not in unused and config.loss.w1 == 0 and config.loss.facts == 0:
        raise UserError("loss.w1 is 0, so nothing would learn from the answers. Raise it, or loss.facts.")
    if rules.init == "file" and rules.file is None:
        raise UserError("rules.init is file, so rules.file must name one")
    for key, path in (("rules.file", rules.file), ("model.vectors", model.vectors)):
        if path is not None and not Path(path).is_file():
            raise UserError(f"{key}: there is no file {path}")
    if rules.init == "prompt" and None in program.prompts.values():
        raise UserError("rules.init is prompt, but a learnt template has no prompt. Add one to the program.")
    if "rules.init" not in unused:
        program.check_learnable()
    if rules.samples != "all":
        count = sum(instances[rules.filter] for instances in program.template_instances.values())
        if rules.samples >= count:
            raise UserError(
                f"rules.samples is {rules.samples}, but there are only {count} rules to draw from. Use all."
            )
    if config.reasoner.k > MAX_COUNTED_PROOFS:
        raise UserError(f"reasoner.k is {config.reasoner.k}; the limit is {MAX_COUNTED_PROOFS}")
    for key in ("provenance", "eval_provenance"):
        if f"reasoner.{key}" not in unused:
            check_engine(config.reasoner.engine, getattr(config.reasoner, key), f"reasoner.{key}")
