"""What Tune does with a worker's results, on a real Ray."""

import json
import subprocess
import sys

import pytest

from harness.record.storage import Record

STEPS = 30
SWEEP = f"""
import json
from pathlib import Path
from dsrlm.training.progress import Report
from harness.driver.protocol import Options
from harness.spec.plan import plan_sweep
from harness.spec.schema import SweepSpec
from harness.study.controller import Controller
from harness.driver.run import run_study
from dsrlm.training.types import TrialResult

class Unreadable:
    # Ray's error for this is, like its kill for memory, neither the task's nor the actor's.
    def __reduce__(self):
        return int, ("not a number",)

def training(spec, lost=Path("lost").resolve()):
    for step in range(int(spec.checkpoint or 0) + 1, {STEPS} + 1):
        if step == 3 and not lost.exists():
            lost.touch()
            yield Unreadable()
        report = Report(step, step / {STEPS}, 0, {{"val/accuracy": 0}})
        status = "running" if step < {STEPS} else "complete"
        yield TrialResult(status, report, spec.settings, checkpoint=b"%d" % step)

def counting(*arguments, accept=Controller.accept):
    from ray._private.worker import global_worker
    held.append(len(global_worker.core_worker.get_all_reference_counts()))
    return accept(*arguments)

held, Controller.accept = [], counting
spec = SweepSpec.model_validate({{
    "name": "one",
    "base": {{"data.path": "generated", "data.rows": 200, "data.eval_rows": 4, "model.backbone": "bilstm"}},
    "space": {{"loss.w2": {{"low": 0, "high": 1}}}}, "search": {{"trials": 1}},
}})
run_study(lambda capacity: plan_sweep(spec, Path(), {{}}, capacity), Options(), training, lambda *_: None)
Path("held.json").write_text(json.dumps(held))
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    subprocess.run([sys.executable, "-c", SWEEP], cwd=folder, check=True, timeout=300)
    return folder


def test_a_trial_goes_on_from_its_checkpoint_when_ray_loses_a_result(finished):
    [trial] = Record(finished / "runs/one").select("trial")
    assert (finished / "lost").exists()
    assert trial.state == "complete"
    assert [report.step for report in trial.reports] == list(range(1, STEPS + 1))


def test_ray_lets_go_of_a_checkpoint_once_it_is_saved(finished):
    held = json.loads((finished / "held.json").read_text())
    assert max(held) - min(held) < STEPS / 3


def test_logging_a_result_does_not_spell_out_its_weights():
    # In a process of its own, as this one must not import Ray before `connect` has prepared it.
    code = "from harness.tune.worker import *; print(Parcel(None, '', TrialResult('', checkpoint=bytes(999))))"
    assert 0 < len(subprocess.check_output([sys.executable, "-c", code])) < 100
