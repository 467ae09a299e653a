"""Studies on a real Ray. Each runs in a process of its own, as Ray reads its settings when it is imported."""

import gc
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchmarks.cluster import busy_workers, cluster, kill_tree, wait_for
from dsrlm.training.loop import run_training
from dsrlm.training.progress import Report
from dsrlm.training.types import TrialResult
from dsrlm.utils.machine import GIB
from harness.search.strategy import Decision
from harness.tune import usage
from harness.tune.cluster import connect
from tests.harness.test_controller import controller_for
from tests.helpers import ROOT

STEPS = 12
CHECKPOINT_BYTES = 2_000_000


def play(scenario, folder):
    """What the scenario saw."""
    command = [sys.executable, "-m", "tests.harness.scenarios", scenario, folder]
    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    return json.loads((folder / "seen.json").read_text())


def run(controller, training, on_result=lambda trial, result: None):
    """`on_result` sees what Tune's scheduler has just seen."""
    from harness.tune import run as runner

    judge = runner.StudyScheduler.on_trial_result

    def observed(scheduler, tune_controller, trial, result):
        decision = judge(scheduler, tune_controller, trial, result)
        on_result(trial, result)
        return decision

    with mock.patch.object(runner.StudyScheduler, "on_trial_result", observed):
        runner.run(controller, training)


def long_training(spec, on_step):
    saved = b"".join(spec.disk.read(spec.checkpoint)) if spec.reports else b"0"
    for step in range(int(saved) + 1, STEPS + 1):
        report = Report(step, step / STEPS, 0, {"val/accuracy": 0})
        yield TrialResult("running" if step < STEPS else "complete", report, spec.settings)
        yield TrialResult("saved", checkpoint=spec.disk.stage([str(step).encode().ljust(CHECKPOINT_BYTES)]))


def one_slot(folder):
    """Two trials in turn. The first loses its store, and then Ray reports that it killed its worker for memory."""
    seen = {"said": [], "configs": {}, "finished_before": [], "result_bytes": [], "held_bytes": []}
    with connect(None) as capacity:
        import ray
        from ray._private.worker import global_worker

        get, faults = ray.get, {2: "store", 4: "memory"}

        def faulty_get(reference, **options):
            value = get(reference, **options)
            if isinstance(value, dict) and value.get("metrics"):
                fault = faults.pop(len(controller.record.jobs["trial-0/base"].reports), None)
                if fault == "memory":
                    raise ray.exceptions.OutOfMemoryError("the node is low on memory")
                if fault == "store":
                    for store in busy_workers(os.getpid(), "ray::Mailbox"):
                        store.send_signal(signal.SIGKILL)
            return value

        def on_result(trial, result):
            seen["configs"][trial.config["key"]] = trial.config
            groups = ray.util.placement_group_table().values()
            seen.setdefault("waiting_requests", []).append(sum(group["state"] == "PENDING" for group in groups))
            time.sleep(0.1)  # so that the slots are counted again during a trial
            seen["result_bytes"].append(len(repr(result)))
            held = [
                ray.ObjectRef(bytes.fromhex(name.decode()))
                for name in global_worker.core_worker.get_all_reference_counts()
            ]
            objects = ray.experimental.get_local_object_locations(held).values()
            seen["held_bytes"].append(sum(entry["object_size"] or 0 for entry in objects))

        def on_change(job):
            if job.number == len(seen["finished_before"]):
                seen["finished_before"].append(sum(job.state == "complete" for job in controller.record.jobs.values()))

        ray.get = faulty_get
        resources = {"cpus": capacity[0].cpus}
        controller = controller_for(folder, capacity=capacity, search={"trials": 2}, resources=resources)
        controller.say, controller.on_change = seen["said"].append, on_change
        run(controller, long_training, on_result)
        collect_garbage_as_ray_ends(seen)
    return seen


def collect_garbage_as_ray_ends(seen):
    """At the worst moment: Ray's core has shut down, and its Python side still holds on to it."""
    import ray
    from ray._private.worker import Worker

    def delete(worker, name):
        if name == "core_worker":
            gc.collect()
            seen["collected"] = True
        object.__delattr__(worker, name)

    Worker.__delattr__ = delete
    gc.disable()
    cycle = [ray.put(0)]
    cycle.append(cycle)


def pausing(folder):
    """A real training is paused twice, and promoted: at once, and when its node has made way for another."""
    states, node_ids = [], set()
    with cluster() as nodes:
        nodes.add_node(cpus=0)
        first = nodes.add_node(cpus=1)

        def on_result(trial, result):
            states.append((trial.trial_id, trial.status))
            node_ids.add(result["worker"].node)
            if trial.status == "PAUSED" and len(controller.record.jobs[trial.config["key"]].reports) == 2:
                kill_tree(first.pid)
                nodes.add_node(cpus=1)

        os.environ.update(nodes.environment)
        with connect(nodes.address):
            base = {"data": {"path": "generated", "rows": 200, "eval_rows": 4}, "model.backbone": "none"}
            base["train"] = {"epochs": 2, "validations": 2}
            controller = controller_for(folder, base=base, space={"optim.rule_lr": [0.01, 0.02]}, search={"trials": 1})
            controller.judge = lambda job: Decision.PAUSE if len(job.reports) <= 2 else Decision.CONTINUE
            run(controller, run_training, on_result)
    first_trial = [status for (trial_id, status), _ in itertools.groupby(states) if trial_id == states[0][0]]
    return {"tune_states": first_trial, "nodes": len(node_ids)}


def report_devices(spec):
    about = {key: os.environ[key] for key in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")}
    return TrialResult("complete", Report(1, 1, 0, {"val/accuracy": 0}), spec.settings, about)


def packing(folder):
    """On two cards of 10 GiB. Trials that turn out to take 7 each, and then one that cannot do with half a card."""
    said = []

    def large(spec, on_step):
        card = getattr(usage, "card", None) or mock.Mock(**{"mem_get_info.return_value": (0, 10 * GIB)})
        card.max_memory_reserved.return_value = 7 * GIB
        usage.card, usage._cuda = card, lambda: card  # they stay in the worker for its next trial
        (folder / "meeting" / str(os.getpid())).mkdir(parents=True, exist_ok=True)
        wait_for(lambda: len(list((folder / "meeting").iterdir())) >= 4)
        result = report_devices(spec)
        yield replace(result, about=result.about | {"emptied": str(card.empty_cache.call_count)})

    def growing(spec, on_step):
        import ray

        if spec.settings["model.hidden"] == 32 and ray.get_runtime_context().get_assigned_resources()["GPU"] < 1:
            import torch

            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        yield report_devices(spec)

    with cluster() as nodes:
        nodes.add_node(cpus=4, gpus=2)
        os.environ.update(nodes.environment)
        with connect(nodes.address) as capacity:
            specs = {large: {"search": {"trials": 7}}, growing: {"space": {"model.hidden": [8, 16, 32]}}}
            for training, spec in specs.items():
                controller = controller_for(folder / training.__name__, capacity=capacity, **spec)
                controller.say = said.append
                run(controller, training)
    return {"said": said}


def pinning(folder):
    """Each trial reports what its process sees, once as many run as should fit. Then the first GPU turns faulty."""
    with cluster() as nodes:
        nodes.environment |= {"OMP_NUM_THREADS": "7", "CUDA_VISIBLE_DEVICES": "0,1"}
        nodes.add_node(cpus=4, gpus=2)
        os.environ.update(nodes.environment)
        with connect(nodes.address) as capacity:
            for name, gpus, cpus, at_once in (("whole", 1, 1, 2), ("half", 0.5, 1, 4), ("none", 0, 2, 2)):

                def meet(spec, on_step, meeting=folder / f"{name}-meeting", at_once=at_once):
                    (meeting / str(os.getpid())).mkdir(parents=True)
                    while len(list(meeting.iterdir())) < at_once:
                        time.sleep(0.05)
                    yield report_devices(spec)

                spec = {"search": {"trials": at_once}, "resources": {"gpus": gpus, "cpus": cpus}}
                run(controller_for(folder / name, capacity=capacity, **spec), meet)

            def fail_on_gpu_0(spec, on_step):
                if os.environ["CUDA_VISIBLE_DEVICES"] == "0":
                    raise RuntimeError("CUDA error")
                yield report_devices(spec)

            controller, said = controller_for(folder / "faulty", capacity=capacity, search={"trials": 1}), []
            controller.say = said.append
            run(controller, fail_on_gpu_0)

            import ray

            ray.get(ray.util.placement_group([{"CPU": 3}]).ready())  # as another user of this Ray would
            controller = controller_for(folder / "busy", capacity=capacity, search={"trials": 6}, resources={"gpus": 0})
            chosen = []
            controller.on_change = lambda job: chosen.append(len(controller.active))
            run(controller, lambda spec, on_step: iter([report_devices(spec)]))
    return {"setbacks": len(said), "most_chosen_on_a_busy_ray": max(chosen)}


if __name__ == "__main__":
    scenario, folder = globals()[sys.argv[1]], Path(sys.argv[2])
    (folder / "seen.json").write_text(json.dumps(scenario(folder)))
