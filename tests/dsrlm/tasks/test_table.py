"""A user's table, read as it is."""

import csv
import json
import random
import re

import pytest

from benchmarks import domains
from dsrlm.tasks.table.files import table_files
from dsrlm.tasks.table.names import Names
from dsrlm.tasks.table.rows import parse_columns
from dsrlm.tasks.table.table import read_table
from dsrlm.utils.errors import UserError
from dsrlm.utils.process import forget_files
from tests.dsrlm.tasks import samples
from tests.helpers import build

ROWS = list(domains.rows(domains.DOMAINS["alliances"], [1, 2, 3], 120, 0))


def write(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read(path, columns=None, seed=0):
    return read_table(table_files(path)[0], parse_columns(columns), seed, str, str)


def stories(rows):
    return {row.story.text for row in rows}


def test_a_table_as_people_save_it_reads_the_same(tmp_path):
    clean = read(write(tmp_path / "clean.csv", ROWS)).splits
    loud = [{f" {key.upper()}": value for key, value in reversed(row.items())} | {"Notes": "x"} for row in ROWS]
    path = write(tmp_path / "excel.CSV", loud, "utf-8-sig", delimiter=";")
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\r\n;;\r\n", 5))
    assert read(path).splits == clean and "not used: notes" in " ".join(read(path).notes)

    samples.write_lines(
        tmp_path / "lines.jsonl", [row | {"story": row["story"].split(". "), "k": row["k"] * 1.0} for row in ROWS]
    )
    assert read(tmp_path / "lines.jsonl").splits == clean

    names = {"story": "Full Text", "subject": "object", "object": "subject"}
    path = write(tmp_path / "named.csv", [{names.get(key, key): value for key, value in row.items()} for row in ROWS])
    assert read(path, "story=full text, subject=object, object=subject").splits == clean
    with pytest.raises(UserError, match=r"header with story.*--columns"):
        read(path)


def test_splits_are_cut_with_no_story_in_two_whatever_the_order(tmp_path):
    asked_back = [row | {"subject": row["object"], "object": row["subject"]} for row in ROWS]
    rows = [*ROWS, *asked_back]
    splits = read(write(tmp_path / "a.csv", rows)).splits
    assert [len(own) for own in splits.values()] == [192, 24, 24]
    assert sum(len(stories(own)) for own in splits.values()) == len(ROWS)

    shuffled = read(write(tmp_path / "b.csv", random.Random(0).sample(rows, len(rows)))).splits
    assert all(stories(shuffled[name]) == stories(own) for name, own in splits.items())
    other_seed = read(tmp_path / "a.csv", seed=1).splits
    assert other_seed["test"] == splits["test"] and other_seed["val"] != splits["val"]


def test_given_splits_are_kept_and_only_the_missing_one_is_cut(tmp_path):
    marked = [row | {"split": "Test" if row["k"] == 3 else "training"} for row in ROWS]
    (tmp_path / "folder").mkdir()
    for name, lengths in {"my_train_a.csv": [1], "my_train_b.tsv": [2], "test.csv": [3], "latest.csv": [3]}.items():
        write(tmp_path / "folder" / name, [row for row in ROWS if row["k"] in lengths])
    for path in (write(tmp_path / "marked.csv", marked), tmp_path / "folder"):
        splits = read(path).splits
        assert [len(own) for own in splits.values()] == [72, 8, 40] and {row.k for row in splits["test"]} == {3}
    (tmp_path / "one").mkdir()
    write(tmp_path / "one/train.csv", marked)
    assert read(tmp_path / "one").splits == read(tmp_path / "marked.csv").splits
    assert "latest.csv is not read" in table_files(tmp_path / "folder")[1][0]


def test_all_problems_are_told_at_once_with_their_rows(tmp_path):
    rows = [row | {"split": "train"} for row in ROWS]
    rows[1] |= {"label": "", "k": "two"}
    rows[2] |= {"object": rows[2]["subject"]}
    rows[3] |= {"split": "holdout"}
    rows[4] |= {"label": ""}
    rows[5] |= {"label": "alyl"}
    rows[6] |= {"subject": "[]", "split": ""}
    path = write(tmp_path / "mine.csv", rows)
    path.write_text(f"{path.read_text()}too,short\n")
    (tmp_path / "p.dsr").write_text("relation ally, rival")
    config = build({"data.task": "custom", "data.path": str(path), "data.program": str(tmp_path / "p.dsr")})
    with pytest.raises(UserError, match="9 problems") as raised:
        config.task.dataset(config.data)
    expected = ["rows 3, 6: label is empty", "row 3: k is two", "row 4: the query names", "row 5: split is 'holdout'"]
    expected += ["row 8: subject is empty", "row 8: split is empty"]
    for part in (*expected, "row 7: the program has no relation 'alyl'. Did you mean ally?", "row 122: 2 cells"):
        assert part in str(raised.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"boss"', '"bos"', "Did you mean boss"), ('["Ax1"', '["Bob"', "does not name 'Bob'"), ("}", "", "not JSON")],
)
def test_a_faulty_line_with_brackets_is_refused(tmp_path, old, new, message):
    lines = list(map(json.dumps, samples.custom_rows("x")))
    lines[1] = lines[1].replace(old, new)
    (samples.write_custom(tmp_path) / "test.jsonl").write_text("\n".join(lines))
    config = build({"data.task": "custom", "data.path": str(tmp_path), "data.program": samples.PROGRAM})
    forget_files()
    with pytest.raises(UserError, match=f"test.jsonl, line 2: .*{message}"):
        config.task.dataset(config.data)


def test_a_row_whose_story_lacks_a_queried_name_is_kept_and_counted(tmp_path):
    rows = [ROWS[0] | {"object": "Nobody Else"}, *({**row, "k": ""} for row in ROWS[1:])]
    table = read(write(tmp_path / "a.csv", rows))
    assert sum(map(len, table.splits.values())) == len(rows)
    assert "1 of the 120 rows have a queried name that is not in their story" in table.entities_note
    assert "a.csv, row 2" in table.entities_note and "119 of the 120 rows have no k" in " ".join(table.notes)
    with pytest.raises(UserError, match="in 120 of the 120 rows the story lacks"):
        read(write(tmp_path / "b.csv", [row | {"object": "Nobody Else"} for row in ROWS]))


def test_only_training_rows_say_what_a_name_is(tmp_path):
    rows = [row | {"split": "train"} for row in ROWS]
    secret = {"story": "xq trusts zv.", "subject": "xq", "object": "zv", "label": "ally", "k": 1, "split": "test"}
    table = read(write(tmp_path / "a.csv", [*rows, secret]))
    assert "xq" not in table.names.model_dump_json() and table.splits["test"][0].story.entities == ("xq", "zv")


@pytest.mark.parametrize("name", domains.DOMAINS)
def test_every_name_of_a_new_story_is_found(name):
    drawn = []
    domain = domains.DOMAINS[name]
    names = Names.learn((r["story"], r["subject"], r["object"]) for r in domains.rows(domain, [1, 2, 3], 300, 0))
    recording = domain._replace(name=lambda rng: drawn.append(domain.name(rng)) or drawn[-1])
    for row in domains.rows(recording, [8], 30, 1):
        found = names.find(row["story"], (row["subject"], row["object"])).entities
        assert set(drawn[:-1]) <= set(found) <= set(drawn)  # the last may be of a stray sentence that was not written
        drawn.clear()


@pytest.mark.parametrize(
    ("text", "queried", "expected"),
    [
        ("Zed O'Neil trusts Jean-Luc Roy's friend Ada Berg.", ["Ada Berg"], ["Zed O'Neil", "Jean-Luc Roy", "Ada Berg"]),
        ("Port trusts Port Royal. Port Royal trusts Ada Berg.", ["Port"], ["Port", "Port Royal", "Ada Berg"]),
        ("Ada Berg trusts St. Mary (East).", ["ada berg", "St. Mary (East)"], ["ada berg", "St. Mary (East)"]),
        ("Rene\u0301e Fox trusts Ada Berg [sic].", ["Ren\u00e9e Fox"], ["Ren\u00e9e Fox", "Ada Berg"]),
        ("Then Cy Ng met Oz Li. Later Oz met Ada Berg.", ["Ada Berg"], ["Cy Ng", "Oz Li", "Ada Berg"]),
        ("New Port trusts Port. ADA BERG'S son met New Port.", ["Port"], ["New Port", "Port", "ADA BERG"]),
        ("Always Ada Berg backs Will. Will will agree.", ["Will"], ["Ada Berg", "Will"]),
    ],
)
def test_names_are_found_as_a_reader_would(text, queried, expected):
    names = Names.learn((row["story"], row["subject"], row["object"]) for row in ROWS)
    assert list(names.find(text, queried).entities) == expected


@pytest.mark.parametrize(
    ("wording", "text", "expected"),
    [
        ("<Dr. {0}> met <Dr. {1}>.", "Dr. Ames met Dr. Cole. Dr. Cole met Dr. Bell.", "Dr. Ames|Dr. Cole|Dr. Bell"),
        ("<{0} and Sons> met <{1}>. {1} and {0}x met.", "Uma and Vic met Al0 and Sons.", "Uma|Vic|Al0 and Sons"),
        ("<{0}> works in Sales here. Captain <{1}> leads all Sales now.", "Sales met Captain Uma.", "Sales|Uma"),
        ("<{0}> met <{1}> on Monday.", "Uma met Vic on Monday.", "Uma|Vic"),
    ],
)
def test_joints_titles_and_names_that_nobody_asks_about(wording, text, expected):
    marked = [wording.format(f"Al{n}", f"Bo{n}") for n in range(6 if "Sons" in wording else 20)]
    names = Names.learn((re.sub("[<>]", "", story), *re.findall("<(.*?)>", story)) for story in marked)
    assert "|".join(names.find(text, []).entities) == expected
