"""Starts, resumes or extends a study."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsrlm.utils.command import user_path
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import plain
from harness.api.process import run_in_child
from harness.driver.protocol import Options, Request

if TYPE_CHECKING:
    from harness.api.study import Study

PathLike = str | os.PathLike[str]
Spec = PathLike | Mapping[str, Any]
Overrides = Mapping[str, Any] | Sequence[str]


def run_sweep(
    spec: Spec,
    out: PathLike | None = None,
    *,
    trials: int | None = None,
    settings: Overrides = (),
    address: str | None = None,
    dry_run: bool = False,
    accept_changed_code: bool = False,
    verbose: bool = True,
) -> "Study | None":
    """Searches a space of settings, then tests the winner. Call it again to resume or extend the search.

    Args:
        spec: A YAML file, the name of a shipped one, or a dict, whose relative paths start from the current folder.
        out: The folder of results, by default runs/NAME.
        trials: Trials in all, in place of the spec's search.trials.
        settings: Trainer settings over the spec's base: a dict, dotted or nested, or a list of KEY=VALUE.
        address: A Ray cluster to join. Without one, the study uses the Ray that this process is connected to, and
            leaves it running, or else starts its own.
        dry_run: Check everything and print the plan, but train nothing and return None.
        accept_changed_code: Go on although the stored results came from other code.
        verbose: Print the plan, the progress and the conclusion.

    Raises:
        UserError: For something that you can mend. The message says how.
        KeyboardInterrupt: Once the study has stopped cleanly. The same call goes on.
    """
    changes = {} if trials is None else {"search": {"trials": plain(trials)}}
    options = Options(_folder(out), address, dry_run, accept_changed_code)
    return _run(Request("sweep", _spec(spec), changes, _overrides(settings), options), verbose)


def run_ablation(
    spec: Spec,
    out: PathLike | None = None,
    *,
    seeds: int | Sequence[int] | None = None,
    arms: Sequence[str] = (),
    settings: Overrides = (),
    address: str | None = None,
    dry_run: bool = False,
    accept_changed_code: bool = False,
    verbose: bool = True,
) -> "Study | None":
    """Trains and tests every arm over the same seeds, beside the base. Call it again to resume or add to it.

    `seeds` is a count or a list, in place of the spec's. With `arms`, only those run beside the base. The rest is as
    in `run_sweep`.
    """
    changes = {} if seeds is None else {"seeds": plain(seeds)}
    names = [arms] if isinstance(arms, str) else [str(name) for name in arms]
    options = Options(_folder(out), address, dry_run, accept_changed_code)
    return _run(Request("ablation", _spec(spec), changes, _overrides(settings), options, names), verbose)


def run_final(
    config: Spec,
    out: PathLike | None = None,
    *,
    seeds: int = 3,
    settings: Overrides = (),
    address: str | None = None,
    dry_run: bool = False,
    accept_changed_code: bool = False,
    verbose: bool = True,
) -> "Study | None":
    """Trains and tests one trainer config, such as a sweep's `best_config`, with several seeds.

    They are counted up from train.seed. The rest is as in `run_sweep`.
    """
    options = Options(_folder(out), address, dry_run, accept_changed_code)
    return _run(Request("final", _spec(config), _seeds(seeds), _overrides(settings), options), verbose)


def run_effects(
    folder: PathLike,
    seeds: int = 3,
    *,
    address: str | None = None,
    dry_run: bool = False,
    accept_changed_code: bool = False,
    verbose: bool = True,
) -> "Study | None":
    """Measures what each searched setting is worth at the winner of the finished sweep in `folder`, on validation.

    It returns that sweep: see its `effects`. Call it again to resume or to add seeds. The rest is as in `run_sweep`.
    """
    options = Options(None, address, dry_run, accept_changed_code)
    return _run(Request("effects", user_path(os.fspath(folder)).resolve(), _seeds(seeds), {}, options), verbose)


def _seeds(seeds: int) -> dict[str, int]:
    count = plain(seeds)
    if not isinstance(count, int) or count < 1:
        raise UserError(f"seeds is {seeds!r}, but must be a whole number from 1 up")
    return {"seeds": count}


def _run(request: Request, verbose: bool) -> "Study | None":
    folder = run_in_child(request, verbose)
    if folder is None:
        return None
    from harness.api.study import Study  # slow to import, and a dry run has no use for it

    return Study(folder)


def _folder(out: PathLike | None) -> Path | None:
    return None if out is None else user_path(os.fspath(out))


def _spec(spec: Spec) -> Path | dict[str, Any]:
    if isinstance(spec, Mapping):
        return dict(plain(spec))
    return user_path(os.fspath(spec))


def _overrides(settings: Overrides) -> dict[str, Any] | list[str]:
    if isinstance(settings, Mapping):
        return dict(plain(settings))
    return [settings] if isinstance(settings, str) else [str(assignment) for assignment in settings or ()]
