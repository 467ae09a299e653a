import csv
import hashlib
import http.server
import io
import random
import threading
import zipfile

import pytest

from dsrlm.config.sections import Data
from dsrlm.tasks.base import by_k
from dsrlm.tasks.clutrr import source
from dsrlm.tasks.clutrr.augment import rename, swap_genders
from dsrlm.tasks.clutrr.generator import generate
from dsrlm.tasks.clutrr.kinship import RELATIONS, family, outcomes
from dsrlm.tasks.clutrr.names import TRAINING_NAMES
from dsrlm.tasks.clutrr.reader import parse_csv
from dsrlm.tasks.clutrr.splits import read_split
from dsrlm.tasks.clutrr.validation import hold_out_phrases, phrases
from dsrlm.tasks.story import Story
from dsrlm.training.data import share_of
from dsrlm.utils.errors import UserError
from tests.helpers import get_task, trained

TASK = get_task("clutrr")
HEADER = ["", "id", "story", "query", "target", "task_name", "story_edges", "edge_types", "genders"]
ROW = [
    "0",
    "a",
    "[Zoë] fed her son, [Al]. [Al] and his sister [Bea] ran",
    "('Zoë', 'Bea')",
    "daughter",
    "task_1.2",
    "[(0, 1), (1, 2)]",
    "['son', 'sister']",
    "Zoë:female,Al:male,Bea:female",
]


def as_csv(*rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def example():
    return parse_csv(as_csv(HEADER, ROW), "clean")[0]


def test_a_row_is_read(example):
    assert [example.story.text[a:b] for _, a, b in example.story.mentions] == ["Zoë", "Al", "Al", "Bea"]
    assert (example.k, example.queried_names, example.label) == (2, ("Zoë", "Bea"), "daughter")
    assert example.facts == ((0, 1, "son"), (1, 2, "sister"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + as_csv(HEADER, ROW),
        as_csv([name.upper() for name in HEADER], [], [""] * 9, ROW, quoting=csv.QUOTE_ALL),
        as_csv(HEADER[::-1], [f" {cell} " for cell in ROW[::-1]], lineterminator="\r"),
        as_csv(["Stories, 2019"], [], HEADER, ROW, delimiter=";"),
        as_csv(HEADER, ROW, delimiter="\t"),
        as_csv(HEADER, [*ROW[:3], '["Zoë", "Bea"]', *ROW[4:6], "[[0, 1], [1, 2]]", '["son", "sister"]', ROW[8]]),
        as_csv([*HEADER, "target_text"], [*ROW[:4], "16", *ROW[5:], "Daughter"]),
    ],
)
def test_a_file_saved_another_way_reads_the_same(tmp_path, example, text):
    (tmp_path / "1.2_TEST.CSV").write_bytes(text.encode())
    assert read_split(str(tmp_path), "test").rows == [example]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (as_csv(HEADER, ROW, delimiter="|").encode(), "row 1: expected a header with story"),
        (as_csv([*HEADER, "Target"], ROW).encode(), "row 1: the column target stands twice"),
        (as_csv(HEADER, ROW).encode()[:-8], "row 2: not valid CSV"),
        (as_csv(HEADER, [*ROW[:6], "[" * 100_000, *ROW[7:]]).encode(), "row 2: story_edges is"),
        (as_csv(HEADER, [*ROW[:7], "['son']", *ROW[8:]]).encode(), "row 2: .*do not agree in their lengths"),
        (as_csv(HEADER, ROW).encode("cp1252"), "not UTF-8"),
        (as_csv(HEADER, ROW, [*ROW[:4], "cousin", *ROW[5:]]).encode(), "row 3: the target has 'cousin'"),
        (as_csv(HEADER, [*ROW[:3], "__import__('os'), x", *ROW[4:]]).encode(), "row 2: the story does not name"),
        (as_csv(HEADER, ROW[:5]).encode(), "row 2: 5 cells"),
        (as_csv(HEADER, [*ROW[:2], ROW[2] * 1200, *ROW[3:]]).encode(), "row 2: .*the limit is 50000"),
        (b"# num_rows 5\nstory,summary\n", "pre-release"),
    ],
    ids=range(11),
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "test.csv").write_bytes(content)
    with pytest.raises(UserError, match=f"test.csv.*{message}"):
        read_split(str(tmp_path), "test")


def test_an_oversized_zip_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("train.csv", bytes(2 << 20))
    with pytest.raises(UserError, match="exceed the limit of 1 MiB"):
        read_split(str(tmp_path / "big.zip"), "train")


def test_a_split_is_downloaded_once_and_checked(tmp_path, monkeypatch, example):
    archive, requests = io.BytesIO(), []
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("data/1.2_test.csv", as_csv(HEADER, ROW))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(404 if "523348e6" in self.path else 200)
            self.end_headers()
            self.wfile.write(archive.getvalue())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("DSRLM_CLUTRR_URL", address)
        monkeypatch.setenv("DSRLM_DATA_DIR", str(tmp_path))
        monkeypatch.setitem(source.CHECKSUMS, "089907f8", hashlib.sha256(archive.getvalue()).hexdigest())
        assert read_split("089907f8", "test").rows == read_split("089907f8", "test").rows == [example]
        assert requests == ["/data_089907f8.zip"]
        for split, cause in (("db9b8f04", "wrong checksum"), ("523348e6", "404")):
            with pytest.raises(UserError, match=f"{cause}.*{address}/data_{split}.zip.*{tmp_path}/data_{split}.zip"):
                read_split(split, "test")
        server.shutdown()
    assert [file.name for file in tmp_path.iterdir()] == ["data_089907f8.zip"]


def given_compositions():
    """The pairs that mean one relation about half the time or more. As in CLUTRR, blood wins over marriage."""
    table = {}
    for pair, counts in outcomes().items():
        named = [relation for relation in counts if relation]
        blood = [relation for relation in named if not relation.endswith("-in-law")] or named
        if len(blood) == 1 and counts[None] <= 0.55 * counts.total():
            table[pair] = blood[0]
    return table


def test_the_programs_given_table_is_the_kinship_models():
    program = TASK.program(Data())
    assert tuple(program.relations) == RELATIONS
    table = {tuple(RELATIONS[r] for r in clause.slots) for clause in program.clauses}
    assert table == {(*pair, relation) for pair, relation in given_compositions().items()}
    assert not any(map(program.violates, program.clauses))
    assert sum(not program.violates(clause) for clause in program.candidates()) == 728


@pytest.mark.parametrize("k", [2, 5, 12])
def test_generated_chains_can_be_walked_in_the_family(k):
    stories = generate(k, 10, TRAINING_NAMES, random.Random(k))
    assert stories == generate(k, 10, TRAINING_NAMES, random.Random(k))
    for story in stories:
        assert (story.k, len(story.story.entities)) == (k, k + 1)

        def ends(first, story=story):
            people = {first}
            for _, _, relation in story.facts:
                people = {other for person in people for other, word in person.relatives.items() if word == relation}
            return people

        assert any(first.relatives.get(last) == story.label for first in family() for last in ends(first))


def test_the_given_rules_answer_generated_and_joined_stories():
    trainer = trained({"model.backbone": "none", "rules.source": "given", "data.eval_rows": 20})
    assert sorted(by_k(trainer.dataset.val)) == list(range(2, 11))
    assert trainer.best.score > 0.98


def test_renaming_and_swapping_keep_a_story_consistent(example):
    swapped = swap_genders(
        example._replace(story=Story.from_brackets("[A] hugged her, her son [B] and his Sister [C]."))
    )
    assert swapped.story.text == "A hugged him, his daughter B and her Brother C."
    assert (swapped.label, swapped.genders, swapped.facts[1]) == ("son", ("male", "female", "male"), (1, 2, "brother"))
    first, second = rename([swapped, swapped], TRAINING_NAMES, random.Random(0))
    assert not set(first.story.entities) & set(second.story.entities)
    for entity, start, end in first.story.mentions:
        assert first.story.text[start:end] in TRAINING_NAMES[first.genders[entity]]


def test_a_share_of_training_is_even_over_k_and_follows_its_seed():
    data = Data(path="generated", rows=400, eval_rows=4, fraction=0.25)
    rows = TASK.dataset(data).train
    share, other = (share_of(rows, data.model_copy(update={"seed": seed})) for seed in (0, 1))
    assert all(80 < len(rows) < 100 for rows in by_k(share).values())
    assert share == share_of(rows, data) != other


def test_real_validation_shares_no_name_story_or_held_out_phrase_with_training(shared):
    data = Data(path=str(shared / "clutrr/data_089907f8.zip"))
    dataset = TASK.dataset(data)
    assert {k: len(rows) for k, rows in by_k(dataset.val).items()} == dict.fromkeys(range(2, 11), 80)
    seen = {name for row in dataset.train for name in row.story.entities}.union(*TRAINING_NAMES.values())
    assert not seen & {name for row in dataset.val for name in row.story.entities}
    assert not {row.id for row in dataset.train} & {part for row in dataset.val for part in row.id.split("+")}
    known = set().union(*(phrases(row.story) for row in dataset.train))
    assert all(phrases(row.story) - known for row in hold_out_phrases(read_split(data.path, "train").rows, 0)[1])
    assert [len(rows) for rows in by_k(TASK.load_test(data).rows).values()] == [
        38,
        105,
        190,
        174,
        107,
        144,
        150,
        119,
        119,
    ]


def test_the_real_layouts(shared):
    def read(name):
        return parse_csv((shared / "clutrr/layouts" / name).read_text(encoding="utf-8-sig"), name)

    assert [len(read(name)) for name in ("hf_v1_test.csv", "original_1.3_test.csv")] == [30, 30]
    assert read("hf_v1_test.csv")[0].label == "grandson"
    with pytest.raises(UserError, match="pre-release"):
        read("prerelease_story_summary.csv")
