"""How many trials run at once: the policy on made-up sizes, and then the commands on made-up machines."""

import os
import sys
import tempfile

import pytest
import torch

from dsrlm.utils.errors import UserError
from dsrlm.utils.machine import GIB, unusable_gpu
from harness.record.storage import Record
from harness.spec.resources import Node, Usage
from harness.spec.schema import AblationSpec
from harness.study import comparability
from harness.tune import cluster, usage
from tests.harness.scenarios import play
from tests.harness.test_controller import BASE, controller_for, finish, new_worker
from tests.helpers import GRAPH_SWEEP, run
from tests.machines import MISMATCH, SEVEN_SLICES, TWO_CARDS, nvidia_smi

OUT_OF_MEMORY = "Traceback\nOutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
WIDTHS = {"model.hidden": [8, 16], "loss.w2": {"low": 0, "high": 1}}
NARROW, WIDE = {"model.hidden": 8}, {"model.hidden": 16}


def begin(controller, gpu="0"):
    """The next job, as the searcher and the scheduler start it."""
    job = controller.take(None)
    controller.packing.grant(job, controller.packing.share(job))
    controller.start(job.key, new_worker(gpu))
    return job


def gpus_of(controller, job):
    return controller.packing.granted[job.key].resources.gpus


@pytest.mark.parametrize(
    ("nodes", "spec", "gpus", "said"),
    [
        ([Node(16, 2)], {}, 1 / 3, "6 at once, as there are 2 GPUs, and more than 3 on one would not be faster"),
        ([Node(4, 2)], {}, 1 / 2, "4 at once, as the cluster allows 4 CPUs"),
        ([Node(8, 2)], {"resources": {"cpus": 4}}, 1, "2 at once, as the cluster allows 8 CPUs"),
        ([Node(16, 4)], {"search": {"trials": 3}}, 1, "4 at once, as there are 4 GPUs, and the study has no more"),
        ([Node(16, 1, gpu_memory=4 * GIB)], {}, 1 / 2, "is guessed to take 1.5 GiB of its 4.0"),
        ([Node(16, 2, memory=3 * GIB)], {}, 1, "2 at once, as the cluster leaves 3.0 GiB"),
        ([Node(96, 0, memory=8 * GIB)], {}, 0, "5 at once, as the cluster leaves 8.0 GiB, and a training is guessed"),
        ([Node(96, 0, memory=GIB)], {}, 0, "1 at once, as the cluster leaves 1.0 GiB, and a training is guessed"),
        ([Node(16, 2)], {"resources": {"gpus": 1}}, 1, "2 at once, as there are 2 GPUs, and resources.gpus says so"),
        ([Node(16, 1, gpu_memory=GIB)], {"resources": {"gpus": 0.2}}, 0.2, "5 at once, as there is 1 GPU"),
        ([Node(64, 0), Node(2, 1), Node(8, 1)], {}, 1 / 3, "5 at once, as the nodes differ"),
    ],
)
def test_the_tightest_limit_sets_the_number_and_is_named(tmp_path, nodes, spec, gpus, said):
    controller = controller_for(tmp_path, capacity=nodes, **spec)
    job = begin(controller)
    assert gpus_of(controller, job) == gpus
    assert said in controller.packing.explain(job)


def test_a_trial_is_as_large_as_the_measured_ones_like_it(tmp_path):
    points = [width | {"loss.w2": weight} for weight in (0.1, 0.2) for width in (NARROW, WIDE)]
    controller = controller_for(tmp_path, capacity=[Node(8, 1)], space=WIDTHS, start_from=points)
    said, packing = [], controller.packing
    controller.say = said.append
    narrow, wide = begin(controller), begin(controller)
    assert packing.has_room([narrow.key, wide.key])
    controller.measured(narrow.key, Usage(GIB, 2 * GIB, 16 * GIB))
    controller.measured(wide.key, Usage(GIB, 10 * GIB, 16 * GIB))
    assert not packing.has_room([narrow.key, wide.key])
    assert [gpus_of(controller, begin(controller)) for _ in range(2)] == [1 / 3, 1]
    assert said == ["Like trial 1: 1 at once, as there is 1 GPU, and a training takes 12.0 GiB of its 16.0"]


def test_an_arm_is_not_judged_by_a_smaller_one(tmp_path, tiny):
    arms = {"text": {"model.backbone": tiny["bert"]}}
    controller = controller_for(tmp_path, AblationSpec, [Node(96, 0, 8 * GIB)], base=BASE, space=None, arms=arms)
    small, large = begin(controller), begin(controller)
    controller.measured(small.key, Usage(GIB // 2))
    assert [controller.packing.at_once(controller.packing.share(job)) for job in (small, large)] == [13, 2]


def test_a_trial_out_of_memory_gets_larger_shares_and_fails_only_alone(tmp_path):
    controller = controller_for(tmp_path, capacity=[Node(8, 1)], space=WIDTHS, start_from=[WIDE, NARROW])
    seen = []
    for _ in range(3):
        job = begin(controller)
        seen.append((job.number, gpus_of(controller, job), job.errors))
        controller.set_back(job.key, OUT_OF_MEMORY, raised=True)
    assert seen == [(0, 1 / 3, 0), (0, 1 / 2, 0), (0, 1, 0)]
    narrow = begin(controller)
    assert gpus_of(controller, narrow) == 1 / 3
    sound = controller.active[narrow.key]
    finish(controller, narrow)
    assert controller.take(sound).key == job.key
    controller.set_back(job.key, OUT_OF_MEMORY, raised=True)
    failed = controller.record.jobs[job.key]
    assert (failed.state, failed.own_fault) == ("failed", True)
    assert "even alone. Lower train.batch_size" in failed.cause


def test_a_study_on_gpus_goes_on_with_other_resources_but_one_on_cpus_keeps_its_threads(tmp_path):
    def resume(folder, nodes):
        search = {"pruner": "none"}
        first = controller_for(folder / "first", capacity=nodes, resources={"cpus": 4}, search=search)
        finish(first, begin(first))
        plan, inputs = controller_for(folder / "again", capacity=nodes, search=search).plan, comparability.Inputs()
        comparability.adopt(first.record, plan, inputs, {})
        return [job.state for job in first.record.jobs.values()]

    assert resume(tmp_path / "gpu", [Node(8, 1)]) == ["complete"]
    with pytest.raises(UserError, match=r"train\.threads"):
        resume(tmp_path / "cpu", [Node(8, 0)])


def test_a_trial_is_not_blamed_for_a_share_that_it_was_measured_to_need_but_never_had(tmp_path):
    controller = controller_for(tmp_path, capacity=[Node(8, 1)])
    large, *_ = [begin(controller) for _ in range(3)]
    controller.measured(large.key, Usage(GIB, 7 * GIB, 15 * GIB))
    controller.set_back(large.key, OUT_OF_MEMORY, raised=True)
    assert controller.record.jobs[large.key].errors == 0


def test_a_study_with_no_results_settles_its_precision_anew(tmp_path):
    controller = controller_for(tmp_path)
    for has_results in (False, True):
        controller.record.update(precision="fp32")
        if has_results:
            finish(controller, begin(controller))
        comparability.adopt(controller.record, controller.plan, comparability.Inputs(), {})
        assert controller.record.metadata.precision == "fp32" * has_results


def test_a_card_in_exclusive_mode_is_not_shared_again(tmp_path):
    controller = controller_for(tmp_path, capacity=[Node(8, 1)], space=WIDTHS, start_from=[WIDE, NARROW])
    error = unusable_gpu("CUDA-capable device(s) is/are busy or unavailable", "Check it")
    controller.set_back(begin(controller).key, str(error), raised=True)
    assert [gpus_of(controller, begin(controller)) for _ in range(2)] == [1, 1]


def test_a_trial_that_the_hosts_memory_ends_gets_more_of_it(tmp_path):
    controller = controller_for(tmp_path, capacity=[Node(96, 0, 12 * GIB)])
    packing, (killed, raising, _) = controller.packing, [begin(controller, "") for _ in range(3)]
    controller.set_back(killed.key, "Its worker died.")
    controller.set_back(raising.key, "RuntimeError: DefaultCPUAllocator: can't allocate memory", raised=True)
    jobs = [controller.record.jobs[job.key] for job in (killed, raising)]
    assert [(packing.at_once(packing.share(job)), job.errors) for job in jobs] == [(4, 0), (1, 0)]


def test_a_study_stops_only_once_none_of_its_gpus_can_be_used(tmp_path):
    controller, error = controller_for(tmp_path, capacity=[Node(2, 2)]), str(unusable_gpu("it is old", "Update it"))
    controller.policy.places = 2
    first, second = begin(controller, "0"), begin(controller, "1")
    controller.set_back(first.key, error, raised=True)
    with pytest.raises(UserError, match=r"it is old\. Update it"):
        controller.set_back(second.key, error, raised=True)


def test_ray_is_asked_for_memory_only_where_it_must_spread_trials_over_nodes(tmp_path):
    from harness.tune.searcher import StudySearcher

    tight, ample = Node(8, 0, 4 * GIB), Node(8, 0, 64 * GIB)
    controller, asked = controller_for(tmp_path), []
    share = controller.packing.share(begin(controller))
    for controller.packing.nodes in ([tight], [ample, ample], [tight, ample]):
        asked.append(StudySearcher(controller)._request_for(share).get("memory"))
    assert asked == [None, None, share.memory]
    assert StudySearcher(controller)._request_for(share._replace(memory=ample.memory))["CPU"] == ample.cpus


def test_ray_runs_trials_with_the_shares_that_their_memory_needs(tmp_path):
    measured, enlarged = play("packing", tmp_path)["said"]
    large, growing = (Record(tmp_path / name).select("trial") for name in ("large", "growing"))
    assert {job.state for job in (*large, *growing)} == {"complete"}
    assert [job.about["gpu_share"] for job in large] == ["0.5"] * 4 + ["1"] * 3
    assert sorted(job.about["CUDA_VISIBLE_DEVICES"] for job in large[:4]) == ["0", "0", "1", "1"]
    assert "2 at once" in measured and "9.1 GiB of its 10.0" in measured
    assert any(job.about["emptied"] == "1" for job in large)
    assert {job.params["model.hidden"]: job.about["gpu_share"] for job in growing} == {8: "0.5", 16: "0.5", 32: "1"}
    assert "goes on with a larger one" in enlarged


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a peak that can be reset")
def test_the_hosts_peak_is_that_of_one_trial():
    usage.start_afresh()
    before = usage.peak().host
    assert len(b"x" * (GIB // 4))
    assert usage.peak().host > before + GIB // 5
    usage.start_afresh()
    assert usage.peak().host < before + GIB // 5


def test_rays_files_go_to_a_short_path_but_on_windows(monkeypatch):
    monkeypatch.setattr(tempfile, "gettempdir", lambda: "/scratch/of/one/job/on/one/node")
    assert cluster.temp_root() == "/tmp"
    monkeypatch.setattr(sys, "platform", "win32")
    assert cluster.temp_root() == tempfile.gettempdir()


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "spec.yaml").write_text(GRAPH_SWEEP)
    return lambda variables, *options, code=0: run(
        "harness.sweep", "spec.yaml", *options, cwd=tmp_path, env=os.environ | variables, code=code
    )


def test_a_dry_run_keeps_to_slurms_allocation_and_minds_the_driver(sweep, tmp_path):
    slices = nvidia_smi(tmp_path / "mig", SEVEN_SLICES) | {"SLURM_CPUS_PER_TASK": "1"}
    assert "Each training: 1 CPU, 1 GPU; 1 at once, as " in sweep(slices, "--dry-run")
    broken = nvidia_smi(tmp_path / "broken", MISMATCH, status=18)
    assert "version mismatch). Reboot" in sweep(broken, "--dry-run", code=2)
    assert "1 CPU, 0 GPU" in sweep(broken, "--dry-run", "--set", "train.device=cpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="this torch can use a GPU")
def test_a_sweep_stops_at_a_gpu_that_torch_cannot_use(sweep, tmp_path):
    output = sweep(nvidia_smi(tmp_path / "bin", TWO_CARDS) | {"CUDA_VISIBLE_DEVICES": "1"}, "--trials", 1, code=2)
    assert "error: the GPU cannot be used: torch" in output and "Install a" in output


def test_ray_address_is_joined_unless_the_command_says_otherwise(sweep):
    job = {"RAY_ADDRESS": "ray://127.0.0.1:10001"}
    assert "RAY_ADDRESS" in sweep(job, "--dry-run")
    assert "cannot join Ray at ray://127.0.0.1:10001" in sweep(job, code=2)
    assert "at once" in sweep(job, "--dry-run", "--address", "local")
