"""What a study prints about MLflow works as printed: its link in a real browser, and its model in a fresh process."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import dsrlm
from benchmarks.cluster import free_port
from harness.record.storage import Record
from harness.tracking.mirror import Mirror
from tests.browser import CELLS_IN_VIEW, chromium_path, mlflow_server, new_page
from tests.helpers import ROOT, mlflow_runs, run

NAME = "it's <b>50%</b> `odd` [a](b)"
SPEC = f"""name: "{NAME}"
base:
  plugins: [idea.py]
  data: {{path: generated, rows: 200, eval_rows: 4}}
  model: {{backbone: bilstm, hidden: 16, extractor: bilinear}}
  train: {{epochs: 1, validations: 1}}
space:
  model.rank: [8, 16]
search: {{trials: 2, pruner: none, seed_share: 0}}
"""
QUESTIONS = [
    ["[Mary] took her son [Bob] to Paris. [Bob] phoned his sister [Ann].", "Mary", "Ann"],
    ["[Zoë] hugged her father [Tom].", "Tom", "Zoë"],
]
ASK = f"""
import json, pandas
questions = pandas.DataFrame({QUESTIONS!r}, [7, 3], ["story", "subject", "object"])
errors = []
for bad in (questions.assign(object=["Ann", None]), questions.assign(subject="Eve"), questions[["story"]]):
    try:
        model.predict(bad)
    except Exception as error:
        errors.append(str(error))
answers = model.predict(questions)
print(json.dumps([list(answers.index), list(answers.relation), list(answers.probability), errors]))
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project, port = tmp_path_factory.mktemp("swept"), free_port()
    shutil.copy(ROOT / "examples/plugin/idea.py", project)
    (project / "sweep.yaml").write_text(SPEC)
    output = run(
        "harness.sweep", "sweep.yaml", "--out", "out", cwd=project, env=os.environ | {"MLFLOW_PORT": str(port)}
    )
    return project, port, output


def test_the_link_opens_on_the_leaders_with_the_curves_and_the_rules_a_click_away(swept):
    chromium_path()
    project, port, output = swept
    record = Record(project / "out")
    winner = record.jobs[record.metadata.winner]
    [other] = [job for job in record.select("trial") if job is not winner]
    with mlflow_server(project, port), new_page(viewport={"width": 1920, "height": 1080}) as page:
        page.goto(re.search(r"then open (\S+)", output)[1])
        page.wait_for_function("document.querySelector('.ag-cell[col-id*=k10]')?.offsetWidth < 70")
        first, second, *baselines = page.evaluate(CELLS_IN_VIEW)
        assert first["Run Name"] == f"trial-{winner.number} (winner) rank={winner.params['model.rank']}"
        assert [row["Run Name"] for row in baselines] == ["majority", "names-only"]
        for row, job in ((first, winner), (second, other)):
            assert row[".rank"] == str(job.params["model.rank"])
            assert float(row["val score"]) == round(100 * job.score, 1)
        for k in range(2, 11):
            assert float(first[f"test k{k}"]) == 100 * winner.metrics[f"test/accuracy_k{k}"]
            assert second[f"test k{k}"] == "-" != baselines[0][f"test k{k}"]

        with page.context.expect_page() as opened:
            page.get_by_role("link", name=f"{NAME}, in out", exact=True).click()
        rules = opened.value.locator("pre", has_text="The rules of").inner_text()
        assert len(record.rules(winner)) == 150 and all(rule in rules for rule, _ in record.rules(winner))

        page.locator("label:has(input[value=CHART])").click()
        chart = page.locator(".js-plotly-plot").first
        chart.locator(".point").first.wait_for()
        curves = chart.evaluate("plot => plot.data.map(curve => [[...curve.x], [...curve.y]])")
        tested = [winner, *record.select("reference")]
        assert {tuple(zip(*curve, strict=True)) for curve in curves} == {
            tuple((k, job.metrics[f"test/accuracy_k{k}"]) for k in range(2, 11)) for job in tested
        }


def test_the_winner_is_logged_once_and_answers_when_its_folder_is_gone(swept, tmp_path, monkeypatch):
    original, _, output = swept
    trained = dsrlm.load(original / "out", trust_plugins=True)
    expected = [trained.predict(*question) for question in QUESTIONS]
    project = shutil.copytree(original, tmp_path / "project")
    monkeypatch.chdir(project)

    def mirrored():
        troubles = []
        mirror = Mirror(Record(project / "out"), troubles.append)
        with mirror.following():
            pass
        client, runs = mlflow_runs(project)
        [model] = client.search_logged_models([runs["root"].info.experiment_id])
        assert not troubles and model.model_id in mirror.directions()[-1]
        return model, mirror.directions()[-1].removeprefix("in Python: ")

    model, _ = mirrored()
    assert model.model_id in output and model.artifact_location.startswith(project.as_uri())
    # Other files are another model, as after a change of winner.
    with open(project / "out/best/config.yaml", "a") as config:
        config.write("# edited\n")
    newer, load = mirrored()
    assert newer.model_id != model.model_id and not list(project.rglob("*.pkl"))

    shutil.rmtree(project / "out")
    (original / "idea.py").unlink()
    printed = subprocess.check_output([sys.executable, "-c", load + ASK], cwd=tmp_path, text=True)
    index, relations, probabilities, (blank, stranger, columns) = json.loads(printed)
    assert (index, relations) == ([7, 3], [answer.relation for answer in expected])
    assert probabilities == pytest.approx([answer.probability for answer in expected], rel=1e-5)
    assert blank.startswith("row 3: its object is") and stranger.startswith("row 7: ") and "Eve" in stranger
    assert "missing inputs ['subject', 'object']" in columns
