"""`dsrlm.fit` and `dsrlm.load`. They import torch only once the config has been checked."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rich.progress

from dsrlm.config.sections import Config, Train
from dsrlm.config.settings import Settings, from_tree
from dsrlm.plugins.loading import build_config, read_config
from dsrlm.training.watch import Watch
from dsrlm.utils.errors import blaming_plugins
from dsrlm.utils.files import AnyPath
from dsrlm.utils.process import borrowed_environment, borrowed_randomness, forget_files
from dsrlm.utils.progress_lines import printing_lines

if TYPE_CHECKING:
    from dsrlm.api.trained import TrainedModel


def fit(
    config: AnyPath | Mapping[str, Any] | Config,
    out: AnyPath,
    *,
    settings: Mapping[str, Any] | None = None,
    accept_changed_code: bool = False,
    verbose: bool = True,
) -> "TrainedModel":
    """Trains and tests one config in the folder `out`, without Ray. Called again, it goes on from its checkpoint.

    `config` is a YAML file, a dict like one, or a Config. `settings` go over it, as --set does.
    """
    with _call(), _watching(verbose) as watch:
        with borrowed_randomness():  # which a plugin may seed as it is imported
            built = _build(config, from_tree(settings or {}, Path.cwd()))

        from dsrlm.api.trained import TrainedModel
        from dsrlm.training import data, disk, hardware, loading, local
        from dsrlm.training.integrity import WEIGHTS

        folder = Path(out).expanduser()
        with borrowed_randomness():
            built = hardware.resolve(built)
            local.train(built, folder, accept_changed_code, watch)
            module = loading.with_weights(built, disk.read_pieces(folder / WEIGHTS), data.load(built).dataset)
        return TrainedModel(folder, module)


def load(folder: AnyPath, *, trust_plugins: bool = False) -> "TrainedModel":
    """The model of a training, the winner of a sweep, or the seed of a final training that validated best.

    A model that was trained with plugins has their code in its folder. That runs only with `trust_plugins`.
    """
    with _call():
        from dsrlm.api.trained import TrainedModel
        from dsrlm.training import loading

        training = loading.find_training(Path(folder).expanduser())
        with borrowed_randomness():
            return TrainedModel(training, loading.load_model(training, trust_plugins))


def _build(config: AnyPath | Mapping[str, Any] | Config, overrides: Settings) -> Config:
    if isinstance(config, Config):
        # A Config always holds epochs, so its default is no second budget.
        only_steps = config.train.steps and config.train.epochs == Train().epochs
        config = config.model_dump(mode="json", exclude_unset=True, exclude={"train": {"epochs"}} if only_steps else {})
    if isinstance(config, Mapping):
        return build_config(from_tree(config, Path.cwd()), overrides)
    return read_config(Path(config).expanduser(), overrides)


@contextlib.contextmanager
def _call() -> Iterator[None]:
    forget_files()
    try:
        with borrowed_environment(), blaming_plugins():
            yield
    finally:
        forget_files()  # which frees their memory too


@contextlib.contextmanager
def _watching(verbose: bool) -> Iterator[Watch]:
    """A terminal gets a bar, and a log or a notebook gets lines."""
    if not verbose:
        yield Watch(say=lambda line: None, show=lambda done, steps: None)
    elif sys.stdout.isatty():
        with rich.progress.Progress(transient=True) as display:
            bar = display.add_task("Training", total=None)
            yield Watch(say=print, show=lambda done, steps: display.update(bar, completed=done, total=steps))
    else:
        watch = Watch(say=_print_line, show=lambda done, steps: None)
        with printing_lines(lambda: str(watch.position), _print_line):
            yield watch


def _print_line(line: str) -> None:
    """In one write, as two threads print. A script's output is buffered, unless it is flushed."""
    print(f"{line}\n", end="", flush=True)
