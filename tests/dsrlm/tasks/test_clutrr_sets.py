"""Sets that other people make with CLUTRR's generator."""

import re

import pytest

from dsrlm.config.sections import Data
from dsrlm.tasks.base import by_k, checksum
from dsrlm.tasks.clutrr.names import VALIDATION_NAMES
from dsrlm.training.data import load
from dsrlm.training.format_1 import data_checksums
from tests.dsrlm.tasks import samples
from tests.helpers import build, get_task

TASK = get_task("clutrr")


def without_names(row):
    return sorted(
        re.sub("|".join(rf"\b{name}\b" for name in row.story.entities), "X", row.story.text + " ").split(". ")
    )


@pytest.mark.parametrize(
    ("lengths", "validated"), [((2,), [2, 4, 6, 8, 10]), ((3,), [3]), ((5, 7), [5, 7]), ((11,), [11])]
)
def test_templates_give_validation_with_no_leak(tmp_path, lengths, validated):
    samples.write_clutrr(tmp_path, lengths, (), rows=600 if lengths == (2,) else 60)
    dataset = TASK.dataset(Data(path=str(tmp_path), eval_rows=20))
    assert list(by_k(dataset.val)) == validated
    for features in (
        lambda row: row.story.entities,
        lambda row: row.id.split("+"),
        lambda row: [str(without_names(row))],
    ):
        train, val = ({item for row in rows for item in features(row)} for rows in (dataset.train, dataset.val))
        assert not train & val


def test_holding_out_leaves_every_rule_in_training(tmp_path):
    samples.write_clutrr(tmp_path, (2,), (), rows=1000, frames=samples.FRAMES[:1])
    data = Data(path=str(tmp_path), eval_rows=4)
    everything, train = TASK.dataset(data.model_copy(update={"validation": "random"})).train, TASK.dataset(data).train
    assert len(train) < len(everything)
    rules, kept = ({tuple(fact[2] for fact in row.facts) for row in rows} for rows in (everything, train))
    assert kept == rules


def test_a_story_leaves_training_with_its_repeats(tmp_path):
    [row] = samples.clutrr_rows(2, 1, "train")
    name = row[-1].partition(":")[0]
    stories = [[cell.replace(name, f"Oda{number}") for cell in row[1:]] for number in range(100)]
    samples.write_table(tmp_path / "train.csv", [[f"{n}/{turn}", *stories[n]] for n in range(100) for turn in "ab"])
    dataset = TASK.dataset(Data(path=str(tmp_path)))
    train, val = ({row.id.partition("/")[0] for row in rows} for rows in (dataset.train, dataset.val))
    assert len(val) >= 8
    assert not train & val


def test_validation_has_new_names_where_training_uses_the_whole_list(tmp_path):
    def row(a, b, c):
        story = f"[{a}] greets son [{b}]. [{b}] greets sister [{c}]."
        genders = f"{a}:female,{b}:male,{c}:female"
        return [a + b + c, story, (a, c), "daughter", "task_1.2", [(0, 1), (1, 2)], ["son", "sister"], genders]

    rows = [row(f"Oda{n}", name, f"Ruv{n}") for n in range(8) for name in VALIDATION_NAMES["male"]]
    samples.write_table(tmp_path / "train.csv", rows)
    dataset = TASK.dataset(Data(path=str(tmp_path)))
    assert len(dataset.val) > 40
    assert not {name for row in dataset.val for name in row.story.entities} & set(VALIDATION_NAMES["male"])


def test_an_in_law_that_only_the_test_has_is_scored_and_noted(tmp_path):
    samples.write_clutrr(tmp_path, test=())
    story, genders = "[A] met [B]. [B] met [C].", "A:male,B:female,C:male"
    row = ["x", story, ("A", "C"), "brother", "task_1.2", [(0, 1), (1, 2)], ["sister-in-law", "husband"], genders]
    samples.write_table(tmp_path / "test.csv", [row])
    data = Data(path=str(tmp_path), eval_rows=4)
    test = TASK.test_set(data, TASK.dataset(data))
    assert [row.facts for row in test.rows] == [((1, 2, "husband"),)]
    assert "1 test rows have a brother- or sister-in-law" in test.notes[0]


def test_version_1_3_validates_on_its_own_validation_rows(tmp_path):
    for split, count in (("train", 9), ("valid", 3), ("test", 2)):
        rows = [
            {
                "text_story": f"[{a}] fed her son [{b}]. [{b}] {split}s his sister [{c}].",
                "query": [0, 2],
                "descriptor": "child,sibling",
                "target": "child",
                "target_gender": "daughter",
                "named_edges": [[a, b, "son"], [b, c, "sister"], ["Untold", c, "neice"]],
                "name_map": {"0": a, "1": b, "2": c, "3": "Untold"},
                "gender_map": {"0": "female", "1": "male", "2": "female", "3": "male"},
            }
            for a, b, c in ((f"A{n}", f"B{n}", f"C{n}") for n in range(count))
        ]
        samples.write_lines(tmp_path / f"rule_0/{split}.jsonl", rows)
    data = Data(path=str(tmp_path))
    dataset = TASK.dataset(data)
    assert (len(dataset.train), sorted(row.id for row in dataset.val)) == (9, ["valid-1", "valid-2", "valid-3"])
    row = TASK.test_set(data, dataset).rows[0]
    assert (row.k, row.queried_names, row.label) == (2, ("A0", "C0"), "daughter")
    assert row.facts == ((0, 1, "son"), (1, 2, "sister"), (3, 2, "niece"))


@pytest.mark.parametrize(("rows", "length"), [(100, (50, 1)), (4000, (4, 2)), (8000, ())])
def test_a_small_set_trains_for_more_epochs(tmp_path, rows, length):
    [row] = samples.clutrr_rows(2, 1, "train")
    samples.write_table(tmp_path / "train.csv", [[number, *row[1:]] for number in range(rows)])
    assert tuple(TASK.training_length(Data(path=str(tmp_path))).values()) == length


def format_1_checksums(data):
    dataset = load(
        build({f"data.{name}": value for name, value in data.model_dump(exclude_unset=True).items()})
    ).dataset
    [of_data] = data_checksums(dataset, [])
    return of_data[:10], checksum(TASK.test_set(data, dataset).rows)[:10]


def test_stored_studies_still_find_their_generated_rows():
    data = Data(path="generated", rows=200, eval_rows=4)
    assert format_1_checksums(data) == ("6addbd45cf", "89d626e9fe")


def test_stored_studies_still_find_the_papers_rows(shared):
    data = Data(path=str(shared / "clutrr/data_089907f8.zip"))
    assert format_1_checksums(data) == ("aa8cb75b98", "930fb43f42")
