"""What Tune sees of a study, and what happens when Ray ends its experiment."""

import re
import subprocess
import sys

import pytest

from harness.record.storage import Record
from tests.harness.scenarios import CHECKPOINT_BYTES, STEPS, play
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    seen = play("one_slot", folder)
    return Record(folder).select("trial"), seen


def test_a_tune_trial_has_its_jobs_config_and_is_made_only_when_a_slot_is_free(finished):
    trials, seen = finished
    assert list(seen["configs"].values()) == [
        {"key": job.key, "arm": "base", "kind": "trial", "number": job.number, "settings": job.settings}
        | {"resources": {"CPU": job.settings["train.threads"], "GPU": 0}}
        for job in trials
    ]
    assert seen["finished_before"] == [0, 1]


def test_a_trial_goes_on_from_its_checkpoint_after_a_lost_store_and_a_kill_for_memory(finished):
    trials, seen = finished
    assert [[report.step for report in job.reports] for job in trials] == [list(range(1, STEPS + 1))] * 2
    lost, killed = seen["said"]
    assert "lost data" in lost and "trial 0" not in lost
    assert "lack of memory" in killed and "trial 0" in killed


def test_neither_tune_nor_ray_keeps_a_checkpoint_once_it_is_saved(finished):
    _, seen = finished
    assert max(seen["result_bytes"]) < CHECKPOINT_BYTES / 100
    assert max(seen["held_bytes"]) < CHECKPOINT_BYTES * STEPS / 3


def test_an_autoscaler_sees_a_request_only_while_a_job_has_no_slot(finished):
    waiting = finished[1]["waiting_requests"]
    assert max(waiting) == 1 and waiting[-1] == 0


def test_the_driver_outlives_a_garbage_collection_while_ray_shuts_down(finished):
    assert finished[1]["collected"]


def test_a_ray_that_cannot_be_patched_is_not_started():
    code = """
from ray._private.node import Node
from harness.tune.compat import disable_metadata_query
Node.start_head_processes = lambda node: node.start_renamed_server()
disable_metadata_query()
"""
    process = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "UserError: this version of Ray cannot be kept from querying" in process.stderr


def test_one_file_alone_reaches_into_ray():
    private = re.compile(r"\bray[\w.]*\._|temporary_state|tune_controller\._|^\s*(from|import) unittest", re.MULTILINE)
    sources = [path for package in ("dsrlm", "harness") for path in (ROOT / package).rglob("*.py")]
    assert [path.name for path in sources if private.search(path.read_text())] == ["compat.py"]
