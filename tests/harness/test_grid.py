"""Grids, contrasts and budgets, on made-up trainings with a real record."""

import itertools
import json
import re
import zlib
from dataclasses import replace

import numpy as np
import pandas
import pytest

import harness
from dsrlm.utils.errors import UserError
from harness.analysis.terms import grid_terms
from harness.driver.announcement import describe_plan
from harness.record.storage import Record
from harness.record.types import Job
from harness.spec.grid import Design
from harness.spec.schema import AblationSpec
from tests.browser import check_report
from tests.harness.test_controller import BASE, controller_for, new_worker, start
from tests.harness.test_effects import result_of

ROWS = 1000
TWO_BY_TWO = {"loss.anchor": [1, 0], "augment.attach": [2, 1]}
# The settings seed a training's noise, and whether a contrast of one point stays undecided depends on that draw.
NOT_IN_THE_SEED = ("data.columns", "loss.log_sparsity")


def truth(settings):
    """The anchor is worth 30 points and the attached story 10, but only 1 without the anchor."""
    anchor, attach = settings.get("loss.anchor") != 0, settings.get("augment.attach") != 1
    accuracy = 0.4 + 0.21 * anchor + 0.01 * attach + 0.09 * (anchor and attach) + 0.1 * settings["data.fraction"]
    return accuracy - 0.15 * (settings["model.kind"] == "classifier")


def planned(folder, **spec):
    controller = controller_for(folder, AblationSpec, **{"space": None, **spec})
    return controller, "\n".join(describe_plan(controller.plan, folder, controller.inputs))


def ablate(folder, **spec):
    """The settings of the trainings that it took."""
    controller, trained = planned(folder, **spec)[0], []
    while job := start(controller, new_worker()):
        seeding = sorted(item for item in job.settings.items() if item[0] not in NOT_IN_THE_SEED)
        own = np.random.default_rng(zlib.crc32(repr(seeding).encode()))
        hardness = np.where(own.random(ROWS) < 0.2, own.random(ROWS), np.random.default_rng(0).random(ROWS))
        result = result_of(job.settings, hardness < truth(job.settings), "predictions.csv")
        steps = job.settings["train.steps"] or round(100 * job.settings["data.fraction"])
        controller.accept(job.key, replace(result, report=result.report._replace(step=steps)))
        trained.append(job.settings)
    controller.record.update(concluded=1.0)
    return trained


def effects_in(folder):
    return harness.load_study(folder).effects.set_index("term")


def report_in(folder):
    return harness.load_study(folder).write_report().read_text()


def test_a_two_by_two_gives_its_main_effects_its_interaction_and_a_contrast(tmp_path):
    contrast = [{"loss.anchor": 0.0, "augment.attach": 1}, "loss.anchor=0"]
    assert len(ablate(tmp_path, grid=TWO_BY_TWO, contrasts=[contrast])) == 12
    page = report_in(tmp_path)
    effects = pandas.read_csv(tmp_path / "effects.csv", index_col="term")
    pandas.testing.assert_frame_equal(effects, effects_in(tmp_path))
    true = {
        "loss.anchor=0": -0.255,
        "augment.attach=1": -0.055,
        "loss.anchor=0 x augment.attach=1": 0.09,
        "loss.anchor=0, augment.attach=1 minus loss.anchor=0": -0.01,
    }
    assert list(effects.index) == list(true)
    assert ((effects.low < pandas.Series(true)) & (pandas.Series(true) < effects.high)).all()
    assert list(effects.p_value < 0.05) == [True, True, True, False]

    means = pandas.read_csv(tmp_path / "report/grid.csv").pivot(index="loss.anchor", columns="augment.attach").accuracy
    assert effects.difference.iloc[0] == pytest.approx(means.loc[0].mean() - means.loc[1].mean(), abs=1e-5)
    assert effects.difference.iloc[2] == pytest.approx(means.diff().diff(axis=1).iloc[1, 1], abs=1e-5)
    assert re.search(r"Undecided contrasts: .*could find \d.\d, about \d+ seeds would settle it", page)
    assert "Main effects that lower accuracy: loss.anchor=0 (-2" in check_report(tmp_path / "report.html", figures=5)
    for file in (tmp_path / "report").glob("*.csv"):
        assert not re.search(r"\d \[", file.read_text()), file


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (2, 3, 4)])
def test_effects_are_a_regressions_coefficients_with_the_other_settings_centred(shape):
    cells = list(itertools.product(*map(range, shape)))
    design = Design({f"k{n}": tuple(range(size)) for n, size in enumerate(shape)}, tuple(map(str, cells)))
    accuracies = np.random.default_rng(0).random(shape)
    terms = list(grid_terms(design))
    assert len(terms) == len(cells) - 1
    for term in terms:
        expected = accuracies
        levels = {int(key): int(value) for key, value in re.findall(r"k(\d)=(\d)", term.name)}
        for axis in reversed(range(len(shape))):
            changed = axis in levels
            expected = expected.take(levels[axis], axis) - expected.take(0, axis) if changed else expected.mean(axis)
        assert sum(term.weights.get(str(cell), 0) * accuracies[cell] for cell in cells) == pytest.approx(expected)


@pytest.mark.parametrize("kinds", [["dsr", "classifier"], ["classifier", "dsr"]])
def test_a_setting_that_has_no_effect_in_some_combinations_is_not_diluted_by_them(tmp_path, kinds):
    spec = {"grid": {"model.kind": kinds, "loss.anchor": [1, 0]}, "base": BASE | {"loss.w2": 0.3}}
    assert "4 combinations, in 3 arms" in planned(tmp_path, **spec)[1]
    assert len(ablate(tmp_path, **spec)) == 9
    effects = effects_in(tmp_path)
    assert effects.difference["loss.anchor=0"] == pytest.approx(-0.3, abs=0.04)
    assert effects.iloc[2].isna().all()
    assert "only where it has an effect: model.kind=dsr" in report_in(tmp_path)
    grid = pandas.read_csv(tmp_path / "report/grid.csv")
    assert grid.groupby("model.kind").accuracy.nunique().to_dict() == {"classifier": 1, "dsr": 2}


def test_listed_arms_change_the_base_and_one_that_is_in_the_grid_is_trained_once(tmp_path):
    arms = {"no anchor": {"loss.anchor": 0}, "plain": {"model.kind": "classifier"}}
    assert len(ablate(tmp_path, grid=TWO_BY_TWO, arms=arms, contrasts=[["plain", "no anchor"]])) == 15
    assert list(effects_in(tmp_path).index[3:]) == [
        "no anchor (loss.anchor=0)",
        "plain (model.kind=classifier)",
        "plain (model.kind=classifier) minus no anchor (loss.anchor=0)",
    ]
    assert effects_in(tmp_path).difference.iloc[5] == pytest.approx(0.15, abs=0.04)


FIRST = {"data.fraction": [0.5, 1], "model.kind": ["dsr", "classifier"]}


@pytest.mark.parametrize(
    ("grid", "new_arms"),
    [
        (FIRST | {"data.fraction": [0.5, 1, 0.25]}, 2),
        (FIRST | {"data.fraction": [0.25, 0.5, 1]}, 2),
        (FIRST | {"data.fraction": [1, 0.5]}, 0),
        (FIRST | {"data.fraction": [0.25, 1]}, 2),
        (FIRST | {"loss.anchor": [1, 0]}, 2),
        ({"loss.anchor": [0, 1]} | FIRST, 2),
        ({"model.kind": ["classifier", "dsr"], "data.fraction": [1, 0.5]}, 0),
        ({"model.kind": ["classifier", "dsr"]}, 0),
    ],
)
def test_a_changed_grid_trains_only_what_is_new_and_equals_a_fresh_study(tmp_path, grid, new_arms):
    old, fresh = tmp_path / "old", tmp_path / "fresh"
    for folder in (old, fresh):
        folder.mkdir()
    ablate(old, grid=FIRST)
    first = effects_in(old)
    assert len(ablate(old, grid=grid)) == 3 * new_arms
    ablate(fresh, grid=grid)
    pandas.testing.assert_frame_equal(effects_in(old), effects_in(fresh))
    pandas.testing.assert_frame_equal(*(harness.load_study(folder).results for folder in (old, fresh)))

    record = Record(old)
    for job in record.jobs.values():
        assert json.loads((record.folder_of(job) / "metrics.json").read_text()) == job.metrics
    assert not ablate(old, grid=FIRST)
    pandas.testing.assert_frame_equal(effects_in(old), first)


def test_listed_arms_keep_their_trainings_when_they_become_a_grid(tmp_path):
    ablate(tmp_path, arms={"no anchor": {"loss.anchor": 0}, "alone": {"augment.attach": 1}})
    [(anchor, attach)] = {(new["loss.anchor"], new["augment.attach"]) for new in ablate(tmp_path, grid=TWO_BY_TWO)}
    assert (anchor, attach) == (0, 1)
    with pytest.raises(UserError, match="holds other results"):  # or base/ would hold another arm
        ablate(tmp_path, grid=TWO_BY_TWO | {"loss.anchor": [0, 1]})


def test_files_of_one_name_keep_their_trainings_when_reordered_and_the_references_go(tmp_path):
    files = [tmp_path / folder / "vectors.txt" for folder in "ab"]
    for number, file in enumerate(files):
        file.parent.mkdir()
        file.write_text(f"son {number} 2\n")
    spec = {"arms": {"plain": {"loss.w2": 0}}}
    ablate(tmp_path, grid={"model.vectors": [*map(str, files)]}, **spec)
    record = Record(tmp_path)
    record.start_writing()
    record.save(Job(arm="majority", kind="reference", number=0, state="complete"))
    trained = ablate(tmp_path, grid={"model.vectors": [*map(str, files[::-1])]}, **spec)
    assert {(new["model.vectors"], new["loss.w2"]) for new in trained} == {(str(files[1]), 0)}
    assert not Record(tmp_path).select("reference")


def test_a_setting_that_the_bases_search_leaves_idle_has_no_effect_to_test(tmp_path):
    search = {"space": {"model.kind": ["dsr", "classifier"]}, "search": {"trials": 1}}
    ablate(
        tmp_path,
        grid={"loss.anchor": [1, 0], "data.fraction": [1, 0.5]},
        start_from=[{"model.kind": "classifier"}],
        **search,
    )
    assert list(effects_in(tmp_path).difference.isna()) == [True, False, True]


def test_a_grid_whose_base_has_changed_is_refused(tmp_path):
    ablate(tmp_path, grid=TWO_BY_TWO)
    with pytest.raises(UserError, match=r"train.steps: None -> 9"):
        ablate(tmp_path, grid=TWO_BY_TWO, base=BASE | {"train.steps": 9})


def test_the_plan_and_the_report_say_where_steps_differ(tmp_path):
    for name, base in (("epochs", BASE), ("steps", BASE | {"train.steps": 30})):
        (folder := tmp_path / name).mkdir()
        spec = {"grid": {"data.fraction": [1, 0.5]}, "base": base}
        plan = planned(folder, **spec)[1]
        ablate(folder, **spec)
        assert ("differ in steps" in plan) == ("differ in steps" in report_in(folder)) == (name == "epochs")
    assert "100 in base; 50 in data.fraction=0.5" in report_in(tmp_path / "epochs")


def test_a_curve_of_a_setting_that_left_the_grid_is_deleted(tmp_path):
    for grid, curves in ((TWO_BY_TWO, 2), ({"loss.anchor": [1, 0]}, 1)):
        ablate(tmp_path, grid=grid)
        report_in(tmp_path)
        assert len(list((tmp_path / "report").glob("curve_*"))) == 2 * curves


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"grid": {}}, "grid is empty"),
        ({"grid": {"loss.anchor": [1]}}, "no arm beside the base"),
        ({"grid": {"loss.anchor": 0}}, "expected a list"),
        ({"grid": {"loss.anchor": [1, 1.0]}}, "stands twice"),
        ({"grid": {"loss.ankor": [1, 0]}}, "Did you mean loss.anchor"),
        ({"grid": {"train.seed": [1, 2]}}, "Set seeds"),
        ({"grid": {"reasoner.k": [1, 2]}}, "reasoner.k has no effect"),
        ({"grid": {"model.window": [16, 1]}}, "grid: model.window=1: "),
        ({"grid": {"loss.w1": [*range(1, 31)], "loss.w2": [*range(30)]}}, "over 512 combinations"),
        ({"grid": TWO_BY_TWO | {"reasoner.k": [7]}}, "reasoner.k has no effect"),
        ({"grid": TWO_BY_TWO, "base": BASE | {"train": {"steps": 7, "epochs": 2}}}, "train.steps is the budget"),
        ({"grid": TWO_BY_TWO, "contrasts": [["base", {"plugins": 0}]]}, "the grid has no plugins"),
        ({"grid": TWO_BY_TWO, "space": {"loss.anchor": [1, 2]}}, "also in the space"),
        ({"grid": TWO_BY_TWO, "base": BASE | {"reasoner.k": 5}}, "reasoner.k has no effect"),
        ({"grid": TWO_BY_TWO, "arms": {"loss.anchor=0": {"loss.w2": 3}}}, "name of another arm"),
        ({"grid": TWO_BY_TWO, "contrasts": ["base", "loss.anchor=0"]}, "no pair"),
        ({"grid": TWO_BY_TWO, "contrasts": [["base", "loss.anchor=0.0"]]}, "Did you mean loss.anchor=0"),
        ({"grid": TWO_BY_TWO, "contrasts": [["base", {"loss.anchor": 3}]]}, "the grid has no loss.anchor of 3"),
        ({"grid": TWO_BY_TWO, "contrasts": [["base", {"loss.anchor": 1}]]}, "both sides"),
    ],
)
def test_what_would_mislead_is_refused(tmp_path, spec, message):
    with pytest.raises(UserError, match=message):
        planned(tmp_path, **spec)
