"""Planted effects: made-up trainings through the real plan, controller and record, with no Ray."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

import harness
from dsrlm.training.integrity import VAL_PREDICTIONS, WEIGHTS, file_checksum
from dsrlm.training.progress import Report
from dsrlm.training.types import TrialResult
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import dump_csv, sole_writer
from harness.analysis import counted
from harness.analysis.effects import effects_of
from harness.driver.effects import run_effects
from harness.driver.protocol import Options
from harness.record.artifacts import effects_folder
from harness.record.storage import Record
from harness.record.types import Metadata
from harness.reporting.effects import about_effects, write_effects
from harness.reporting.report import write_report
from harness.spec.resources import Node
from harness.spec.space import Dimension
from harness.spec.variants import variants
from harness.study import comparability
from harness.study.controller import Controller
from harness.study.effects import plan_effects
from tests.harness.test_controller import BASE, ONE_CPU, controller_for, new_worker, start
from tests.helpers import ROOT, read_csv, unpack_format_1

ROWS = 500
SPACE = {"loss.w2": [0.1, 0.5], "optim.rule_lr": {"low": 0.001, "high": 0.1, "log": True}, "loss.anchor": [1, 0]}
WINNER = {"loss.w2": 0.1, "optim.rule_lr": 0.01, "loss.anchor": 1}
PROVENANCES = {
    "reasoner.provenance": ["sum", "topk"],
    "reasoner.k": {"low": 2, "high": 6, "when": {"reasoner.provenance": "topk"}},
}


def flat(settings):
    return 0.7


def answers(settings, accuracy, world):
    """Some rows are hard for all, a seed is lucky for all, and each config has its own luck with both."""

    def draw(*source):
        return np.random.default_rng(zlib.crc32(repr((world, source)).encode()))

    config, seed = [settings.get(key) for key in SPACE], settings["train.seed"]
    luck = draw(seed).normal(0, 0.02) + draw(config, seed).normal(0, 0.01)
    source = draw(config, seed, "rows").choice(3, ROWS, p=[0.7, 0.15, 0.15])
    hardness = np.choose(source, [draw(*key).random(ROWS) for key in ((), (config,), (config, seed, "own"))])
    return hardness < accuracy + luck


def result_of(settings, correct, name):
    metrics = {"val/accuracy": float(correct.mean()), **({"test/accuracy": 0.5} if name != VAL_PREDICTIONS else {})}
    rows = [(row, 2, "son", "son" if right else "aunt") for row, right in enumerate(correct)]
    files = {name: dump_csv(("id", "k", "label", "prediction"), rows).encode(), WEIGHTS: b""}
    files["metrics.json"] = json.dumps(metrics).encode()
    run = {"files": {name: file_checksum(name, [content]) for name, content in files.items()}}
    files |= {"config.yaml": b"train: {threads: 1}", "run.json": json.dumps(run).encode()}
    return TrialResult("complete", Report(1, 1.0, 0.0, metrics), settings, files=files)


def sweep_in(folder, space=SPACE, points=(WINNER,), **spec):
    """A finished sweep, which the last of its points wins."""
    search = {"trials": len(points), "pruner": "none"}
    controller = controller_for(folder, space=space, start_from=list(points), search=search, **spec)
    while job := start(controller, new_worker()):
        controller.accept(job.key, result_of(job.settings, np.arange(10) <= job.number, "predictions.csv"))
    controller.record.update(concluded=1.0, validation_rows=ROWS)
    return controller.record


def measure(sweep, truth=flat, seeds=3, world=0, capacity=ONE_CPU, most=1000):
    """The effects, and the specs that workers got. `truth` gives an accuracy, or None for a training that diverges."""
    winner, inputs, specs = counted.winner(sweep), comparability.Inputs(), []
    plan = plan_effects(sweep, winner, seeds, inputs, capacity)
    record = Record(effects_folder(sweep, winner), Metadata(id="2", kind=plan.kind, name=plan.name, started=0))
    comparability.adopt(record, plan, inputs, {})
    comparability.adopt_code(record, plan, accept_changed_code=False)
    controller = Controller(plan, record, inputs, say=lambda line: None)
    record.start_writing()
    while len(specs) < most and (job := start(controller, new_worker())):
        specs.append(controller.spec_of(job))
        if (accuracy := truth(job.settings)) is None:
            controller.accept(job.key, TrialResult("diverged", note="a weight is not finite"))
        else:
            correct = answers(job.settings, accuracy, world)
            controller.accept(job.key, result_of(specs[-1].settings, correct, VAL_PREDICTIONS))
    record.update(concluded=None if controller.demand() else 1.0)
    return effects_of(sweep), specs


def by_term(effects):
    return {effect.term.name: effect for effect in effects.terms}


def rows_of(effects):
    return [effect.row for effect in effects.terms]


def dry_run(folder, **options):
    lines = []
    run_effects(folder, 3, Options(dry_run=True, **options), show=lines.append)
    return lines


def test_a_large_effect_is_found_with_its_sign_and_size(tmp_path):
    measure(sweep_in(tmp_path), lambda settings: 0.2 if settings["optim.rule_lr"] == 0.001 else 0.55)
    page = harness.load_study(tmp_path).write_report().read_text()
    rows = read_csv(tmp_path / "effects.csv")
    assert list(rows[0]) == ["term", "difference", "low", "high", "p_value"]
    found = {row.pop("term"): [float(cell) for cell in row.values()] for row in rows}
    assert list(found) == ["loss.w2=0.5", "optim.rule_lr=0.001", "optim.rule_lr=0.1", "loss.anchor=0.0"]
    assert harness.load_study(tmp_path).effects.set_index("term").T.to_dict("list") == found
    _, low, high, p_value = found.pop("optim.rule_lr=0.001")
    assert -0.5 < low < -0.35 < high < -0.2 and p_value < 0.05
    assert all(low < 0 < high and p_value > 0.05 for _, low, high, p_value in found.values())
    assert "make the winner worse: optim.rule_lr=0.001 (-3" in page and "cannot see interactions" in page


def false_alarms(sweep, worlds):
    """Where nothing matters: the share of studies with any verdict, and that of the intervals that miss 0."""
    alarms, misses = [], []
    for world in range(worlds):
        shutil.rmtree(sweep.folder / "effects", ignore_errors=True)
        differences = [effect.difference for effect in measure(sweep, world=world)[0].terms]
        alarms.append(any(difference.p_value < 0.05 for difference in differences))
        misses += [not difference.low < 0 < difference.high for difference in differences]
    return np.mean(alarms), np.mean(misses)


def test_no_effect_seldom_raises_an_alarm(tmp_path):
    alarms, misses = false_alarms(sweep_in(tmp_path), worlds=8)
    assert alarms <= 1 / 8 and misses <= 1 / 8  # each is 1 in 20 in the long run


def test_an_interaction_shows_only_as_it_acts_at_the_winner(tmp_path):
    def needs_one_of_both(settings):
        return 0.3 if settings["loss.w2"] == 0.5 and settings["loss.anchor"] == 0 else 0.7

    hidden = measure(sweep_in(tmp_path / "both"), needs_one_of_both)[0]
    assert all(effect.difference.p_value > 0.05 for effect in hidden.terms)
    assert "cannot show how they interact" in next(about_effects(hidden))
    seen = measure(sweep_in(tmp_path / "one", points=[WINNER | {"loss.w2": 0.5}]), needs_one_of_both)[0]
    assert [effect.term.name for effect in seen.terms if effect.difference.p_value < 0.05] == ["loss.anchor=0.0"]
    assert by_term(seen)["loss.anchor=0.0"].difference.mean == pytest.approx(-0.4, abs=0.06)


def test_workers_get_fresh_seeds_the_sweeps_precision_and_no_test_rows(tmp_path, tiny):
    base = BASE | {"model": {"backbone": str(tiny["bert"])}}
    sweep = sweep_in(tmp_path, {"train.seed": [3, 7], "loss.w2": [0.1, 0.5]}, [{"train.seed": 7}], base=base)
    sweep.update(precision="bf16")
    effects, specs = measure(sweep)
    assert len(effects.terms) == 1 and [spec.settings["train.seed"] for spec in specs[::2]] == [1007, 1008, 1009]
    assert specs[0].settings == effects.winner.settings | {"train.seed": 1007, "train.precision": "bf16"}
    assert all(spec.test_set is None and spec.lists_validation and spec.settled_precision for spec in specs)
    assert not list((tmp_path / "effects").rglob(WEIGHTS))


def test_it_resumes_and_takes_more_seeds(tmp_path):
    sweep = sweep_in(tmp_path)
    effects, _ = measure(sweep, seeds=2, most=2)
    assert [effect.term.note for effect in effects.terms] == ["", *["not measured yet"] * 3] and not effects.finished
    effects, specs = measure(sweep, seeds=2)
    assert len(specs) == 8 and all(row[1] is not None and row[2:] == (None,) * 3 for row in rows_of(effects))
    next((tmp_path / "effects").rglob(f"base/*/{VAL_PREDICTIONS}")).write_text("id,k,label,prediction\n")
    assert effects_of(sweep).winners_note == "has damaged files in 1 of 2 seeds"
    effects, specs = measure(sweep, seeds=3)
    assert len(specs) == 6 and rows_of(effects) == rows_of(measure(sweep_in(tmp_path / "undisturbed"))[0])


def test_a_diverged_seed_gives_no_p_value_and_is_named(tmp_path):
    def truth(settings):
        unlucky = settings["loss.w2"] == 0.5 and settings["train.seed"] == 1001
        return None if unlucky or settings["optim.rule_lr"] == 0.1 else 0.7

    effects, _ = measure(sweep_in(tmp_path), truth, seeds=4)
    gaps = {term: [number is None for number in numbers] for term, *numbers in rows_of(effects)}
    assert gaps["loss.w2=0.5"] == [False, True, True, True] and all(gaps["optim.rule_lr=0.1"])
    assert not any(gaps["loss.anchor=0.0"])
    page = write_report(Record(tmp_path)).read_text()
    assert "loss.w2=0.5: diverged in 1 of 4 seeds. optim.rule_lr=0.1: diverged in 4 of 4 seeds." in page


def test_a_parent_switches_its_child_on_and_off(tmp_path):
    effects, specs = measure(sweep_in(tmp_path / "off", PROVENANCES, [{"reasoner.provenance": "sum"}]), seeds=1)
    assert list(by_term(effects)) == ["reasoner.provenance=topk reasoner.k=4"] and specs[1].settings["reasoner.k"] == 4
    winner = {"reasoner.provenance": "topk", "reasoner.k": 6}
    effects, specs = measure(sweep_in(tmp_path / "on", PROVENANCES, [winner]), seeds=1)
    assert list(by_term(effects)) == ["reasoner.provenance=sum", "reasoner.k=2"]
    assert "reasoner.k" not in specs[1].settings


def test_a_variant_has_the_bases_settings_that_the_winner_did_not_use(tmp_path):
    space, base = {"reasoner.provenance": ["sum", "topk"]}, BASE | {"reasoner": {"k": 9}}
    _, specs = measure(sweep_in(tmp_path, space, [{"reasoner.provenance": "sum"}], base=base), seeds=1)
    assert [spec.settings.get("reasoner.k") for spec in specs] == [None, 9]


def test_a_child_that_is_switched_off_returns_to_the_bases_value(tmp_path):
    space = {"loss.anchor": [1, 0], "loss.w2": {"choices": [0.2, 0.4], "when": {"loss.anchor": 1}}}
    sweep = sweep_in(tmp_path, space, [{"loss.anchor": 1, "loss.w2": 0.2}], base=BASE | {"loss": {"w2": 0.9}})
    assert [spec.settings["loss.w2"] for spec in measure(sweep, seeds=1)[1]] == [0.2, 0.9, 0.4]


def test_an_invalid_variant_is_reported_and_the_others_run(tmp_path, monkeypatch):
    def check_fits(config, *_):
        if (config["loss.w2"], config["optim.rule_lr"]) == (0.5, 0.01):  # between the corners that the sweep checks
            raise UserError("they do not go together")

    monkeypatch.setattr(comparability, "check_fits", check_fits)
    effects, specs = measure(sweep_in(tmp_path))
    assert effects.terms[0].row == ("loss.w2=0.5", None, None, None, None) and len(specs) == 12 and effects.finished
    assert "loss.w2=0.5: cannot be trained: they do not go together." in list(about_effects(effects))


def test_a_search_of_one_choice_has_no_terms(tmp_path):
    _, specs = measure(sweep_in(tmp_path, {"loss.w2": [0.1]}, [{"loss.w2": 0.1}]))
    assert not specs and "there are no effects" in write_report(Record(tmp_path)).read_text()
    assert (tmp_path / "effects.csv").read_text() == "term,difference,low,high,p_value\n"


@pytest.mark.filterwarnings("ignore:constrained_layout")  # the slices have no room for such a name
def test_awkward_values_get_terms_and_folders_of_their_own(tmp_path):
    program = (ROOT / "examples/workplace/program.dsr").read_text()
    names = ["first.dsr", "a/x.dsr", "b/x.dsr", "A?.dsr", "a*.dsr", "é$" * 80 + ".dsr"]
    for path in (tmp_path / name for name in names):
        path.parent.mkdir(exist_ok=True)
        path.write_text(program)
    paths = [str(tmp_path / name) for name in names]
    base = {"data": {"task": "custom", "path": str(ROOT / "examples/workplace")}, "model": {"backbone": "bilstm"}}
    sweep = sweep_in(tmp_path / "sweep", {"data.program": paths}, [{"data.program": paths[0]}], base=base)
    effects, _ = measure(sweep, seeds=1)
    assert list(by_term(effects)) == [f"data.program={name}" for name in (*paths[1:3], *names[3:])]
    assert len({str(path).lower() for path in (sweep.folder / "effects").rglob("seed-1000")}) == len(names)
    assert write_report(sweep).exists()
    Path(paths[3]).unlink()
    with pytest.raises(UserError, match="there is no file"):
        dry_run(sweep.folder)


def test_terms_tell_close_values_apart():
    space = {"a": Dimension(choices=(0.12341, 0.12342, None, True)), "b": Dimension(low=0.1, high=0.3)}
    terms = [variant.term for variant in variants(space, {"a": 0.12341, "b": 0.1 + 0.2})]
    assert terms == ["a=0.12342", "a=null", "a=true", "b=0.1"]


def test_effects_never_pass_for_those_of_another_winner_or_space(tmp_path):
    sweep = sweep_in(tmp_path)
    write_effects(sweep, measure(sweep)[0])
    before = (tmp_path / "effects.csv").read_text()
    sweep = sweep_in(tmp_path, points=[WINNER, WINNER | {"loss.w2": 0.5}])
    page = write_report(sweep).read_text()
    assert "<h2>What each" not in page and "harness.effects" in page and not list(tmp_path.glob("report/effects.*"))
    assert not (tmp_path / "effects.csv").exists() and (tmp_path / "effects/trial-0/effects.csv").read_text() == before
    with pytest.raises(UserError, match="run_effects"):
        _ = harness.load_study(tmp_path).effects
    assert "loss.w2=0.1" in by_term(measure(sweep)[0])

    arm = sweep.metadata.arms["base"]
    wider = arm.space | {"optim.rule_lr": Dimension(low=0.001, high=0.3, log=True)}
    sweep.update(arms={"base": arm.changed(space=wider)})
    terms = by_term(effects_of(sweep))
    assert "optim.rule_lr=0.1" not in terms and terms["optim.rule_lr=0.3"].term.note == "not measured yet"
    assert [spec.settings["optim.rule_lr"] for spec in measure(sweep)[1]] == [0.3] * 3


def test_the_gpu_is_shared_as_in_the_sweep(tmp_path):
    gpu = [Node(8, 1)]
    sweep = sweep_in(tmp_path, capacity=gpu, resources={"cpus": 2})
    for packs_gpus, share in ((True, 1), (False, 0.5)):
        sweep.update(packs_gpus=packs_gpus, resources={"cpus": 2, "gpus": 0.5})
        plan = plan_effects(sweep, counted.winner(sweep), 3, comparability.Inputs(), gpu)
        assert (plan.resources, plan.packs_gpus) == ((2, share), packs_gpus)
    with pytest.raises(UserError, match="it ran on a GPU"):
        measure(sweep)


def test_changed_data_is_refused(tmp_path):
    data = shutil.copytree(ROOT / "examples/workplace", tmp_path / "data")
    base = {"data": {"task": "custom", "path": str(data), "program": str(data / "program.dsr")}}
    sweep_in(tmp_path / "sweep", {"loss.w2": [0.1, 0.5]}, [{"loss.w2": 0.1}], base=BASE | base)
    (data / "train.jsonl").write_text((data / "train.jsonl").read_text().partition("\n")[2])
    with pytest.raises(UserError, match="rows changed"):
        harness.run_effects(tmp_path / "sweep")
    assert not (tmp_path / "sweep/effects").exists()


def test_only_a_finished_sweep_of_this_code_is_taken(tmp_path):
    runs = unpack_format_1(tmp_path) / "runs"
    refusals = {
        "nowhere": "there is no folder",
        "model": "holds no study",
        "ablation": "holds an ablation",
        "final-best": "holds a final training",
        "unfinished": "running or unfinished",
        "sweep": "--accept-changed-code",
    }
    for name, reason in refusals.items():
        with pytest.raises(UserError, match=reason) as refusal:
            dry_run(runs / name)
        assert "--out" not in str(refusal.value)
    assert "Change: optim.rule_lr=0.001" in dry_run(runs / "sweep", accept_changed_code=True)
    assert not (runs / "nowhere").exists() and not (runs / "sweep/effects").exists()
    with sole_writer(runs / "sweep"), pytest.raises(UserError, match="another command is running"):
        run_effects(runs / "sweep", 3, Options())
