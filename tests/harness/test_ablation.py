import json
import statistics

import pytest

from harness.record.storage import Record
from tests.browser import check_report
from tests.helpers import GRAPH_BASE, mlflow_runs, read_csv, run

ODD = "=<script>$x_1$ & ../y"
SPEC = f"""name: arms{GRAPH_BASE}
arms:
  given: {{rules.source: given}}
  "{ODD}": {{optim.rule_lr: 1e-6}}
  exploding: {{loss.w1: 1e308}}
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    work = tmp_path_factory.mktemp("ablation")
    (work / "spec.yaml").write_text(SPEC.replace("eval_rows: 8", "eval_rows: 20"))
    first = run("harness.ablate", "spec.yaml", "--seeds", 2, "--arms", "given", cwd=work)
    early = Record(work / "runs/arms").select("seed")
    return work, work / "runs/arms", first, early, run("harness.ablate", "spec.yaml", cwd=work)


def test_two_seeds_get_no_verdict_and_more_run_only_what_is_new(finished):
    _, out, first, early, _ = finished
    assert "Too few seeds for a verdict" in first
    jobs = Record(out).select("seed")
    assert (len(early), len(jobs)) == (4, 12)
    assert jobs[:4] == early


def test_the_table_of_arms(finished):
    _, out, _, _, output = finished
    arms = {row["arm"]: row for row in read_csv(out / "arms.csv")}
    assert list(arms) == ["base", "given", f"'{ODD}", "exploding"]
    scores = [json.loads((out / f"base/seed-{seed}/metrics.json").read_text())["test/accuracy"] for seed in range(3)]
    base, stuck = arms["base"], arms[f"'{ODD}"]
    assert float(base["low"]) < float(base["accuracy"]) == pytest.approx(statistics.fmean(scores), abs=1e-6)
    assert float(stuck["difference"]) == pytest.approx(float(stuck["accuracy"]) - float(base["accuracy"]), abs=1e-5)
    assert float(stuck["p_value"]) < 0.05
    assert arms["exploding"]["seeds"] == "0" and "exploding seed 0 (diverged)" in output


def test_mlflow_groups_seeds_under_their_arm(finished):
    runs = mlflow_runs(finished[0])[1]
    seeds = [runs[f"seed-{seed}/base"].data for seed in range(3)]
    assert {seed.tags["mlflow.parentRunId"] for seed in seeds} == {runs["arm/base"].info.run_id}
    mean = statistics.fmean(seed.metrics["test/accuracy_k5"] for seed in seeds)
    assert runs["arm/base"].data.metrics["test/accuracy_k5"] == pytest.approx(mean)
    assert (runs["seed-0/exploding"].info.status, runs["seed-0/exploding"].data.tags["state"]) == ("FAILED", "diverged")


def test_the_report_draws_offline_and_names_stay_text(finished):
    assert f"Worse than the base: {ODD}" in check_report(finished[1] / "report.html", figures=3)
    assert {path.suffix for path in (finished[1] / "report").iterdir()} == {".csv", ".md", ".tex", ".svg", ".pdf"}
