"""The one place that decides whether a study's results may stand beside each other. It runs when planning."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from dsrlm.config.effects import is_trained
from dsrlm.config.sections import Config, Data
from dsrlm.config.settings import (
    NOT_PATHS,
    PATH_KEYS,
    TRAINER_PATH_KEYS,
    Settings,
    differences,
    effective,
    plugin_differences,
)
from dsrlm.reasoner.program import Program
from dsrlm.training import data, format_1, identity
from dsrlm.training.data import check_fits
from dsrlm.training.identity import TEST_ROWS, VALIDATION_ROWS, Identity, InputsChanged
from dsrlm.training.precision import PRECISION
from dsrlm.training.progress import validation_steps
from dsrlm.utils.digests import code_id
from dsrlm.utils.errors import UserError, in_context
from dsrlm.utils.hub import HubUnreachable
from harness.record.migration import format_1_changes
from harness.record.storage import Record
from harness.record.types import ArmRecord
from harness.spec.plan import Arm, Plan
from harness.spec.resizing import has_same_settings, merged, moved, new_places
from harness.spec.schema import BASE, Search
from harness.spec.space import Space
from harness.study import regridding

ONE_VALIDATION = "a trial validates only once, at its end. Raise train.validations to prune"


class Inputs:
    """The identity of each config, as this command first found it."""

    def __init__(self, on_unreachable_hub: Callable[[str], object] | None = None) -> None:
        """With `on_unreachable_hub`, as in a dry run, that is no error, and the hub's models go unchecked."""
        self._on_unreachable_hub = on_unreachable_hub
        self._with_hub = True
        self._rows: dict[Data, Identity] = {}
        self._sizes: dict[Data, int] = {}
        self.notes: dict[Data, list[str]] = {}  # of all that has been loaded
        self._files: dict[tuple[object, ...], Identity] = {}

    def of(self, config: Config) -> Identity:
        dataset, _, rows = self.load(config)
        return rows | self._of_files(config, dataset.program)

    def load(self, config: Config) -> data.Loaded:
        """Data that has dropped out of the cache is read again, and must not have changed meanwhile."""
        loaded = data.load(config)
        if changes := identity.changes(self._rows.setdefault(config.data, loaded.identity), loaded.identity):
            raise InputsChanged(changes[0])
        self._sizes[config.data] = len(loaded.dataset.train)
        self.notes[config.data] = [*loaded.dataset.notes, *loaded.test_set.notes]
        return loaded

    def training_rows(self, config: Config) -> int:
        """Without reading its data again."""
        if config.data not in self._sizes:
            self.load(config)
        return self._sizes[config.data]

    def _of_files(self, config: Config, program: Program) -> Identity:
        names = (program.text, *map(effective(config).get, TRAINER_PATH_KEYS))
        if names not in self._files:
            try:
                self._files[names] = identity.of_files(config, program, self._with_hub)
            except HubUnreachable as error:
                if not self._on_unreachable_hub:
                    raise
                self._on_unreachable_hub(f"Not checked: {error}")
                self._with_hub = False
                return self._of_files(config, program)
        return self._files[names]


def describe_all(plan: Plan, inputs: Inputs) -> dict[str, ArmRecord]:
    """Arms with the same data follow one another, as only a few datasets stay in memory."""
    by_data = defaultdict(list)
    for arm in plan.arms:
        by_data[arm.configs[0].data].append(arm)
    return {arm.name: describe(plan, arm, inputs) for arms in by_data.values() for arm in arms}


def describe(plan: Plan, arm: Arm, inputs: Inputs) -> ArmRecord:
    """Reads all that the arm will use, so that a faulty file or setting stops the command before any trial."""
    with contextlib.nullcontext() if arm.name == BASE else in_context(f"arms: {arm.name}"):
        # By their data, so that each is loaded once.
        identities = {}
        for config in sorted(arm.configs, key=lambda config: repr(config.data)):
            dataset, test_set, _ = inputs.load(config)
            check_fits(config, dataset, test_set.rows)
            identities[config] = inputs.of(config)
        if arm.space:
            _check_same_rows({config.data: own for config, own in identities.items()})
    digests = defaultdict(list)
    for config in arm.configs:  # in the space's order, so that two files cannot trade places
        for part, digest in identities[config].items():
            digests[part].append(digest)
    signature = plan.signature(arm)
    if arm.space and not can_be_pruned(arm):
        del signature["search.pruner"]
    joined = {part: " ".join(dict.fromkeys(found)) for part, found in digests.items()}
    return ArmRecord(signature=signature, identity=joined, own=arm.own, space=arm.space)


def check_pruner(plan: Plan) -> None:
    searched = [arm for arm in plan.arms if arm.space]
    asked = "pruner" in plan.search.model_fields_set and plan.search.pruner != "none"
    if asked and not any(map(can_be_pruned, searched)):
        raise UserError(f"search.pruner has no effect: {ONE_VALIDATION}. Or remove it.")


def can_be_pruned(arm: Arm) -> bool:
    """The pruner judges a trial at its validations, and the last one is too late."""
    return any(
        is_trained(config) and len(validation_steps(config.train, len(data.load(config).dataset.train))) > 1
        for config in arm.configs
    )


def _check_same_rows(by_source: dict[Data, Identity]) -> None:
    for part in (VALIDATION_ROWS, TEST_ROWS):
        causes = [
            [f"data.{name}" for name, value in one if getattr(other, name) != value]
            for one, other in itertools.combinations(by_source, 2)
            if by_source[one][part] != by_source[other][part]
        ]
        if causes:
            fewest = min(causes, key=len)
            raise UserError(
                f"space: {' and '.join(fewest)} changes {part}, so its trials could not be compared. "
                "Make each value an arm of an ablation."
            )


def adopt(record: Record, plan: Plan, inputs: Inputs, planned: dict[str, ArmRecord]) -> None:
    """Makes the plan's arms the record's, unless new results could then not be compared with its stored ones."""
    if (kind := record.metadata.kind) != plan.kind:
        raise UserError(f"{record.folder} holds a study of another kind ({kind}). Choose another --out.")

    def is_same(arm: Arm, name: str) -> bool:
        now = planned.get(arm.name) or describe(plan, arm, inputs)
        return not _changes(record, arm, record.metadata.all_arms[name], now)

    if names := regridding.new_names(record, plan, is_same):
        record.rename_arms(names)
    metadata = record.metadata
    arms = metadata.all_arms
    with_results = record.arms_with_results()
    # An arm that --arms leaves out still stands in the report, beside the new results.
    for arm in (*plan.arms, *(arm for arm in plan.unselected if arm.name in with_results)):
        now = planned.get(arm.name) or describe(plan, arm, inputs)
        changes = _changes(record, arm, arms[arm.name], now) if arm.name in arms else []
        if arm.name in with_results and (changes or arms[arm.name].explored) and _is_resized(plan, arms[arm.name]):
            arms[arm.name] = _resize(record, plan, inputs)
            continue
        if changes and (arm.name in with_results or (arm.name == BASE and with_results)):
            _refuse(record, plan, arm, changes)
        # What failed or diverged at once says nothing of a plugin that has been mended since.
        if changes or (arm.name not in with_results and has_other_plugins(record, plan)):
            for job in [job for job in record.jobs.values() if job.arm == arm.name]:
                record.forget(job)  # it never ran as far as a validation
        if arm.name in arms and not changes:
            now = _carry_over(record, arm, arms[arm.name], now)
        if arm.name in arms:
            now = now.changed(folder=arms[arm.name].folder)
        elif plan.kind == "ablation":
            now = regridding.with_folder(plan, arm.name, now, arms)
        arms[arm.name] = now
    record.update(
        arms={name: arms[name] for name in plan.arm_names if name in arms},
        removed_arms={name: arm for name, arm in arms.items() if name not in plan.arm_names},
        design=plan.design,
        precision=metadata.precision if with_results else "",
    )
    if plan.origin:
        record.update(precision=plan.origin.precision or record.metadata.precision, invalid=dict(plan.origin.invalid))


def check_unchanged(sweep: Record, plan: Plan, inputs: Inputs) -> None:
    """Refuses what the sweep's own command would. `plan` is made from its record, so says nothing of the search."""
    now = _over_explored_space(plan, sweep.metadata.arms[BASE], inputs)
    now = now.changed(signature={key: value for key, value in now.signature.items() if not key.startswith("search.")})
    if changes := _changes(sweep, plan.arms[0], sweep.metadata.arms[BASE], now):
        raise UserError("\n  ".join(["it ran on other inputs. Undo the change:", *changes]))


def with_stored_search(plan: Plan, record: Record) -> Plan:
    """A study goes on with the search that it has had, unless its spec names another."""
    if not record.arms_with_results():
        return plan
    stored: Settings = {"seed_share": record.metadata.seed_share}
    for arm in record.metadata.arms.values():
        stored |= {
            name: arm.signature[key] for name in ("sampler", "pruner") if (key := f"search.{name}") in arm.signature
        }
    kept = {name: value for name, value in stored.items() if name not in plan.search.model_fields_set}
    # Constructed anew, so that what is kept does not count as named.
    search = Search.model_construct(plan.search.model_fields_set, **plan.search.model_dump() | kept)
    return replace(plan, search=search)


def _refuse(record: Record, plan: Plan, arm: Arm, changes: list[str]) -> NoReturn:
    what = f"the arm {arm.name}" if plan.kind in ("ablation", "effects") else f"this {plan.kind}"
    rename = "rename the arm, " if plan.kind == "ablation" and arm.name not in (BASE, *plan.design.cells) else ""
    remedy = f"Undo the change, {rename}or choose another --out"
    raise UserError("\n  ".join([f"{record.folder} holds other results for {what}. {remedy}:", *changes]))


def _is_resized(plan: Plan, stored: ArmRecord) -> bool:
    """Only a sweep's space can change, as an ablation's seeds have been trained with its search's result."""
    space = plan.arms[0].space
    is_other = bool(stored.explored) or space != stored.space
    return plan.kind == "sweep" and is_other and has_same_settings(stored.explored or stored.space, space)


def _over_explored_space(plan: Plan, stored: ArmRecord, inputs: Inputs) -> ArmRecord:
    """What the stored trials would run with now. A file that was once a choice counts still, as its trials stay."""
    arm = replace(plan.arms[0], space=stored.explored or stored.space)
    return describe(plan, arm, inputs).changed(space=stored.space)


def _resize(record: Record, plan: Plan, inputs: Inputs) -> ArmRecord:
    """The sweep's arm with its new space, if all else is as it was."""
    [arm], stored = plan.arms, record.metadata.arms[BASE]
    places = new_places(stored.explored or stored.space, arm.space)
    stored = stored.changed(space=moved(stored.space, places), explored=moved(stored.explored, places))
    _move_jobs(record, arm, places)
    with in_context("the sweep's earlier space"):
        then = _over_explored_space(plan, stored, inputs)
    if changes := _changes(record, arm, stored, then):
        _refuse(record, plan, arm, changes)
    explored = merged(stored.explored or stored.space, arm.space)
    now = describe(plan, replace(arm, space=explored), inputs)
    for job in list(record.jobs.values()):
        if job.state == "running" and not job.lies_in(arm.space):
            record.amend(job.cut_off())
    return now.changed(
        identity=stored.identity | now.identity,
        space=arm.space,
        explored=explored,
        space_since=stored.space_since if arm.space == stored.space else len(record.select("trial")),
    )


def _carry_over(record: Record, arm: Arm, stored: ArmRecord, now: ArmRecord) -> ArmRecord:
    """The arm is as it was, but the files that a search chooses between may have moved."""
    base = record.metadata.all_arms.get(BASE)  # which a grid with a new first value does not have yet
    before = stored.space or (base.space if base else {})
    after = arm.space or arm.base_space
    places = {
        old: new
        for key in before.keys() & after.keys() & set(PATH_KEYS)
        for old, new in zip(before[key].choices, after[key].choices, strict=False)
        if old is not None
    }
    _move_jobs(record, arm, places)
    # A dry run may not have seen every part of the identity.
    return now.changed(identity=stored.identity | now.identity, equals_base=stored.equals_base)


def _move_jobs(record: Record, arm: Arm, places: dict[str, str]) -> None:
    for job in [job for job in record.jobs.values() if job.arm == arm.name]:
        params = {key: places.get(value, value) if key in PATH_KEYS else value for key, value in job.params.items()}
        if params != job.params:
            record.amend(job.changed(params=params))


def _without_places(space: Space) -> Space:
    """Choices between files count by their order and their content, which is in the identity."""

    def plain(key: str, values: tuple[object, ...]) -> tuple[object, ...]:
        choices = space[key].choices
        named = key in PATH_KEYS
        return tuple(f"file {choices.index(v) + 1}" if named and v not in (None, *NOT_PATHS) else v for v in values)

    return {
        key: replace(one, choices=plain(key, one.choices), when=tuple((k, plain(k, v)) for k, v in one.when))
        for key, one in space.items()
    }


def _changes(record: Record, arm: Arm, stored: ArmRecord, now: ArmRecord) -> list[str]:
    def settings(one: ArmRecord) -> Settings:
        # Format 1 did not record what each choice held.
        space = one.space if stored.format_1_checksums else _without_places(one.space)
        searched = {f"space.{key}": str(space.get(key, "not searched")) for key in {**stored.space, **now.space}}
        taken = {f"{key} from the base's search": key not in one.own for key in arm.base_space}
        threads = {"train.threads": "any"} if one.signature.get("on a GPU") else {}  # which change no result there
        return one.signature | searched | taken | threads

    before, after = settings(stored), settings(now)
    changes = differences(before, after)
    changes += plugin_differences(stored.signature, now.signature, arm.schema.registry)
    changes += identity.changes(stored.identity, now.identity)
    if stored.format_1_checksums:
        folders = [record.folder_of(job) for job in record.jobs.values() if job.arm == arm.name]
        changes += format_1.other_files(stored.signature, now.signature)
        changes += format_1_changes(stored, arm.configs, folders)
    if changes:  # so that another path is shown, as the likely cause
        changes += differences(before, after, with_paths=True)
    return list(dict.fromkeys(changes))


def adopt_code(record: Record, plan: Plan, accept_changed_code: bool) -> None:
    """For a command that will train or test. Code that was accepted once stays accepted."""
    metadata, code = record.metadata, identity.code_of(plan.arms[0].configs[0])
    if record.arms_with_results():
        identity.check_code(record.folder, metadata.codes[metadata.code_id], code, accept_changed_code)
    elif plan.origin:
        identity.check_code(plan.origin.folder, plan.origin.code, code, accept_changed_code)
    record.update(code_id=code_id(code), codes={**metadata.codes, code_id(code): code})


def settled_precision(record: Record) -> str:
    """What `auto` has come to, if anything. Where the nodes were not asked, it is that of the first training."""
    automatic = {name for name, arm in record.metadata.arms.items() if arm.signature.get(PRECISION) == "auto"}
    ran = (job.settings.get(PRECISION, "auto") for job in record.jobs.values() if job.arm in automatic)
    return record.metadata.precision or next((precision for precision in ran if precision != "auto"), "")


def has_other_plugins(record: Record, plan: Plan) -> bool:
    stored = record.metadata.codes.get(record.metadata.code_id, {})
    return identity.plugins_differ(stored, identity.code_of(plan.arms[0].configs[0]))
