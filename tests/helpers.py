import csv
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from dsrlm.plugins.loading import schema_of
from dsrlm.training import data

build, validate, DEFAULTS = schema_of().build, schema_of().validate, schema_of().defaults
get_task = schema_of().registry.task
ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SMALL = {"data.path": "generated", "data.rows": 200, "data.eval_rows": 4, "train.threads": 1}
GRAPH_BASE = """
base:
  data: {path: generated, rows: 200, eval_rows: 8}
  model: {backbone: none}
  train: {epochs: 2, validations: 2}
"""
GRAPH_SWEEP = f"name: graph{GRAPH_BASE}space:\n  optim.rule_lr: {{low: 1e-3, high: 1e-1, log: true}}\n"


def trainer_for(settings=None, inherited=SMALL):
    from dsrlm.training.trainer import Trainer

    config = build(settings or {}, inherited)
    return Trainer(config, data.load(config).dataset)


def trained(settings=None, inherited=SMALL):
    trainer = trainer_for(settings, inherited)
    while not trainer.finished:
        trainer.advance()
    return trainer


def start(module, *arguments, cwd, env=None, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=cwd, env=env or os.environ, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )


def run(module, *arguments, cwd=ROOT, code=0, **options):
    process = start(module, *arguments, cwd=cwd, **options)
    output = process.communicate(timeout=600)[0]
    assert process.returncode == code, output
    return output


def unpack_format_1(folder):
    with tarfile.open(ROOT / "tests/data/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def mlflow_runs(uri, experiment=None):
    import mlflow

    client = mlflow.MlflowClient(uri if isinstance(uri, str) else f"sqlite:///{uri}/mlflow.db")
    runs = client.search_runs([e.experiment_id for e in client.search_experiments() if experiment in (None, e.name)])
    by_key = {run.data.tags["key"]: run for run in runs}
    assert len(by_key) == len(runs), "a run was made twice"
    return client, by_key
