"""Data is never changed in silence, and ordinary data reads."""

import json
import shutil

import pytest

from tests.dsrlm.tasks import samples
from tests.helpers import read_csv, run

CUSTOM = {"task": "custom", "program": samples.PROGRAM}


def train(tmp_path, folder, data=None, out="run", **sections):
    config = {"data": {"path": str(folder), **(data or {})}, "model": {"backbone": "none"}, **sections}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    output = run("dsrlm.train", "config.yaml", "--out", out, "--set", "train.threads=1", cwd=tmp_path)
    return output, json.loads((tmp_path / out / "metrics.json").read_text())


def refusal(tmp_path, folder, data=None):
    base = {"data": {"path": str(folder), **(data or {})}, "model": {"backbone": "none"}}
    (tmp_path / "spec.yaml").write_text(json.dumps({"name": "s", "base": base, "space": {"optim.rule_lr": [0.1, 0.2]}}))
    output = run("harness.sweep", "spec.yaml", "--dry-run", cwd=tmp_path, code=2)
    assert "Traceback" not in output
    return " ".join(output.split())


def test_a_copy_of_a_test_file_is_refused(tmp_path):
    folder = samples.write_clutrr(tmp_path / "data")
    shutil.copy(folder / "1.3_test.csv", folder / "Copy of 1.3_test.csv")
    assert "Copy of 1.3_test.csv" in refusal(tmp_path, folder)


def test_a_renamed_test_file_is_refused(tmp_path):
    folder = samples.write_clutrr(tmp_path / "data")
    (folder / "1.4_test.csv").rename(folder / "1.4_test (1).csv")
    assert "1.4_test (1).csv" in refusal(tmp_path, folder)


@pytest.mark.parametrize(("split", "word"), [("val", "validation"), ("test", "test")])
def test_a_split_that_repeats_training_is_refused(tmp_path, split, word):
    folder = samples.write_custom(tmp_path / "data", **{split: samples.custom_rows("train")})
    assert f"12 of the 12 {word} rows repeat training rows" in refusal(tmp_path, folder, CUSTOM)


def test_some_overlap_is_counted_and_further_keys_and_padded_names_are_read(tmp_path):
    seen = samples.custom_rows("train")
    padded = [row | {"story": row["story"].replace("]'s boss", " ]'s boss"), "source": "wiki"} for row in seen[:3]]
    folder = samples.write_custom(
        tmp_path / "data", val=samples.custom_rows("val") + seen[-1:], test=samples.custom_rows("test") + padded
    )
    output, metrics = train(tmp_path, folder, CUSTOM, train={"epochs": 3, "validations": 1})
    assert (metrics["val/rows_overlapping_train"], metrics["test/rows_overlapping_train"]) == (1, 3)
    assert "3 of the 15 test rows repeat training rows" in output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (json.dumps(samples.custom_rows("x")[0] | {"k": -1}), "line 1: k is -1"),
        (json.dumps(samples.custom_rows("x")[0] | {"query": ["Ax0", "Ax0"]}), "line 1: the query names Ax0 twice"),
        (json.dumps(samples.custom_rows("x")[0]).replace("facts", "fact"), "Did you mean facts?"),
        ("[" * 100_000, "line 1: the JSON is nested too deeply"),
    ],
    ids=["k", "query", "misspelt", "deep"],
)
def test_a_faulty_row_is_refused(tmp_path, line, message):
    folder = samples.write_custom(tmp_path / "data")
    (folder / "train.jsonl").write_text(line)
    assert message in refusal(tmp_path, folder, CUSTOM)


def test_templates_on_two_and_four_links_train_however_they_are_spelt_and_saved(tmp_path):
    folder = tmp_path / "data"
    for name, rows, delimiter in (
        ("1.2,1.4_train.csv", samples.clutrr_rows(2, 1000, "train") + samples.clutrr_rows(4, 60, "train"), ";"),
        ("1.3_test.csv", samples.clutrr_rows(3, 150, "test"), "\t"),
    ):
        misspelt = [[cell.replace("niece", "neice") for cell in row] for row in rows]
        samples.write_table(folder / name, misspelt, delimiter=delimiter)
    output, metrics = train(tmp_path, folder, train={"epochs": 3, "validations": 1})
    assert metrics["test/accuracy"] >= 0.97
    assert metrics["val/rows_overlapping_train"] == 0
    assert "Validation has only k = 2, 4, 6, 8, 10" in output
    assert "niece" in {row["label"] for row in read_csv(tmp_path / "run/predictions.csv")}


def test_one_template_about_a_sister_in_law_trains(tmp_path):
    def in_laws(tag):
        cells = ["[A#] greets wife [B#]. [B#] greets sister [C#].", "('A#', 'C#')", "sister-in-law", "task_1.2"]
        cells += ["[(0, 1), (1, 2)]", "['wife', 'sister']", "A#:male,B#:female,C#:female"]
        return [[f"{tag}{n}", *(cell.replace("#", f"{tag}{n}") for cell in cells)] for n in range(40)]

    for split in ("train", "test"):
        samples.write_table(tmp_path / f"data/1.2_{split}.csv", in_laws(split))
    output, metrics = train(tmp_path, tmp_path / "data", train={"epochs": 8, "validations": 1})
    assert metrics["test/accuracy"] == 1
    assert "validation tells them under new names" in output
