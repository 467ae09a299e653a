"""The parts that a config chooses from: tasks, models, extractors, losses and metrics.

Ours and a plugin's are registered by the same five decorators. A config sees ours, and those of its own plugins.
"""

import pkgutil
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, TypeVar, Unpack

from dsrlm.config.sections import Config, PartSettings
from dsrlm.utils.errors import PLUGIN_PACKAGE, PluginError, UserError, blaming_plugins, suggest

if TYPE_CHECKING:
    from dsrlm.plugins.source import PluginSource
    from dsrlm.tasks.base import Dataset, Example, Task

Kind = Literal["task", "model", "extractor", "loss", "metric"]
Target = TypeVar("Target")

SECTIONS = {"task": "data", "model": "model", "extractor": "model", "loss": "loss", "metric": "metric"}
SELECTORS: dict[Kind, str] = {"task": "data.task", "model": "model.kind", "extractor": "model.extractor"}
TRAINING = ("optim.head_lr", "optim.schedule", "train.epochs", "train.steps", "train.batch_size", "train.validations")


class Unused(NamedTuple):
    """Settings that have no effect in a config."""

    reason: str
    keys: Sequence[str]  # "loss.*" stands for a whole section


class Options(TypedDict, total=False):
    """What each of the decorators takes. `Part` says what they mean."""

    settings: type[PartSettings]
    section: str
    uses: Sequence[str]
    like: str
    unused: Callable[[Config], Iterable[Unused]]
    check: Callable[[Config], None]
    check_data: Callable[[Config, "Dataset", Sequence["Example"]], None]


@dataclass(frozen=True)
class Part:
    kind: Kind
    name: str
    target: Any  # a class or a function; or "module:name", which puts off a slow import
    module: str  # that registered it
    where: str  # the file and line of that
    section: str  # in which its own settings lie
    settings: type[PartSettings] = PartSettings
    uses: Sequence[str] = ()  # the shared settings that it reads
    like: str | None = None  # a part whose shared settings and checks it has too
    unused: Callable[[Config], Iterable[Unused]] | None = None  # which of its settings do nothing in a config
    check: Callable[[Config], None] | None = None  # raises UserError for settings that cannot go together
    check_data: Callable[[Config, "Dataset", Sequence["Example"]], None] | None = None  # and for unfit rows
    trains: bool = False  # of a model: whether it reads the settings of TRAINING
    weight_key: str = ""  # of a loss
    weight: float = 0.0  # the default of that

    @property
    def from_plugin(self) -> bool:
        return self.module.startswith(PLUGIN_PACKAGE)

    @property
    def own_keys(self) -> list[str]:
        """Without a loss's weight."""
        return [f"{self.section}.{name}" for name in self.settings.model_fields]

    @property
    def keys(self) -> list[str]:
        return [*self.own_keys, *self.uses, *(TRAINING if self.trains else ())]

    def load(self) -> Any:
        return pkgutil.resolve_name(self.target) if isinstance(self.target, str) else self.target

    def mistake(self, problem: str) -> PluginError:
        return PluginError(f"{self.where}: the {self.kind} {self.name} {problem}")


registered: dict[str, list[Part]] = defaultdict(list)  # by the module that registered them


def register_task(name: str, **options: Unpack[Options]) -> Callable[[Target], Target]:
    """For a subclass of `dsrlm.Task`, which `data.task` then chooses. Its own settings lie under `data`."""
    return _register("task", name, options)


def register_model(name: str, *, trains: bool = True, **options: Unpack[Options]) -> Callable[[Target], Target]:
    """For a subclass of `dsrlm.Model`, which `model.kind` then chooses. Its own settings lie under `model`."""
    return _register("model", name, options, trains=trains)


def register_extractor(name: str, **options: Unpack[Options]) -> Callable[[Target], Target]:
    """For a subclass of `dsrlm.Extractor`, which `model.extractor` chooses. Its own settings lie under `model`."""
    return _register("extractor", name, options)


def register_metric(name: str, **options: Unpack[Options]) -> Callable[[Target], Target]:
    """For a function from a `dsrlm.Evaluation` to a number, which is logged as val/NAME and test/NAME."""
    return _register("metric", name, options)


def register_loss(
    name: str, *, weight: float = 0.0, setting: str | None = None, **options: Unpack[Options]
) -> Callable[[Target], Target]:
    """For a function from a `dsrlm.Step` to a scalar tensor, which is logged as loss/NAME.

    Its weight is the setting loss.NAME, or loss.SETTING, and `weight` is the default of that.
    """
    setting = setting or name
    _check_name(setting)
    if name == "total" or not weight >= 0:
        raise UserError("a loss needs another name than total, and a weight of 0 or more")
    options.setdefault("uses", ["reasoner.provenance"])  # by reading step.answers
    return _register("loss", name, options, weight_key=f"loss.{setting}", weight=float(weight))


def _register(kind: Kind, name: str, options: Options, **fields: Any) -> Callable[[Target], Target]:
    _check_name(name)
    if unknown := options.keys() - Options.__annotations__.keys():
        option = min(unknown)
        raise UserError(f"register_{kind} takes no {option}. {suggest(option, Options.__annotations__)}")
    _check_settings(options.get("settings", PartSettings))
    options.setdefault("section", SECTIONS[kind])
    caller = sys._getframe(2)
    module, where = caller.f_globals.get("__name__", ""), f"{caller.f_code.co_filename}, line {caller.f_lineno}"

    def decorate(target: Target) -> Target:
        registered[module].append(Part(kind, name, target, module, where, **options, **fields))
        return target

    return decorate


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII):
        raise UserError('a part needs a name of up to 60 letters, digits and _, as in register_loss("rule_mass")')


def _check_settings(settings: type[PartSettings]) -> None:
    if not isinstance(settings, type) or not issubclass(settings, PartSettings):
        raise UserError("settings must be a subclass of dsrlm.PartSettings")
    for name, declared in settings.model_fields.items():
        if type(declared.default) not in (bool, int, float, str, type(None)):
            raise UserError(f"the setting {name} needs a default that is a number, a text, a truth value or None")
        if declared.alias:
            raise UserError(f"the setting {name} cannot have an alias")
    settings()  # checks the defaults


def hint_for_unnamed(name: str) -> str:
    """For a part or a setting that was registered in a script or a notebook, whose source we cannot store."""
    for module, parts in list(registered.items()):
        if module.startswith(("dsrlm.", PLUGIN_PACKAGE)):
            continue
        for part in parts:
            if name in (part.name, part.weight_key, *part.own_keys):
                return (
                    f"It is registered in {module}, which this config does not name. Put it in a file of its own "
                    "(in a notebook, with %%writefile idea.py), and write plugins: [idea.py]."
                )
    return ""


@dataclass(eq=False)
class Registry:
    source: "PluginSource"  # of the parts that are not ours
    parts: dict[tuple[Kind, str], Part] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)  # of all settings, the shared ones too
    _tasks: dict[str, "Task"] = field(default_factory=dict)

    def add(self, part: Part) -> None:
        if taken := self.parts.get((part.kind, part.name)):
            raise part.mistake(f"is already registered, at {taken.where}. Rename it.")
        if part.like and (part.kind, part.like) not in self.parts:
            known = [other.name for other in self.of(part.kind)]
            raise part.mistake(f"is like {part.like}, which is not registered. {suggest(part.like, known)}")
        self.parts[part.kind, part.name] = part

    def of(self, kind: Kind) -> list[Part]:
        return [part for part in self.parts.values() if part.kind == kind]

    def get(self, kind: Kind, name: str) -> Part:
        if (kind, name) not in self.parts:
            hint = hint_for_unnamed(name) or suggest(name, [part.name for part in self.of(kind)])
            raise UserError(f"{SELECTORS[kind]} is {name!r}, which is not a registered {kind}. {hint}")
        return self.parts[kind, name]

    def chosen(self, kind: Kind, config: Config) -> Part:
        return self.get(kind, config[SELECTORS[kind]])

    def lineage(self, part: Part) -> list[Part]:
        """The parts that it is like, and then itself."""
        return [*self.lineage(self.parts[part.kind, part.like]), part] if part.like else [part]

    def expand(self, patterns: Iterable[str]) -> list[str]:
        keys = []
        for pattern in patterns:
            if pattern.endswith(".*"):
                keys += [key for key in self.keys if key.startswith(pattern[:-1])]
            elif pattern in self.keys:
                keys.append(pattern)
            else:
                raise UserError(f"{pattern} is not a setting. {suggest(pattern, self.keys)}")
        return keys

    def task(self, name: str) -> "Task":
        if name not in self._tasks:
            with blaming_plugins():
                self._tasks[name] = self.get("task", name).load()()
            self._tasks[name].program_text = dict(self.source.programs).get(name)
        return self._tasks[name]
