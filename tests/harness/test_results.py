"""results.csv, from the stored studies. Changes to a Record stay in memory."""

import pytest

from dsrlm.tasks.base import Published
from harness.analysis.results import COLUMNS, results_table, write_results
from harness.record.storage import Record
from tests.helpers import read_csv, unpack_format_1


@pytest.fixture
def runs(tmp_path):
    return unpack_format_1(tmp_path) / "runs"


def rows_of(record, **wanted):
    header, rows = results_table(record)
    named = [dict(zip(header, row, strict=True)) for row in rows]
    return [row for row in named if wanted.items() <= row.items()]


def test_a_sweep_agrees_with_trials_csv_and_only_its_winner_is_tested(runs):
    record = Record(runs / "sweep")
    rows = read_csv(write_results(record))
    assert list(rows[0]) == [*COLUMNS, "optim.rule_lr"]
    overall = [row for row in rows if (row["kind"], row["split"], row["k"]) == ("trial", "val", "")]
    assert [(row["number"], row["state"], row["accuracy"], row["optim.rule_lr"]) for row in overall] == [
        tuple(row.values()) for row in read_csv(runs / "sweep/trials.csv")
    ]
    tested = rows_of(record, kind="trial", split="test")
    assert {row["number"] for row in tested} == {record.jobs[record.metadata.winner].number}
    assert [row["k"] for row in tested] == [None, *range(2, 11)]


def test_an_ablation_agrees_with_arms_csv_and_leaves_idle_settings_empty(runs):
    record = Record(runs / "ablation")
    for arm in read_csv(runs / "ablation/arms.csv"):
        seeds = [row["accuracy"] for row in rows_of(record, arm=arm["arm"], kind="seed", split="test", k=None)]
        assert sum(seeds) / int(arm["seeds"]) == pytest.approx(float(arm["accuracy"]), abs=1e-6)
    assert {(row["rules.source"], row["optim.rule_lr"]) for row in rows_of(record, arm="given rules")} == {
        ("given", None)
    }
    assert len(rows_of(record, arm="slow, tuned", kind="trial", k=None)) == 2


def test_a_beaten_winner_loses_its_test_rows_and_a_lost_trial_keeps_one_row(runs):
    record = Record(runs / "sweep")
    winner = record.jobs[record.metadata.winner]
    record.save(winner.changed(state="diverged"))
    assert not rows_of(record, kind="trial", split="test")
    [row] = rows_of(record, kind="trial", number=winner.number)
    assert (row["state"], row["split"], row["k"], row["accuracy"]) == ("diverged", "val", None, None)


def test_a_damaged_seed_has_no_test_rows(runs):
    (runs / "final-best/seed-0/predictions.csv").unlink()
    assert {row["number"] for row in rows_of(Record(runs / "final-best"), kind="seed", split="test")} == {1}


def test_published_figures_and_settings_of_plugins(runs):
    record = Record(runs / "ablation")
    own = {"plugins": ["idea.py"], "loss.rule_mass": 0.5}
    arms = record.metadata.arms
    record.update(arms=arms | {"given rules": arms["given rules"].changed(own=own)})
    for job in record.select("seed", "given rules"):
        record.save(job.changed(settings=job.settings | own))
    assert {(row["plugins"], row["loss.rule_mass"]) for row in rows_of(record, arm="given rules")} == {
        ('["idea.py"]', 0.5)
    }

    record.update(published=[Published("paper", {"test/accuracy_k2": 0.75, "test/accuracy": 0.5}, "")])
    published = rows_of(record, kind="published", arm="paper", number=None, state=None, split="test")
    assert [(row["k"], row["accuracy"]) for row in published] == [(None, 0.5), (2, 0.75)]
