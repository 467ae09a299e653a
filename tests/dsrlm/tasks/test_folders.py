"""No file of a dataset is doubled, missed or overlooked without a word."""

import json
import shutil
import zipfile

import pytest

from dsrlm.config.sections import Data
from dsrlm.utils.errors import UserError
from dsrlm.utils.process import forget_files
from tests.dsrlm.tasks import samples
from tests.helpers import get_task


def load(path, task="clutrr", **settings):
    own = {"clutrr": {"eval_rows": 4}, "custom": {"program": samples.PROGRAM}, "dbpedia": {}}[task]
    forget_files()
    data = Data(task=task, path=str(path), **own, **settings)
    dataset = get_task(task).dataset(data)
    return dataset, get_task(task).test_set(data, dataset)


def notes(*arguments):
    return " ".join(note for part in load(*arguments) for note in part.notes)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return samples.write_clutrr(tmp_path_factory.mktemp("clutrr"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


@pytest.fixture(params=["folder", "zip"])
def packed(request, folder):
    return lambda: folder if request.param == "folder" else shutil.make_archive(folder, "zip", folder.parent, "data")


def copy(source, target):
    target.parent.mkdir(exist_ok=True)
    shutil.copy(source, target)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("1.3_test.csv", "1.3_test - Copy.csv"),
        ("1.3_test.csv", "1.3_TEST.CSV"),
        ("1.3_test.csv", "extra.csv"),
        ("1.3_test.csv", "old/1.3_test.csv"),
        ("1.2,1.3_train.csv", "train.csv"),
    ],
)
def test_a_copy_is_refused(folder, packed, source, target):
    copy(folder / source, folder / target)
    with pytest.raises(UserError, match=target.partition("/")[0]):
        load(packed())


@pytest.mark.parametrize("name", ["1.4_test", "1.4_test.csv.txt", "1.4_tset.csv"])
def test_a_renamed_file_is_refused(folder, packed, name):
    (folder / "1.4_test.csv").rename(folder / name)
    with pytest.raises(UserError, match=f"{name} holds rows"):
        load(packed())


def test_what_systems_and_trainings_leave_behind_changes_nothing(original, folder, packed):
    for name in ("__MACOSX/1.3_test.csv", "._1.3_test.csv", ".ipynb_checkpoints/1.3_test.csv", "~$1.3_test.csv"):
        copy(folder / "1.3_test.csv", folder / name)
    copy(folder / "1.3_test.csv", folder / "1.3_test.csv.bak")
    (folder / "1.2_test.csv").rename(folder / "1.2_TEST.CSV")
    (folder / "predictions.csv").write_text("id,k,label,prediction\n")
    (dataset, test), (clean, clean_test) = load(packed()), load(original)
    assert (dataset.checksum, test.rows) == (clean.checksum, clean_test.rows)
    [note] = set(dataset.notes) - set(clean.notes)
    assert note.endswith("1.3_test.csv.bak is not read.")


def test_a_missing_file_is_refused_if_listed_and_noted_otherwise(folder, packed):
    (folder / "1.3_test.csv").unlink()
    assert "no rows with k = 3" in notes(packed())
    (folder / "config.json").write_text(json.dumps({"args": {"1.2_test.csv": {}, "1.4_test.csv": {}}}))
    assert "no rows with k = 3" not in notes(packed())
    (folder / "config.json").write_text(json.dumps({"args": {"1.2_test.csv": {}, "1.10_test.csv": {}}}))
    with pytest.raises(UserError, match=r"lists 1\.10_test\.csv, which is missing"):
        load(packed())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], r"1\.4_test\.csv has no rows"),
        (samples.clutrr_rows(4, 3, "x") * 2, "the row with id x-4-0 stands 2 times"),
        (samples.clutrr_rows(3, 12, "test"), "hold 12 of the same rows"),
    ],
)
def test_a_damaged_file_is_refused(folder, rows, message):
    samples.write_table(folder / "1.4_test.csv", rows)
    with pytest.raises(UserError, match=message):
        load(folder)


def test_files_that_belie_their_names_are_noted(folder):
    samples.write_table(folder / "old_1.3_test.csv", [["same", *row[1:]] for row in samples.clutrr_rows(3, 2, "x")])
    samples.write_table(folder / "1.5_test.csv", samples.clutrr_rows(4, 2, "y"))
    said = notes(folder)
    assert "old_1.3_test.csv are for the same task" in said
    assert "1.5_test.csv has no rows with k = 5" in said
    assert "share an id, such as same" in said


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_zip_with_one_name_twice_is_refused(folder):
    path = shutil.make_archive(folder, "zip", folder)
    with zipfile.ZipFile(path, "a") as archive:
        archive.write(folder / "1.2_test.csv", "1.3_test.csv")
    with pytest.raises(UserError, match=r"1\.3_test\.csv twice"):
        load(path)


def test_a_validation_table_returns_to_training_without_its_repeats(folder):
    samples.write_table(folder / "val.csv", samples.clutrr_rows(2, 60, "train")[:5] + samples.clutrr_rows(2, 7, "new"))
    dataset, _ = load(folder, validation="random")
    assert len(dataset.train) + len(dataset.val) == 127
    assert "5 training rows stand more than once" in " ".join(dataset.notes)


def test_overlap_is_judged_for_each_k_against_the_whole_training_file(folder):
    seen = [["new" + row[0], *row[1:]] for row in samples.clutrr_rows(2, 60, "train")]
    samples.write_table(folder / "1.2_test.csv", seen[:18] + samples.clutrr_rows(2, 12, "test"))
    assert load(folder, fraction=0.1)[1].metrics["test/rows_overlapping_train"] == 18
    samples.write_table(folder / "1.2_test.csv", seen[:12])
    with pytest.raises(UserError, match="12 of the 12 test rows with k = 2 repeat training rows"):
        load(folder, fraction=0.1)


def test_a_test_that_repeats_validation_in_another_order_is_refused(tmp_path):
    rows = [row | {"story": ". ".join(row["story"][:-1].split(". ")[::-1]) + "."} for row in samples.custom_rows("val")]
    with pytest.raises(UserError, match="12 of the 12 test rows repeat validation rows"):
        load(samples.write_custom(tmp_path, test=rows), "custom")


def test_a_custom_folder_says_what_it_leaves_out_or_repeats(tmp_path):
    rows = samples.custom_rows("test")
    samples.write_custom(tmp_path, test=[*rows, rows[0] | {"facts": [], "edges": []}])
    samples.write_lines(tmp_path / "more.jsonl", samples.custom_rows("more"))
    (tmp_path / "train.jsonl").rename(tmp_path / "Train.JSONL")
    said = notes(tmp_path, "custom")
    for part in ("more.jsonl is not read", "not used: edges", "1 of the 37 rows have no facts", "an earlier one"):
        assert part in said
    assert load(tmp_path, "custom")[1].metrics["test/duplicate_rows"] == 1
    copy(tmp_path / "more.jsonl", tmp_path / "train.jsonl")
    with pytest.raises(UserError, match="two files for one split"):
        load(tmp_path, "custom")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "Depth_3/test.jsonl").unlink(), "holds no Depth_3/test.jsonl"),
        (lambda folder: (folder / "Depth_3/test.jsonl").write_text("\n"), "Depth_3/test.jsonl has no rows"),
        (lambda folder: (folder / "Depth_3").rename(folder / "Depth_3 copy"), "Depth_3 copy/test.jsonl holds rows"),
        (lambda folder: shutil.copytree(folder / "Depth_3", folder / "old/Depth_3"), "two files for one depth"),
        (lambda folder: copy(folder / "Depth_3/train.jsonl", folder / "Depth_3/test.jsonl"), "repeats every row"),
    ],
)
def test_a_damaged_dbpedia_folder_is_refused(tmp_path, damage, message):
    assert not notes(samples.write_dbpedia(tmp_path), "dbpedia")
    damage(tmp_path)
    with pytest.raises(UserError, match=message):
        load(tmp_path, "dbpedia")


def test_a_missing_depth_is_noted(tmp_path):
    shutil.rmtree(samples.write_dbpedia(tmp_path) / "Depth_3")
    assert "no files for Depth_3" in notes(tmp_path, "dbpedia")
