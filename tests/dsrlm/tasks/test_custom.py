import pytest

from dsrlm.config.sections import Data
from dsrlm.utils.errors import UserError
from tests.helpers import ROOT, get_task

TASK = get_task("custom")

ROW = '{"k": 1, "story": "[Ann] obeys [Eve].", "query": ["Ann", "Eve"], "label": "boss"}'


def read(folder, text):
    (folder / "test.jsonl").write_bytes(text.encode())
    program = str(ROOT / "examples/workplace/program.dsr")
    return TASK.load_test(Data(task="custom", path=str(folder), program=program)).rows


def test_a_file_as_people_save_it_reads_the_same(tmp_path):
    assert read(tmp_path, "\ufeff" + ROW.replace("boss", " Boss").replace("label", "Label") + "\r\n\r\n") == read(
        tmp_path, ROW
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("boss", "bos", "Did you mean boss"), ('"Eve"', '"Bob"', "does not name 'Bob'"), ("}", "", "not JSON")],
)
def test_a_faulty_row_is_refused_with_its_line(tmp_path, old, new, message):
    with pytest.raises(UserError, match=f"line 2: .*{message}"):
        read(tmp_path, f"{ROW}\n{ROW.replace(old, new)}")
