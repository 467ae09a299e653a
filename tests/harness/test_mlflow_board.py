"""The leaderboard and the runs' names, from records that are written by hand."""

import json

from dsrlm.tasks.base import Published
from dsrlm.training.progress import Report
from harness.record.storage import Record
from harness.record.types import ArmRecord, Job, Metadata
from harness.spec.space import Dimension
from harness.tracking.board import board_of
from harness.tracking.mirror import Mirror
from harness.tracking.names import job_name
from harness.tracking.runs import wanted_runs
from harness.tracking.view import saved_view
from tests.helpers import mlflow_runs

PAPERS = [Published("overall only", {"test/accuracy": 0.7}, "")]
PAPERS += [Published(f"paper {n}", {"test/accuracy": 0.6, "test/accuracy_k2": 0.921}, "") for n in range(17)]
BASELINES = ["reference-0/majority", *(f"published/paper {n}" for n in range(4))]


def arm(own=None, space=None, **fields):
    return ArmRecord(signature={}, identity={}, own=own or {}, space=space or {}, **fields)


def record_of(folder, kind, arms, **fields):
    return Record(folder, Metadata(id="a" * 32, kind=kind, name="study", started=1, arms=arms, **fields))


def add(record, arm, kind, number, score, test=None, state="complete", **fields):
    metrics = {"val/accuracy": score, "val/accuracy_k10": score / 2, "val/accuracy_k2": score}
    tested = {} if test is None else {"test/accuracy": test, "test/accuracy_k2": test}
    reports = (Report(1, 1.0, 1.0, metrics),)
    record.save(
        Job(arm=arm, kind=kind, number=number, state=state, reports=reports, metrics=metrics | tested, **fields)
    )


def in_order(board):
    return sorted(board.cells, key=lambda key: board.cells[key]["place"])


def test_of_200_trials_the_leaders_come_first_then_the_baselines_and_only_the_winner_has_a_test(tmp_path):
    space = {"optim.lm_lr": Dimension(low=0.0, high=1.0), "model.kind": Dimension(choices=("dsr",))}
    record = record_of(tmp_path, "sweep", {"base": arm(space=space)}, published=PAPERS, winner="trial-190/base")
    params = {"optim.lm_lr": 1.23456e-05, "model.kind": "dsr"}
    for n in range(200):
        test = {190: 0.5, 180: 0.9}.get(n)  # 180 won once
        add(record, "base", "trial", n, n / 200, test, "pruned" if n % 10 else "complete", params=params)
    add(record, "majority", "reference", 0, 0.1, 0.1)
    board, trials = board_of(record), [f"trial-{n}/base" for n in range(190, -1, -10)]
    assert in_order(board)[:25] == [*trials[:8], *BASELINES, *trials[8:]] and len(board.cells) == 20 + 1 + 18
    assert board.columns == ["val score", "test all", "test k2", ".lm_lr", ".kind", "val k2", "val k10"]
    assert [board.cells[trials[0]][column] for column in board.columns] == [
        *("95.0", "50.0", "50.0", "1.23e-05", "dsr", "95.0", "47.5")
    ]

    def tested():
        runs = [run.build() for run in wanted_runs(record, board_of(record), live=True) if "trial" in run.key]
        return [run.name for run in runs if "test" in repr([run.tags, run.history])]

    assert tested() == ["trial-190 (winner) lm_lr=1.23e-05 kind=dsr"]
    add(record, "base", "trial", 200, 1.0, params=params)
    assert tested() == []
    moved = [key for key, cells in board_of(record).cells.items() if cells != board.cells.get(key)]
    assert len(moved) == 9


def test_of_100_arms_the_base_comes_first_and_a_mean_says_how_many_seeds_it_has(tmp_path):
    arms = {"base": arm()} | {f"arm {n}": arm({"loss.anchor": n, "data.path": "/a/b.zip"}) for n in range(100)}
    record = record_of(tmp_path, "ablation", arms, published=PAPERS)
    for n, name in enumerate(arms):
        for seed, state in enumerate(["complete", "complete", "diverged" if n == 100 else "complete"]):
            add(record, name, "seed", seed, n / 100, seed / 10, state)
    add(record, "majority", "reference", 0, 0.1, 0.1)
    board = board_of(record)
    assert in_order(board)[:14] == ["arm/base", *(f"arm/arm {n}" for n in range(99, 92, -1)), *BASELINES, "arm/arm 92"]
    shown = [[board.cells[key].get(name) for name in ("test all", "mean of", "changes")] for key in in_order(board)[:2]]
    assert shown == [["10.0", "3", None], ["5.0", "2 of 3", "anchor=99 path=b.zip"]]
    assert len(json.loads(json.loads(saved_view(record, "a" * 32, board))["state"])["selectedColumns"]) == 7


def test_a_name_is_short_and_tells_settings_apart(tmp_path):
    study = record_of(tmp_path, "sweep", {}).metadata
    params = {"data.seed": 1, "train.seed": 2, "model.backbone": "FacebookAI/roberta-base", "rules.file": None}
    trial = Job(arm="base", kind="trial", number=4, params=params)
    assert job_name(study, trial, False) == "trial-4 data.seed=1 train.seed=2 backbone=roberta-base file=null"
    crowded = job_name(study, trial.changed(params={f"loss.term{n}": 1 / 3 for n in range(30)}), False)
    assert crowded.endswith("=0.333 …") and len(crowded) < 110


def test_runs_follow_their_trainings_when_a_grid_renames_its_arms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = "it's `50%` <b>"
    record = record_of(tmp_path, "ablation", {"base": arm(folder="w2=1"), odd: arm({"loss.w2": 0}, folder="w2=0")})
    add(record, "base", "seed", 0, 0.9, 0.8, settings={"loss.w2": 1}, started=2)
    add(record, odd, "seed", 0, 0.5, 0.4, settings={"loss.w2": 0}, started=3)

    def mirrored():
        troubles = []
        with Mirror(record, troubles.append).following():
            pass
        assert not troubles
        return {run.info.run_name: run for run in mlflow_runs(tmp_path)[1].values()}

    before = mirrored()
    record.rename_arms({"base": "loss.w2=1", odd: "base"})
    record.update(arms={"base": arm(folder="w2=0"), "loss.w2=1": arm({"loss.w2": 1}, folder="w2=1")})
    after = mirrored()
    assert set(after) == {"study", "base", "base seed-0", "loss.w2=1", "loss.w2=1 seed-0"}
    for old, new, w2, test in (("base", "loss.w2=1", "1", 0.8), (odd, "base", "0", 0.4)):
        mean, seed = after[new], after[f"{new} seed-0"]
        assert (mean.info.run_id, seed.info.run_id) == (before[old].info.run_id, before[f"{old} seed-0"].info.run_id)
        assert (seed.data.params, seed.data.tags["arm"]) == ({"loss.w2": w2}, new)
        assert mean.data.metrics["test/accuracy"] == seed.data.metrics["test/accuracy"] == test
    assert "changes" not in after["base"].data.tags and after["loss.w2=1"].data.tags["changes"] == "w2=1"
