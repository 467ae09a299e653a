"""A mistake is named for what it is, and a spec may be written as people write them."""

import json
import os

import pytest

from benchmarks.cluster import free_port
from tests.helpers import GRAPH_BASE, GRAPH_SWEEP, read_csv, run, unpack_format_1


def dry_run(work, spec, *options, code=0, command="harness.sweep", **more):
    (work / "spec.yaml").write_text(spec)
    output = run(command, "spec.yaml", "--dry-run", *options, cwd=work, code=code, **more)
    assert "Traceback" not in output
    return output


@pytest.mark.parametrize(
    ("space", "hint"),
    [
        (
            "{min: 0.001, max: 0.1, distribution: log_uniform_values}",
            "optim.rule_lr: {low: 0.001, high: 0.1, log: true}",
        ),
        ("{min: 0.01, max: 0.1, q: 0.01}", "optim.rule_lr: {low: 0.01, high: 0.1, step: 0.01}"),
        ("{values: [0.01, 0.1]}", "optim.rule_lr: [0.01, 0.1]"),
        ("'tag(log, interval(0.001, 0.1))'", "optim.rule_lr: {low: 0.001, high: 0.1, log: true}"),
        ("'0.01,0.1'", "optim.rule_lr: [0.01, 0.1]"),
    ],
)
def test_the_habits_of_wandb_and_hydra_get_our_form(tmp_path, space, hint):
    assert hint in dry_run(tmp_path, f"name: a{GRAPH_BASE}space:\n  optim.rule_lr: {space}", code=2)


def test_a_whole_wandb_spec_gets_a_hint_for_each_part(tmp_path):
    output = dry_run(tmp_path, "method: bayes\nmetric: {name: loss}\nparameters: {lr: {min: 0, max: 1}}", code=2)
    assert "sampler: gp" in output and "val/accuracy" in output and "Write space" in output


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (("--set", "resources.cpus=2"), "resources is a part of a spec"),
        (("--set", "model.backbone=None"), "Write none, in lower case"),
        (("--set", "+train.epochs=2"), "Write train.epochs"),
        (("--set", "train.epochs=1,2"), "put it under a spec's space"),
        (("train.epochs=2",), "--set train.epochs=2"),
    ],
)
def test_a_mistaken_option_is_named_for_what_it_is(tmp_path, options, hint):
    assert hint in dry_run(tmp_path, GRAPH_SWEEP, *options, code=2)


def test_a_nested_space_with_steps_is_searched_on_its_grid(tmp_path):
    space = "space:\n  optim: {rule_lr: {low: 0.1, high: 0.35, step: 0.1}}\n"
    space += "  train: {batch_size: {low: 50, high: 100, step: 50}}"
    (tmp_path / "spec.yaml").write_text(f"name: a{GRAPH_BASE}{space}\nstart_from: [{{optim: {{rule_lr: 0.3}}}}]")
    (tmp_path / "home").mkdir()
    (tmp_path / "home/ray_bootstrap_config.yaml").write_text("{}")
    run("harness.sweep", "spec.yaml", "--out=~/runs", cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path / "home")})
    points = [(row["optim.rule_lr"], row["train.batch_size"]) for row in read_csv(tmp_path / "home/runs/trials.csv")]
    assert points[0][0] == "0.3" and not (tmp_path / "~").exists()
    assert sorted(points) == [(lr, size) for lr in ("0.1", "0.2", "0.3") for size in ("100", "50")]


def test_a_pruner_that_cannot_act_is_not_announced_and_not_accepted(tmp_path):
    once = ("--set", "train.epochs=0.2")
    assert "pruner=promotion" in dry_run(tmp_path, GRAPH_SWEEP)
    assert "pruner=none, as a trial validates only once" in dry_run(tmp_path, GRAPH_SWEEP, *once)
    assert "search.pruner has no effect" in dry_run(tmp_path, GRAPH_SWEEP + "search: {pruner: median}", *once, code=2)


def test_an_arm_with_a_comma_can_be_chosen_and_none_passes_for_the_base(tmp_path):
    spec = f"name: a{GRAPH_BASE}arms:\n  a: {{rules.noise: 0.2}}\n  a, b: {{rules.noise: 0.3}}\n"
    spec += "  c: {rules.noise: 0.4}\n"
    output = dry_run(tmp_path, spec, "--arms", "a, b,c", command="harness.ablate")
    assert [line for line in output.splitlines() if line.startswith("Arm")] == [
        "Arm a, b: rules.noise=0.3",
        "Arm c: rules.noise=0.4",
    ]
    second_base = spec + '  "base ": {rules.noise: 0.5}'
    assert "cannot name an arm" in dry_run(tmp_path, second_base, command="harness.ablate", code=2)


def test_a_faulty_rules_file_is_found_when_planning(tmp_path):
    (tmp_path / "rules.csv").write_text("r1,r2,r3,weight\nson,son,cousin,1\n")
    from_file = ("--set", "rules.init=file", "--set", "rules.file=rules.csv")
    assert "rules.csv, row 2" in dry_run(tmp_path, GRAPH_SWEEP, *from_file, code=2)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpack_format_1(tmp_path_factory.mktemp("stored"))


def test_predict_on_a_final_training_takes_the_seed_that_validated_best(stored):
    output = run("dsrlm.predict", "runs/final-best", "[A] met [B].", "--query", "A", "B", cwd=stored, code=2)
    scores = [
        json.loads((stored / f"runs/final-best/seed-{n}/metrics.json").read_text())["val/accuracy"] for n in (0, 1)
    ]
    assert scores[1] > scores[0] and "seed-1 was trained on true graphs" in output


def test_random_first_rules_are_not_called_guesses(stored):
    run("harness.report", "runs/sweep", cwd=stored)
    page = (stored / "runs/sweep/report.html").read_text()
    assert "learnt rules are among" in page and "first guess" not in page


def test_a_toggle_period_that_never_reaches_the_rules_is_refused(tmp_path):
    spec = GRAPH_SWEEP.replace("backbone: none", "backbone: bilstm")
    assert "the rules would never learn" in dry_run(tmp_path, spec, "--set", "optim.toggle_period=50", code=2)


def test_a_hub_that_does_not_answer_stops_a_sweep_but_not_its_dry_run(tmp_path):
    spec = GRAPH_SWEEP.replace("backbone: none", "backbone: someone/encoder")
    env = os.environ | {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    output = dry_run(tmp_path, spec, env=env)
    assert "Not checked: model.backbone" in output and "Retrying" not in output
    assert "the hub cannot be reached" in run("harness.sweep", "spec.yaml", cwd=tmp_path, env=env, code=2)
