"""Both engines against values recorded from scallopy 0.1.9."""

import importlib.util
import json

import numpy as np
import pytest

from dsrlm.reasoner.cases import Case, read_cases, solve
from dsrlm.utils.errors import UserError
from tests.helpers import ROOT, build, read_csv, run, trainer_for

VECTORS = ROOT / "tests/data/scallop_vectors.json"
CASES = json.loads(VECTORS.read_text())["cases"]
HAS_SCALLOP = importlib.util.find_spec("scallopy") is not None
needs_scallop = pytest.mark.skipif(not HAS_SCALLOP, reason="needs scallopy")
MODES = {"top1": ("topk", 1), "top3": ("topk", 3), "exact": ("topk", 1000), "minmax": ("minmax", 1)}


def check(result, case, mode):
    for field in ("p", "grad"):
        np.testing.assert_allclose(result[field], case["scallopy"][mode][field], atol=1e-9, err_msg=case["name"])


@pytest.mark.parametrize("engine", ["native", pytest.param("scallop", marks=needs_scallop)])
@pytest.mark.parametrize("mode", MODES)
def test_probabilities_and_gradients(mode, engine):
    for case in CASES:
        if engine == "scallop" or case["is_global_top_k"].get(mode, True):
            check(solve(Case.model_validate(case), *MODES[mode], engine), case, mode)


def test_the_command():
    results = json.loads(run("dsrlm.reason", VECTORS, "--provenance", "topk", "--k", 1000))
    for result, case in zip(results, CASES, strict=True):
        assert result["name"] == case["name"]
        check(result, case, "exact")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"facts": [[0, 0, 1, 1.5]]}, "facts.0.3"),
        ({"question": [0, 9]}, "entity's number"),
        ({"rules": [[0, 0, 77, 0.5]]}, "relation's number"),
        ({"disjunctions": [[0, 5]]}, "disjunctions"),
    ],
)
def test_a_faulty_case_is_named(tmp_path, change, message):
    (tmp_path / "cases.json").write_text(json.dumps([CASES[0], CASES[0] | change]))
    with pytest.raises(UserError, match=f"case 2: .*{message}"):
        read_cases(tmp_path / "cases.json")


@pytest.mark.skipif(HAS_SCALLOP, reason="scallopy is installed")
def test_missing_scallopy_is_refused_before_training():
    with pytest.raises(UserError, match="scallopy is not installed"):
        build({"reasoner.engine": "scallop"})


@needs_scallop
def test_both_engines_train_alike(tiny):
    settings = {"model.backbone": tiny["bert"], "rules.samples": 60, "train.batch_size": 4, "train.precision": "fp32"}
    settings |= {"reasoner.provenance": "topk", "reasoner.eval_provenance": "topk"}
    losses = []
    for engine in ("native", "scallop"):
        trainer = trainer_for(settings | {"reasoner.engine": engine})
        losses.append([trainer.train_step(step)["answer"].item() for step in range(6)])
    np.testing.assert_allclose(*losses, rtol=0.01)


@needs_scallop
def test_both_engines_sweep_alike_in_ray_workers(tmp_path):
    (tmp_path / "engines.yaml").write_text(
        """
name: engines
base:
  data: {path: generated, rows: 100, eval_rows: 4}
  model: {backbone: none}
  rules: {samples: 150}
  reasoner: {provenance: topk, eval_provenance: topk}
space:
  reasoner.engine: [native, scallop]
search: {pruner: none}
"""
    )
    run("harness.sweep", "engines.yaml", "--out", "out", cwd=tmp_path)
    trials = read_csv(tmp_path / "out/trials.csv")
    assert {row["reasoner.engine"]: row["state"] for row in trials} == {"native": "complete", "scallop": "complete"}
    first, second = (float(row["score"]) for row in trials)
    assert first > 0 and second == pytest.approx(first, abs=0.06)
