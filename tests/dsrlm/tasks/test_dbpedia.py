import json
import tracemalloc

import pytest

from dsrlm.config.sections import Data
from dsrlm.tasks.base import by_k
from dsrlm.tasks.dbpedia.wording import FRAMES
from dsrlm.training.evaluation import measure
from dsrlm.utils.errors import UserError
from tests.helpers import get_task, trained, trainer_for

TASK = get_task("dbpedia")
SMALL = {"data.task": "dbpedia", "data.rows": 64, "data.eval_rows": 8, "train.threads": 1}
ROW = {
    "id": "Chain_1_7",
    "context": "The child of Anne is Lucy. If\u00a0one thing, then another. The battle of Bob is not in fourth_war.",
    "facts": "child(Anne,Lucy). negbattle(Bob,fourth_war).",
    "rule": "parent(A,B) :- child(B,A).",
    "rule_support": 0.9,
    "hypothesis": "parent(Lucy,Anne)",
    "output": True,
    "meta": "rconc_depth_1",
    "other": [1],
}
STATED = ROW | {"hypothesis": "child(Anne,Lucy)", "meta": "depth_0"}


def folder_with(tmp_path, rows):
    (tmp_path / "Depth_0").mkdir(exist_ok=True)
    for split in ("train", "val", "test"):
        text = "\r\n\r\n".join(json.dumps(row | {"split": split}) for row in rows)
        (tmp_path / f"Depth_0/{split}.jsonl").write_bytes(f"\ufeff{text}".encode())
    return Data(task="dbpedia", path=str(tmp_path), rows=8, eval_rows=4)


def test_a_row_is_read_and_only_depth_0_trains(tmp_path):
    dataset = TASK.load(folder_with(tmp_path, [ROW, STATED]))
    assert [row.k for row in dataset.train] == [0]
    row = dataset.val[1]
    assert row.story.entities == ("Anne", "Lucy", "Bob", "fourth_war")
    assert (row.k, row.hypothesis, row.queried_names, row.label) == (1, "parent", ("Lucy", "Anne"), "true")
    assert row.rules == (("parent(A, B) :- child(B, A)", 0.9),)
    assert "If" not in row.story.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"meta": "odd"}, "meta"),
        ({"rule": "parent(A,B) :- boss(B,A)."}, "boss"),
        ({"rule_support": [0.5, 2]}, "rule_support"),
    ],
)
def test_a_faulty_row_is_reported_with_its_file_and_line(tmp_path, change, message):
    with pytest.raises(UserError, match=f"Depth_0/test.jsonl, line 3: .*{message}"):
        TASK.load_test(folder_with(tmp_path, [ROW, ROW | change]))


def test_files_are_streamed_under_a_seeded_cap(tmp_path):
    data = folder_with(
        tmp_path, [ROW | {"id": number, "context": ROW["context"] + " " * 4000} for number in range(3000)]
    )
    tracemalloc.start()
    rows = TASK.load_test(data).rows
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6  # of a 12 MB file
    assert len(rows) == 4
    assert rows == TASK.load_test(data).rows != TASK.load_test(data.model_copy(update={"seed": 1})).rows


def test_cleaning_is_off_by_default_and_reports_what_it_drops(tmp_path):
    data = folder_with(tmp_path, [ROW, ROW | {"rule_support": 0.2}, STATED, STATED])
    assert len(TASK.load_test(data).rows) == 4
    assert TASK.load_test(data.model_copy(update={"clean": True})).metrics == {"test/share_dropped": 0.25}


@pytest.mark.parametrize("pool", ["ours", "RuleBERT's"])
def test_generated_labels_are_balanced_and_agree_with_the_reasoner(request, pool):
    path = None if pool == "ours" else str(request.getfixturevalue("shared") / "rulebert/chain_rules.json")
    trainer = trained({"model.backbone": "none", "data.pool": path, "data.eval_rows": 20}, SMALL)
    assert trainer.best.score == 1
    assert {
        k: sum(row.label == "true" for row in rows) for k, rows in by_k(trainer.dataset.val).items()
    } == dict.fromkeys(range(6), 10)


def test_training_and_test_share_no_name_theory_or_phrasing():
    data = Data(task="dbpedia", path="generated", rows=200, eval_rows=50, wording="varied", train_depth=2)
    splits = TASK.dataset(data).train, TASK.load_test(data).rows

    def theory(row):
        return frozenset(row.rules), tuple(sorted(fact[2] for fact in row.facts if not fact[2].startswith("neg")))

    for features in (lambda row: row.story.entities, lambda row: [theory(row)]):
        assert not set.intersection(*({feature for row in rows for feature in features(row)} for rows in splits))
    assert not set(FRAMES["train"]) & set(FRAMES["test"])
    assert ["listed as" in "".join(row.story.text for row in rows) for rows in splits] == [False, True]


def test_it_learns_from_depth_0_and_reasons_deeper():
    settings = {
        "model.backbone": "bilstm",
        "model.hidden": 96,
        "data.rows": 2400,
        "train.epochs": 2,
        "train.validations": 1,
    }
    trainer = trained(settings | {"optim.lm_lr": 5e-3, "optim.head_lr": 5e-3, "loss.sparsity": 0.01}, SMALL)
    rows = TASK.load_test(trainer.config.data).rows
    assert measure(trainer.model, "test", rows)["test/accuracy"] > 0.85
    assert "rule 0." in trainer.model.explain([row for row in rows if row.k == 1])[0].proof


def test_stated_rules_can_have_their_weights_learnt():
    trainer = trainer_for({"model.backbone": "none", "rules.source": "learnt", "data.train_depth": 2}, SMALL)
    trainer.advance()
    weights = dict(trainer.model.rules.in_words())
    assert weights["symmetric(spouse)"] == 1
    assert weights["child(A, B) :- parent(B, A)"] > 0.75
