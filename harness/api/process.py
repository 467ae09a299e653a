"""Runs a study in a fresh process, which has its own signal handlers, environment, caches and Ray."""

import os
import sys
from pathlib import Path

from dsrlm.utils.command import this_command
from dsrlm.utils.errors import UserError
from harness.driver.console import Console
from harness.driver.protocol import LiveTable, Outcome, Request, Show
from harness.utils.child import Child

EXIT_SECONDS = 10  # for a process that has sent its outcome; a thread of a plugin's could keep it alive


def run_in_child(request: Request, verbose: bool) -> Path | None:
    """The study's folder, or None for a dry run."""
    console = Console(quiet=not verbose)
    options = request.options._replace(live_table=verbose and console.is_terminal, command=this_command())
    if not options.address and (address := _callers_ray()):
        options = options._replace(address=address, callers_ray=True)

    with console.lines_of_progress():
        outcome = _run(request._replace(options=options), console)
    if outcome.error:
        raise outcome.error
    return outcome.folder


def _run(request: Request, console: Console) -> Outcome:
    child = Child("harness.driver", os.environ)
    try:
        child.send(request)
        return _follow(child, console.show)
    except BaseException:
        # The child stops Ray and marks its runs in MLflow. A second interruption does not wait for that.
        child.send("stop")
        _follow(child, console.show)
        raise
    finally:
        child.end()
        console.show(LiveTable(None))


def _follow(child: Child, show: Show) -> Outcome:
    """Shows the study's events until its process has ended."""
    try:
        message = child.receive()
        while not isinstance(message, Outcome):
            show(message)
            message = child.receive()
    except EOFError:
        child.end(EXIT_SECONDS)
        cause = f"the study's process died with status {child.process.returncode}. Is the machine out of memory?"
        return Outcome(error=UserError(f"{cause} The same command goes on."))
    child.end(EXIT_SECONDS)
    return message


def _callers_ray() -> str | None:
    """The address of the Ray to which this process is connected. One that has not imported Ray has none."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return None
    return str(ray.get_runtime_context().gcs_address)
