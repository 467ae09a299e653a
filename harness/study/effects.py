"""Plans the study that measures what each searched setting is worth, from the sweep's record alone.

The winner is its base, and each variant an arm.
"""

from dataclasses import replace

from dsrlm.config.sections import CPU_BACKBONE, GPU_BACKBONE
from dsrlm.config.settings import Settings
from dsrlm.plugins.loading import schema_for
from dsrlm.training.identity import VALIDATION_ROWS
from dsrlm.training.precision import PRECISION
from dsrlm.utils.errors import UserError, in_context
from harness.record.storage import Record
from harness.record.types import Job
from harness.spec.plan import NOT_SEARCHED, Arm, Origin, Plan
from harness.spec.resources import Capacity, has_gpu, resources_of
from harness.spec.schema import BASE, ResourceRequest, Search
from harness.spec.space import SEEDS
from harness.spec.variants import variants
from harness.study import comparability
from harness.study.comparability import Inputs

# The winner was chosen for its luck with its own seed and the next few, which would make every variant look worse.
SEED_OFFSET = 1000
OF_THE_MACHINE = ("train.device", "train.threads", PRECISION)  # a trial's settings hold what these came to


def plan_effects(sweep: Record, winner: Job, seeds: int, inputs: Inputs, capacity: Capacity) -> Plan:
    with in_context(f"the sweep in {sweep.folder}"):
        search = _plan_of(sweep, capacity)
        comparability.check_unchanged(sweep, search, inputs)

    [searched], metadata = search.arms, sweep.metadata
    ran = metadata.arms[BASE].relocated(winner)
    left_out = {*searched.space, *OF_THE_MACHINE}
    # The search's own settings lie underneath, for those that have an effect only in a variant.
    shared = searched.inherited | {key: ran[key] for key in ran if key in search.schema.defaults.keys() - left_out}
    base = replace(searched, inherited=shared | winner.params, space={})
    rows = comparability.describe(search, base, inputs).identity[VALIDATION_ROWS]

    arms, invalid = [base], {}
    for term, changes, point in variants(searched.space, winner.params):
        arm = replace(base, name=term, inherited=shared | point, own=changes)
        try:
            if comparability.describe(search, replace(arm, name=BASE), inputs).identity[VALIDATION_ROWS] != rows:
                raise UserError("it has other validation rows than the winner")
        except UserError as error:
            invalid[term] = str(error)
        else:
            arms.append(arm)

    first = base.configs[0].train.seed + SEED_OFFSET
    code = metadata.codes[metadata.code_id]
    return replace(
        search,
        kind="effects",
        arms=arms,
        arm_names=[arm.name for arm in arms],
        seeds=[seed % SEEDS for seed in range(first, first + seeds)] if len(arms) > 1 else [],
        origin=Origin(sweep.folder, code, comparability.settled_precision(sweep), invalid),
    )


def _plan_of(sweep: Record, capacity: Capacity) -> Plan:
    """As far as its record tells: the base, the space and the resources."""
    metadata = sweep.metadata
    signature, space = metadata.arms[BASE].signature, metadata.arms[BASE].space
    schema = schema_for(signature)
    stored: Settings = {key.removesuffix(NOT_SEARCHED): value for key, value in signature.items()}
    settings = {key: value for key, value in stored.items() if key in schema.defaults}

    gpus = 0.0
    if signature["on a GPU"]:
        if not has_gpu(capacity):
            raise UserError("it ran on a GPU, so its effects need one too. Use a machine or an --address that has one.")
        gpus = 1 if metadata.packs_gpus else metadata.resources.get("gpus") or 1
    request = ResourceRequest(gpus=gpus, cpus=settings["train.threads"])
    resources = resources_of(request, schema.validate(settings).train, capacity)
    arm = Arm(BASE, schema, settings, GPU_BACKBONE if gpus else CPU_BACKBONE, space=space)
    plan = Plan("sweep", metadata.name, [arm], (), Search(), resources, metadata.packs_gpus, capacity)
    return replace(plan, without_gpu=metadata.without_gpu)
