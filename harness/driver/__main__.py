"""A study's own process, as `harness.api.process` starts it. Here the study may own signals, environment and Ray."""

import functools
import signal
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from dsrlm.utils.command import STOP_SIGNALS, run_command
from dsrlm.utils.errors import PluginError, UserError, is_out_of_memory
from dsrlm.utils.redaction import redact
from harness.driver.protocol import Outcome, Request, Show
from harness.utils.child import Channel, connect_to_parent

if TYPE_CHECKING:
    from harness.spec.plan import Plan
    from harness.spec.resources import Capacity


def main() -> None:
    caller = connect_to_parent()
    outbox = ThreadPoolExecutor(1)  # a caller that is suspended reads nothing, and must not hold the study up
    try:
        request = caller.receive()
        threading.Thread(target=_stop_when_asked, args=(caller,), daemon=True).start()
        outcome = Outcome(folder=_run(request, lambda event: outbox.submit(caller.send, event)))
    except BaseException as error:
        outcome = Outcome(error=_portable(error))
    for number in STOP_SIGNALS:  # nothing is left to stop
        signal.signal(number, signal.SIG_IGN)
    outbox.submit(caller.send, outcome).result()


def _stop_when_asked(caller: Channel) -> None:
    caller.receive()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _run(request: Request, show: Show) -> Path | None:
    # The slow imports come only now, when this process already follows its caller.
    from harness.driver.conclusion import show_conclusion
    from harness.driver.effects import run_effects
    from harness.driver.results import check_seeds
    from harness.driver.run import run_study

    if request.kind == "effects":
        assert isinstance(request.spec, Path)
        finished = run_effects(request.spec, request.changes["seeds"], request.options, show=show)
    else:
        finished = run_study(_planner(request), request.options, show=show)
    if finished is None:
        return None
    show_conclusion(finished.record, finished.mirror.directions(), show)
    if request.kind != "sweep":
        check_seeds(finished.plan, finished.record)
    return finished.plan.origin.folder if finished.plan.origin else finished.record.folder


def _planner(request: Request) -> "Callable[[Capacity], Plan]":
    from dsrlm.config.settings import anchor_paths, flatten, parse_assignments
    from harness.spec.ablation import plan_ablation
    from harness.spec.planning import plan_final, plan_sweep, planner
    from harness.spec.schema import AblationSpec, SweepSpec

    if isinstance(request.settings, list):
        overrides = parse_assignments(request.settings)
    else:
        overrides = anchor_paths(flatten(request.settings), Path.cwd())
    if request.kind == "sweep":
        return planner(SweepSpec, request.spec, request.changes, plan_sweep, overrides)
    if request.kind == "ablation":
        plan = functools.partial(plan_ablation, only=request.arms)
        return planner(AblationSpec, request.spec, request.changes, plan, overrides)
    return functools.partial(plan_final, request.spec, overrides, request.changes["seeds"])


def _portable(error: BaseException) -> BaseException:
    """As a class that the caller has. To unpickle a plugin's own exception, it would have to run the plugin."""
    for kind in (KeyboardInterrupt, PluginError, UserError, OSError, FloatingPointError):
        if isinstance(error, kind):
            return kind(redact(str(error)))
    if is_out_of_memory(error):
        return MemoryError(str(error))
    details = "".join(traceback.format_exception(error))
    return RuntimeError(f"the study's process failed:\n{redact(details).rstrip()}")


if __name__ == "__main__":
    run_command(main)
