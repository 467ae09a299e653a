"""The commands of docs/tutorial.md, as they stand there."""

import json
import re
import shlex
import shutil

import pytest
from huggingface_hub import try_to_load_from_cache

from dsrlm.config.sections import CPU_BACKBONE
from tests.helpers import ROOT, run


def test_the_tutorial_leads_from_a_table_to_a_report_and_a_proof(tmp_path):
    if not isinstance(try_to_load_from_cache(CPU_BACKBONE, "model.safetensors"), str):
        pytest.skip(f"needs {CPU_BACKBONE} in the model cache")
    shutil.copytree(ROOT / "examples/tutorial", tmp_path / "examples/tutorial")
    commands = re.findall(r"^python -m (.*)", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)
    *_, proof, lines = [run(*shlex.split(command), cwd=tmp_path) for command in commands]

    assert (tmp_path / "runs/mine/report.html").exists()
    assert json.loads((tmp_path / "runs/mine/evaluations/other/metrics.json").read_text())["test/accuracy"] > 0.9
    assert proof.startswith("red box is green urn's heavier item") and proof.count("fact 0.") == 2
    answers = [json.loads(line) for line in lines.splitlines() if line.startswith("{")]
    assert len(answers) == 60 and all(answer["probability"] > 0 for answer in answers)
