"""From a table to a model, its scores on another file and its answers; and the StepGame example."""

import json
import re
import shutil
import zipfile

import pytest

import dsrlm
from benchmarks.domains import DOMAINS, rows
from benchmarks.starter import write_table
from dsrlm.config.sections import Rules
from dsrlm.models.dsr.rules import RuleWeights
from dsrlm.plugins.loading import read_config
from dsrlm.tasks.rule_files import read_weights
from dsrlm.training import data
from tests.dsrlm.tasks import samples
from tests.helpers import ROOT, read_csv

# The smallest encoder that learns this in seconds.
QUICK = {"model.backbone": "bilstm", "model.hidden": 32, "optim.lm_lr": 0.01, "optim.head_lr": 0.01}
QUICK |= {"train.steps": 150, "train.validations": 1, "train.threads": 1}
WEIGHTS = DOMAINS["weights"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write_table(folder / "other.csv", WEIGHTS, [4, 6], 100, 1)
    dsrlm.init_project(write_table(folder / "mine.csv", WEIGHTS, [1, 2, 3], 600, 0), folder / "mine")
    return folder


@pytest.fixture(scope="module")
def model(project):
    dsrlm.fit(project / "mine/config.yaml", project / "run", settings=QUICK, verbose=False)
    return dsrlm.load(project / "run")


def test_init_says_what_it_found_and_writes_over_nothing(project, tmp_path):
    said = dsrlm.init_project(project / "mine.csv", project / "mine")
    assert "480 for training, 60 for validation, 60 for test" in said and "Found 72 entities" in said
    moved = shutil.copytree(project, tmp_path / "moved", ignore=shutil.ignore_patterns("run"))
    assert read_config(moved / "mine/config.yaml").data.path == str(moved / "mine.csv")
    (moved / "mine/program.dsr").write_text("relation mine")
    with pytest.raises(dsrlm.UserError, match=r"already has another program\.dsr"):
        dsrlm.init_project(moved / "mine.csv", moved / "mine")
    assert (moved / "mine/program.dsr").read_text() == "relation mine"


def test_init_takes_any_label_and_joins_its_spellings(tmp_path):
    labels = ["=1, (a) #2", 'say "no"', "inverse", "Line Manager", "line_manager", "line_manager", "-1", "1"]
    table = [row | {"answer": labels[n % 8]} for n, row in enumerate(rows(WEIGHTS, [1, 2], 80, 0))]
    samples.write_lines(tmp_path / "a.jsonl", table)
    said = dsrlm.init_project(tmp_path / "a.jsonl", tmp_path / "out", columns="label=answer")
    assert "These are one label: line_manager, Line Manager" in said
    dataset = data.load(read_config(tmp_path / "out/config.yaml")).dataset
    rules = RuleWeights(Rules(), dataset.program)
    (tmp_path / "rules.csv").write_text(rules.as_csv(rules.values))
    assert len(read_weights(tmp_path / "rules.csv", dataset.program)) == len(dataset.labels) ** 3
    assert set(dataset.labels) == {row.label for row in dataset.train} == set(labels) - {"Line Manager"}


def test_init_reads_across_sentences_where_single_ones_do_not_link_the_pair(tmp_path):
    story = "Ann{0} has a job. Her boss is Bob{0}."
    table = [{"story": story.format(n), "subject": f"Ann{n}", "object": f"Bob{n}", "label": n % 2} for n in range(30)]
    samples.write_lines(tmp_path / "a.jsonl", table)
    assert "A fact may span sentences" in dsrlm.init_project(tmp_path / "a.jsonl", tmp_path / "out")
    assert read_config(tmp_path / "out/config.yaml").model.reach == 2


def test_scores_are_those_of_the_answers_that_are_written(project, model, capsys):
    table = read_csv(project / "other.csv")
    table[0]["label"], table[1]["label"], table[2]["object"] = "unheard of", table[1]["label"].upper(), "pink moon"
    samples.write_lines(project / "edited.jsonl", table)
    scores = model.evaluate(project / "edited.jsonl", project / "scores")
    printed = capsys.readouterr()
    assert not printed.out and "100 of 100 rows" in printed.err and "a label that the model lacks" in printed.err

    written = read_csv(project / "scores/predictions.csv")
    assert json.loads((project / "scores/metrics.json").read_text()) == scores
    assert [row["id"] for row in written] == [str(number) for number in range(1, 101)]
    assert 0.9 < scores["test/accuracy"] <= 0.98 and written[2]["prediction"] == "none"
    for column, name in (("k", "k4"), ("k", "k6"), ("label", "label_equal item"), ("label", "label_unheard of")):
        own = [row["label"] == row["prediction"] for row in written if name.endswith(row[column])]
        assert scores[f"test/accuracy_{name}"] == sum(own) / len(own)
    confusions = read_csv(project / "scores/confusions.csv")
    assert {(row["label"], row["prediction"]): int(row["rows"]) for row in confusions} == scores.confusions
    assert sum(scores.confusions.values()) == 100


def test_a_file_gets_the_answers_and_proofs_of_single_questions(project, model):
    table = [{key: row[key] for key in ("story", "subject", "object")} for row in read_csv(project / "other.csv")]
    samples.write_lines(project / "unlabelled.jsonl", table)
    answers = list(model.predict_file(project / "unlabelled.jsonl", verbose=False))
    assert [answer.id for answer in answers] == [str(number) for number in range(1, 101)]
    for row, answer in list(zip(table, answers, strict=True))[::11]:
        alone = model.predict(*row.values())
        assert (answer.relation, answer.entities) == (alone.relation, alone.entities)
        # Equally likely proofs may group the same sentences in another way.
        assert re.findall('".*"', answer.proof) == re.findall('".*"', alone.proof) != []
        assert answer.probability == pytest.approx(alone.probability, rel=1e-4)


def test_rows_that_the_model_has_seen_are_counted_or_left_out(project, model):
    scores = model.evaluate(project / "mine.csv", verbose=False)
    assert (scores["test/rows_overlapping_train"], scores["test/rows_overlapping_val"]) == (480, 60)
    marked = [row | {"split": "test" if row["k"] == "4" else "train"} for row in read_csv(project / "other.csv")]
    samples.write_lines(project / "marked.jsonl", marked)
    assert model.evaluate(project / "marked.jsonl", verbose=False)["test/rows"] == 50
    assert model.evaluate(project / "marked.jsonl", split="all", verbose=False)["test/rows"] == 100


def test_a_faulty_file_or_folder_gets_no_answer_and_loses_nothing(project, model, tmp_path):
    samples.write_lines(tmp_path / "bad.jsonl", [*read_csv(project / "other.csv"), {"story": "Alone."}])
    with pytest.raises(dsrlm.UserError, match="line 101: subject is missing"):
        next(model.predict_file(tmp_path / "bad.jsonl", verbose=False))
    with pytest.raises(dsrlm.UserError, match="holds other results"):
        model.evaluate(project / "other.csv", model.folder)
    assert dsrlm.load(model.folder).metrics == model.metrics


def test_stepgame_trains_from_its_export_and_scores_the_authors_files(shared, tmp_path, monkeypatch):
    with zipfile.ZipFile(shared / "stepgame/stepgame.zip") as archive:
        for name, every in (("train.jsonl", 200), ("test.jsonl", 450)):
            (tmp_path / name).write_bytes(b"\n".join(archive.read(name).splitlines()[::every]))
    monkeypatch.chdir(tmp_path)
    settings = QUICK | {"data.path": ".", "train.steps": 2}
    model = dsrlm.fit(ROOT / "examples/stepgame/best.yaml", "run", settings=settings, verbose=False)
    scores = model.evaluate("test.jsonl", verbose=False)
    assert all(scores[f"test/accuracy_k{k}"] == model.metrics[f"test/accuracy_k{k}"] for k in range(1, 11))
    assert model.predict("A is left of B. C is above I.", "A", "B").entities == ("A", "B", "C", "I")
