"""A search whose space changes, that learns from another, or that runs out of patience. The curves are made up."""

import pytest

import harness
from dsrlm.utils.errors import UserError
from harness.analysis.findings import Findings
from harness.driver.announcement import describe_resizing
from harness.record.leaders import leaders
from harness.record.storage import Record
from harness.reporting import sentences
from harness.spec.schema import AblationSpec
from tests.harness.test_controller import BASE, controller_for, peaked, states, work

TWO_RANGES = {"loss.w2": {"low": 0, "high": 1}, "loss.w1": {"low": 0.1, "high": 10, "log": True}}


def sweep(folder, space, trials, base=BASE, start_from=(), **search):
    """`space` is that of loss.w2, unless it names settings."""
    space = space if isinstance(space, dict) and "low" not in space else {"loss.w2": space}
    search |= {"trials": trials, "seed_share": 0}
    return controller_for(folder, space=space, search=search, base=base, start_from=start_from or [])


def best(record):
    return record.jobs[record.metadata.winner].params


def notices(record):
    record.update(validation_rows=100)
    return " ".join(sentences.notices(Findings(record)))


def finished(controller, **options):
    record = work(controller, **options)
    record.update(concluded=1.0)
    return record


@pytest.mark.parametrize("sampler", ["gp", "tpe"])
def test_a_range_is_widened_and_then_narrowed(tmp_path, sampler):
    first = work(sweep(tmp_path, {"low": 0.6, "high": 1}, 10, sampler=sampler))
    before = {job.key: job for job in first.select("trial") if job.state == "complete"}
    wide = work(sweep(tmp_path, {"low": 0.01, "high": 1, "log": True}, 30))
    assert best(wide)["loss.w2"] == pytest.approx(0.3, abs=0.15)
    assert all(wide.jobs[key].reports == job.reports for key, job in before.items())

    controller = sweep(tmp_path, {"low": 0.5, "high": 0.9, "step": 0.05}, 34)
    assert "They inform the search, but cannot win" in next(describe_resizing(controller))
    narrow = work(controller)
    assert 0.5 <= best(narrow)["loss.w2"] <= 0.6 and len(states(narrow)) == 34
    assert all(job.params["loss.w2"] >= 0.5 for job in narrow.select("trial")[30:])
    study = harness.load_study(tmp_path)
    assert len(study.optuna.trials) == 34 and study.best_trial.params == best(narrow)


def test_a_winner_at_an_edge_is_named(tmp_path):
    starts = [{"loss.w2": 0.6}]
    assert "edge of its range" in notices(work(sweep(tmp_path / "a", {"low": 0.6, "high": 1}, 3, start_from=starts)))
    assert "edge of its list" in notices(work(sweep(tmp_path / "b", [0.9, 0.5, 0.7], 3)))
    assert "edge" not in notices(work(sweep(tmp_path / "b", [0.9, 0.5, 0.7, 0.0], 4)))


def test_trials_outside_the_space_steer_the_sampler(tmp_path):
    """They alone show that a high loss.w1 is good, and the first new trial takes that up."""

    def rising(settings, progress):
        return progress * (0.4 + 0.04 * settings["loss.w1"] - 0.02 * settings["loss.w2"])

    starts = [{"loss.w1": w1, "loss.w2": w2} for w1 in (0.1, 1, 3, 10) for w2 in (0, 0.2, 0.4)]
    work(sweep(tmp_path, TWO_RANGES, 12, start_from=starts, pruner="none"), curve=rising)
    record = work(sweep(tmp_path, TWO_RANGES | {"loss.w2": {"low": 0.41, "high": 0.45}}, 13), curve=rising)
    assert record.select("trial")[-1].params["loss.w1"] > 5


def test_choices_come_and_go_and_a_small_space_is_used_up_each_time(tmp_path):
    assert best(work(sweep(tmp_path, [0.9, 0.4], 40))) == {"loss.w2": 0.4}
    assert best(work(sweep(tmp_path, [0.9, 0.6], 40))) == {"loss.w2": 0.6}
    record = work(sweep(tmp_path, [0.6, 0.9, 0.4], 40))
    assert best(record) == {"loss.w2": 0.4} and len(states(record)) == 3


def test_a_condition_may_follow_its_choices_but_not_change(tmp_path):
    def space(choices, when):
        return {"loss.w2": choices, "loss.w1": {"choices": [2, 3], "when": {"loss.w2": when}}}

    work(sweep(tmp_path, space([0.1, 0.2], [0.1]), 40))
    assert best(work(sweep(tmp_path, space([0.1, 0.2, 0.3], [0.1, 0.3]), 40)))["loss.w2"] == 0.3
    with pytest.raises(UserError, match=r"space\.loss\.w1"):
        sweep(tmp_path, space([0.1, 0.2, 0.3], [0.2, 0.3]), 40)


def test_a_running_trial_that_is_left_outside_rests_until_the_space_has_it_again(tmp_path):
    options = {"start_from": [{"loss.w2": 0.3}], "pruner": "none"}
    work(sweep(tmp_path, [0.3, 0.8], 40, **options), reports=3)
    assert states(work(sweep(tmp_path, [0.8, 0.9], 40))) == states(Record(tmp_path)) == ["pruned", *["complete"] * 2]
    assert best(work(sweep(tmp_path, [0.3, 0.8], 40))) == {"loss.w2": 0.3}


def test_a_change_that_leaves_nothing_to_do_is_pointed_out(tmp_path):
    work(sweep(tmp_path, [0.1, 0.2], 2))
    assert "Raise --trials" in next(describe_resizing(sweep(tmp_path, [0.1, 0.2, 0.3], 2)))
    with pytest.raises(UserError, match="none of the 2 trials is complete and inside"):
        next(describe_resizing(sweep(tmp_path, [0.3, 0.4], 2)))


def test_nothing_else_slips_through_with_a_change_of_the_space(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(f"{name} 1 2")

    def between_files(names, base=BASE):
        space = {"model.vectors": [str(tmp_path / name) for name in names], "loss.w2": [0.1]}
        return sweep(tmp_path / "out", space, 40, base, pruner="none")

    work(between_files("ab"))
    with pytest.raises(UserError, match=r"loss\.anchor: 1\.0 -> 2\.0"):
        between_files("abc", BASE | {"loss.anchor": 2})
    files = [job.params["model.vectors"][-1] for job in work(between_files("cb")).select("trial")]
    assert sorted(files) == ["a", "b", "c"]
    (tmp_path / "a").write_text("other 1 2")
    with pytest.raises(UserError, match=r"the content of model\.vectors changed"):
        between_files("abc")


def test_files_may_move_after_the_space_has_changed(tmp_path):
    def between_files(folder, names):
        space = {"model.vectors": [str(tmp_path / folder / name) for name in names], "loss.w2": [0.1]}
        return sweep(tmp_path / "out", space, 40, pruner="none")

    (tmp_path / "old").mkdir()
    for name in "abc":
        (tmp_path / "old" / name).write_text(f"{name} 1 2")
    work(between_files("old", "ab"))
    work(between_files("old", "bc"))
    (tmp_path / "old").rename(tmp_path / "new")
    assert between_files("new", "bc").finished()
    assert len(leaders(work(between_files("new", "abc")))) == 3 == len(states(Record(tmp_path / "out")))


def test_an_ablation_keeps_its_space(tmp_path):
    spec = {"arms": {"a": {"loss.anchor": 0}}, "seeds": 1}
    work(controller_for(tmp_path, AblationSpec, space={"loss.w2": [0.1, 0.2]}, **spec))
    with pytest.raises(UserError, match=r"space\.loss\.w2"):
        controller_for(tmp_path, AblationSpec, space={"loss.w2": [0.1, 0.2, 0.3]}, **spec)


def test_a_study_keeps_its_sampler_and_pruner_unless_its_spec_names_others(tmp_path):
    work(sweep(tmp_path, TWO_RANGES, 2, sampler="tpe", pruner="median"))
    search = sweep(tmp_path, TWO_RANGES, 3).plan.search
    assert (search.sampler, search.pruner) == ("tpe", "median")
    with pytest.raises(UserError, match="tpe -> gp"):
        sweep(tmp_path, TWO_RANGES, 3, sampler="gp")


def test_the_starting_points_come_first_and_then_what_the_base_would_run(tmp_path):
    record = work(sweep(tmp_path, TWO_RANGES, 2, BASE | {"loss.w1": 2}, [{"loss.w2": 0.7}]))
    first, second = (job.params for job in record.select("trial"))
    assert first["loss.w2"] == 0.7 and second == {"loss.w1": 2, "loss.w2": 0.1}


def test_a_search_learns_from_an_earlier_one_whose_scores_stay_apart(tmp_path):
    def bowl(height, peak):
        return lambda settings, progress: height * progress * (1 - abs(settings["loss.w2"] - peak))

    earlier = finished(sweep(tmp_path / "small", TWO_RANGES, 20), curve=bowl(1, 0.7))

    def distances(name, peak, trials, start_from):
        record = work(sweep(tmp_path / name, TWO_RANGES, trials, start_from=start_from), curve=bowl(0.5, peak))
        assert len(states(record)) == trials and leaders(record)[0].score <= 0.5
        return [abs(job.params["loss.w2"] - peak) for job in (*record.select("trial"), leaders(record)[0])]

    taught = distances("taught", 0.7, 8, str(tmp_path / "small"))
    assert taught[0] == abs(best(earlier)["loss.w2"] - 0.7)
    assert sum(taught[1:]) < sum(distances("alone", 0.7, 8, [])[1:])
    assert Record(tmp_path / "taught").metadata.learnt_from == [str(tmp_path / "small")]
    distances("alone", 0.7, 8, str(tmp_path / "small"))  # which has no trial left to steer
    assert not Record(tmp_path / "alone").metadata.learnt_from
    assert distances("misled", 0.2, 20, [str(tmp_path / "small")])[-1] < 0.05


def test_an_earlier_sweep_must_be_another_one_finished_and_of_these_settings(tmp_path):
    folder = tmp_path / "earlier"

    def refusal(out=tmp_path / "new", space=TWO_RANGES, start_from=str(folder)):
        with pytest.raises(UserError, match="start_from") as error:
            sweep(out, space, 3, start_from=start_from)
        return str(error.value)

    assert "holds no study" in refusal()
    record = work(sweep(folder, TWO_RANGES, 2))
    assert "no finished sweep" in refusal()
    record.update(concluded=1.0)
    assert "own folder" in refusal(out=folder)
    assert "none of these settings" in refusal(space={"loss.anchor": [1, 2]})
    assert "at most one" in refusal(start_from=[str(folder)] * 2)


def test_a_search_stops_when_it_has_long_ceased_to_improve_and_goes_on_if_asked(tmp_path):
    def patient(patience, space=TWO_RANGES):
        return sweep(tmp_path, space, 100, start_from=[{"loss.w2": 0.3}], patience=patience)

    record = work(patient(12), curve=peaked)
    assert len(states(record)) == 13 and record.metadata.winner == "trial-0/base" and patient(12).finished()
    assert len(states(work(patient(15)))) == 16
    assert len(states(work(patient(15, TWO_RANGES | {"loss.w2": {"low": 0, "high": 0.9}})))) == 31
    with pytest.raises(UserError, match="patience has no effect"):
        patient(100)
