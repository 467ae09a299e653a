"""A user's own parts, through `dsrlm.fit` and `dsrlm.load`."""

import json
import os
import random
import shutil
import signal
import sys

import pytest
import torch

import dsrlm
from dsrlm.config.settings import effective
from dsrlm.plugins.loading import build_config, schema_of
from dsrlm.plugins.source import read_source
from dsrlm.training import checkpoint, data
from dsrlm.training.rehearsal import rehearse
from dsrlm.training.trainer import Trainer
from tests.helpers import ROOT, SMALL, run

TINY = SMALL | {"model.backbone": "bilstm", "model.hidden": 16, "train.epochs": 0.2, "train.validations": 10}
GRAPH = SMALL | {"model.backbone": "none", "train.epochs": 0.5}
MASS = """import dsrlm

@dsrlm.register_loss("rule_mass")
def rule_mass(step: dsrlm.Step):
    return step.rule_weights.sum()
"""
OTHER_PARTS = """import random
from pathlib import Path

import torch
from torch import nn

import dsrlm

class Lines(dsrlm.PartSettings):
    lines: int = 24

@dsrlm.register_task("queue", settings=Lines)
class Queue(dsrlm.Task):
    program_file = Path(__file__).parent / "queue.dsr"

    def rows(self, split, count):
        words = ["ahead", "behind"]
        cases = [(f"{split}{n}", words[n % 2]) for n in range(count)]
        return [dsrlm.Example.from_text(a, 1, f"[{a}] has [B] {word}.", (a, "B"), word) for a, word in cases]

    def load(self, data):
        return dsrlm.Dataset(self.program(data), ("ahead", "behind"), self.rows("T", data.lines), self.rows("V", 6))

    def load_test(self, data):
        return dsrlm.TestSet(self.rows("X", 4))

class Noise(dsrlm.PartSettings):
    noise: float = 0.1

@dsrlm.register_model("length", settings=Noise)
class Length(dsrlm.Model):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.layers = nn.Sequential(nn.BatchNorm1d(1), nn.Linear(1, 2))
        self.average = nn.Parameter(torch.zeros(2), requires_grad=False)

    def after_step(self):
        self.average += self.layers[1].bias.detach() * self.step_number / self.steps

    def forward(self, batch):
        noise = self.config.model.noise * random.random() * self.training
        return self.layers(torch.tensor([[len(row.story.text.split()[-1]) + noise] for row in batch]))

    def losses(self, batch):
        targets = torch.tensor([self.labels.index(row.label) for row in batch])
        return {"answer": nn.functional.cross_entropy(self(batch), targets)}

    def predict(self, batch):
        return [dsrlm.Prediction(self.labels[best]) for best in self(batch).argmax(1)]

class Label(dsrlm.PartSettings):
    label: str = "ahead"

@dsrlm.register_metric("share", settings=Label)
def share(evaluation):
    return sum(p.label == evaluation.config.metric.label for p in evaluation.predictions) / len(evaluation.rows)
"""
QUEUE = {"data.task": "queue", "model.kind": "length", "train.threads": 1, "optim.head_lr": 0.1, "train.epochs": 20}


def plugin(folder, source, name="idea.py"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(source)
    return {"plugins": [str(folder / name)]}


def fit(config, out):
    return dsrlm.fit(config, out, verbose=False)


def test_a_loss_is_set_logged_and_acts_and_exists_only_where_it_is_named(tmp_path):
    named = plugin(tmp_path, MASS)
    off, on = (fit(GRAPH | named | {"loss.rule_mass": weight}, tmp_path / str(weight)) for weight in (0, 5))
    assert "loss/rule_mass" not in off.metrics and on.metrics["loss/rule_mass"] > 0
    assert sum(weight for _, weight in on.rules) < sum(weight for _, weight in off.rules) / 2
    assert off.rules == fit(GRAPH, tmp_path / "without").rules
    with pytest.raises(dsrlm.UserError, match=r"loss\.rule_mass is not a setting"):
        fit(GRAPH | {"loss.rule_mass": 1}, tmp_path / "unnamed")


def test_a_task_a_model_and_a_metric_have_their_own_settings_and_the_model_loads(tmp_path):
    (tmp_path / "queue.dsr").write_text("relation ahead, behind\n")
    config = plugin(tmp_path, OTHER_PARTS) | QUEUE | {"data.lines": 30, "metric.label": "nobody"}
    model = fit(config, tmp_path / "out")
    assert (model.metrics["test/accuracy"], model.metrics["test/share"], model.metrics["val/share"]) == (1, 0, 0)
    stored = json.loads((tmp_path / "out/run.json").read_text())["settings"]
    assert {"data.lines": 30, "model.noise": 0.1, "metric.label": "nobody"}.items() <= stored.items()
    assert not {"data.path", "model.backbone", "loss.w1", "optim.lm_lr"} & stored.keys()

    (tmp_path / "idea.py").unlink()
    (tmp_path / "queue.dsr").unlink()
    loaded = dsrlm.load(tmp_path / "out", trust_plugins=True)
    assert loaded.predict("[Al] has [Bo] behind.", "Al", "Bo").relation == "behind"


def test_a_plugins_buffers_frozen_weights_and_random_draws_resume_exactly(tmp_path):
    (tmp_path / "queue.dsr").write_text("relation ahead, behind\n")
    config = build_config(plugin(tmp_path, OTHER_PARTS) | QUEUE | {"train.epochs": 2})
    whole, resumed = (Trainer(config, data.load(config).dataset) for _ in range(2))
    while not whole.finished:
        whole.advance()
    while not resumed.finished:
        resumed.advance()
        saved, resumed = checkpoint.dump(resumed.checkpoint()), Trainer(config, data.load(config).dataset)
        resumed.restore(checkpoint.load(saved))
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.rank": 8}, "model.rank has no effect here: model.extractor is mlp"),
        ({"model.extractor": "bilinear", "model.rank": 0}, "model.rank is 0, but must be greater than or equal to 1"),
        ({"model.extractor": "bilinear", "model.rank": "8"}, "must be a valid integer"),
        ({"model.extractor": "bilinear", "model.hidden": 8}, "bilinear, which does not list it under uses"),
        ({"model.extractor": "bilinaer"}, "Did you mean bilinear"),
        ({"model.kind": "classifier", "loss.fact_entropy": 1}, "no effect here: model.kind is classifier"),
        ({"model.backbone": "none", "model.extractor": "bilinear"}, "no effect here: the model reads the true graph"),
    ],
)
def test_a_plugins_settings_are_checked_as_ours_are(settings, message):
    with pytest.raises(dsrlm.UserError, match=message):
        build_config({"plugins": [str(ROOT / "examples/plugin/idea.py")], **settings})


def test_a_loss_can_stand_in_for_the_answers_own(tmp_path):
    source = MASS.replace("step.rule_weights", "step.answers")
    config = build_config(plugin(tmp_path, source) | GRAPH | {"loss.w1": 0, "loss.rule_mass": 1})
    assert "reasoner.provenance" in effective(config)
    rehearse(config)


LOSS = "import dsrlm\n\n@dsrlm.register_loss('mine', weight=1.0)\ndef mine(step):\n    return {}\n"
EXTRACTOR = """import dsrlm

@dsrlm.register_extractor("mine")
class Mine(dsrlm.Extractor):
    def {}(self, pairs):
        return pairs.names
"""


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("import dsrlm\n\ndef (:\n", 3, "SyntaxError"),
        ("import dsrlm\nimport nowhere_to_be_found\n", 2, "ModuleNotFoundError"),
        ("import sys\nsys.exit(0)\n", 2, "SystemExit"),
        ("import dsrlm\n\n@dsrlm.register_loss\ndef mine(step): ...\n", 3, "needs a name"),
        ("import dsrlm\n\n@dsrlm.register_loss('anchor')\ndef mine(step): ...\n", 3, "already registered"),
        ("import dsrlm\n\n@dsrlm.register_loss('w1')\ndef mine(step): ...\n", 3, "already a setting"),
        ("import dsrlm\n\n@dsrlm.register_loss('a', weight=-1)\ndef mine(step): ...\n", 3, "a weight of 0 or more"),
        ("import dsrlm\n\n@dsrlm.register_loss('a', uses=['loss.w3'])\ndef mine(step): ...\n", 3, "loss.w3"),
        ("import dsrlm\n\n@dsrlm.register_model('a')\nclass Mine: ...\n", 3, "subclass of dsrlm.Model"),
        ("import dsrlm\n\n@dsrlm.register_metric('a')\ndef mine(e):\n    return float('nan')\n", 3, "finite number"),
        (LOSS.format("step.fact.sum()"), 5, "AttributeError"),
        (LOSS.format("step.facts"), 3, "a tensor of one number"),
        (LOSS.format("step.facts.sum().item()"), 3, "gave a float"),
        (LOSS.format("step.facts.sum().detach()"), 3, "no gradient"),
        (LOSS.format("step.facts.log().sum()"), 3, "the loss is -inf"),
        (LOSS.format("0").replace("(step)", "(step, config)"), 3, r"must take the arguments \(step\)"),
        (LOSS.format("step.facts.exp().add_(1).sum()"), 3, "inplace operation"),
        ("import dsrlm, torch\n\ndsrlm.register_loss('a')(torch.nn.Linear(1, 1))", 3, "must be a function"),
        (EXTRACTOR.format("logits"), 3, r"must be \[pair, relation\]"),
        (EXTRACTOR.format("logit"), 3, "lacks the method logits"),
    ],
)
def test_a_mistake_is_shown_with_its_file_and_line(tmp_path, source, line, message):
    extractor = {"model.extractor": "mine"} if "Extractor" in source else {}
    with pytest.raises(dsrlm.UserError, match=message) as raised:
        rehearse(build_config(plugin(tmp_path, source) | TINY | extractor))
    assert f"idea.py, line {line}" in str(raised.value)


def test_a_loss_that_stays_0_with_no_gradient_is_refused_and_a_warm_up_is_not(tmp_path):
    idle = plugin(tmp_path, LOSS.format("(step.facts * (1 - step.facts)).sum()"))
    with pytest.raises(dsrlm.PluginError, match="no gradient"):
        fit(GRAPH | idle, tmp_path / "idle")
    late = "step.rule_weights.sum() if step.model.step_number >= step.model.steps - 1 else step.facts.new_zeros(())"
    fit(GRAPH | plugin(tmp_path, LOSS.format(late)) | {"train.validations": 8}, tmp_path / "late")


SHARING = """import dsrlm, pydantic

class Band(dsrlm.PartSettings):
    low: float = 0.0
    high: float = 1.0

    @pydantic.model_validator(mode="after")
    def check(self):
        assert self.low <= self.high, "low is above high"
        return self

class Percent(dsrlm.PartSettings):
    percent: float = 0.0
    check = pydantic.field_validator("percent")(lambda value: value / 100)

dsrlm.register_loss("a", settings=Band)(lambda step: 0)
dsrlm.register_loss("b", settings=Band)(lambda step: 0)
dsrlm.register_loss("c", settings=Percent)(lambda step: 0)
"""


def test_losses_share_settings_whose_validators_see_the_whole_config_and_change_nothing(tmp_path):
    named = plugin(tmp_path, SHARING)
    config = build_config(named | {"loss.b": 1, "loss.low": 2, "loss.high": 3})
    assert effective(config)["loss.low"] == schema_of(config.registry.source).check_value("loss.low", 2)
    with pytest.raises(dsrlm.UserError, match="low is above high"):
        build_config(named | {"loss.a": 1, "loss.low": 2})
    with pytest.raises(dsrlm.PluginError, match="changes a setting"):
        build_config(named | {"loss.c": 1, "loss.percent": 20})


SUBCLASS = """import dsrlm, torch

@dsrlm.register_model("mine", like="dsr", uses={})
class Mine(dsrlm.DsrLm):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.own, self.rows = torch.nn.Parameter(torch.ones(())), len(dataset.train)

    def losses(self, batch):
        return super().losses(batch) | dict(own=self.own.square())
"""


def test_a_subclass_of_dsr_lm_learns_its_own_weights_at_a_logged_rate_and_loads_as_it_was(tmp_path):
    config = GRAPH | {"model.kind": "mine"}
    with pytest.raises(dsrlm.PluginError, match=r"optim\.head_lr has no effect"):
        fit(config | plugin(tmp_path, SUBCLASS.format([])), tmp_path / "unlisted")
    config |= plugin(tmp_path, SUBCLASS.format(["optim.head_lr", "optim.schedule"])) | {"optim.head_lr": 0.1}
    trained, loaded = fit(config, tmp_path / "out").module, dsrlm.load(tmp_path / "out", trust_plugins=True).module
    assert loaded.own == trained.own < 0.9 and loaded.rows == trained.rows > 0


def test_each_training_runs_its_plugin_afresh(tmp_path):
    source = "import torch\ntorch.manual_seed(0)\nCALLS = []\n" + LOSS.format(
        "CALLS.append(1) or len(CALLS) * step.rule_weights.sum()"
    )
    before = torch.get_rng_state()
    first, second = (fit(GRAPH | plugin(tmp_path, source), tmp_path / name).metrics for name in "ab")
    assert first == second and torch.equal(torch.get_rng_state(), before)


def test_a_helper_elsewhere_on_the_path_is_stored_and_one_found_at_run_time_is_refused(tmp_path, monkeypatch):
    plugin(tmp_path, "K = 1\n", "project/common/util.py")
    plugin(tmp_path, "", "hidden/found_late.py")
    monkeypatch.syspath_prepend(tmp_path / "project")
    source = read_source(plugin(tmp_path, "import numpy\nfrom common.util import K\n", "ideas/idea.py")["plugins"])
    assert [file.name for file in source.files] == ["common/util.py", "idea.py"]
    for importing in ("import found_late", "late = importlib.import_module('found_late')"):
        late = f"import importlib, sys\nsys.path.append({str(tmp_path / 'hidden')!r})\n{importing}\n"
        with monkeypatch.context() as patch, pytest.raises(dsrlm.UserError, match="found only at run time"):
            patch.setattr(sys, "path", list(sys.path))
            patch.delitem(sys.modules, "found_late", raising=False)
            build_config(plugin(tmp_path, late))


def test_a_part_that_no_config_names_is_refused_with_the_remedy(tmp_path):
    dsrlm.register_loss("from_a_cell")(lambda step: step.facts.sum())
    with pytest.raises(dsrlm.UserError, match="%%writefile"):
        fit(GRAPH | {"loss.from_a_cell": 1}, tmp_path)


def test_an_edit_to_a_plugin_or_its_helper_is_seen_in_the_same_process(tmp_path):
    source = MASS.replace("    return ", "    from lab.scale import SCALE\n    return SCALE * ")
    config = plugin(tmp_path, source) | GRAPH | {"loss.rule_mass": 1e-9}
    plugin(tmp_path, "SCALE = 1", "lab/scale.py")
    before = fit(config, tmp_path / "before").metrics["loss/rule_mass"]
    (tmp_path / "idea.py").write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    assert fit(config, tmp_path / "before").metrics["loss/rule_mass"] == before

    plugin(tmp_path, "SCALE = 2", "lab/scale.py")
    with pytest.raises(dsrlm.UserError, match=r"changed: plugin lab/scale\.py"):
        fit(config, tmp_path / "before")
    assert fit(config, tmp_path / "after").metrics["loss/rule_mass"] == pytest.approx(2 * before, rel=1e-3)


def test_accepting_changed_code_does_not_accept_a_new_loss(tmp_path):
    fit(GRAPH, tmp_path / "out")
    with pytest.raises(dsrlm.UserError, match=r"loss\.rule_mass: 0\.0 -> 1\.0"):
        dsrlm.fit(GRAPH | plugin(tmp_path, MASS) | {"loss.rule_mass": 1}, tmp_path / "out", accept_changed_code=True)


def test_an_importable_module_travels_with_its_package(tmp_path, monkeypatch):
    plugin(tmp_path, "from . import shared\n", "site-packages/lab/__init__.py")
    plugin(tmp_path, "NAME = 'rule_mass'\n", "site-packages/lab/shared.py")
    plugin(tmp_path, "", "site-packages/another.py")
    source = "import lab.shared\n" + MASS.replace('"rule_mass"', "lab.shared.NAME") + "    import another\n"
    plugin(tmp_path, source, "site-packages/lab/ideas.py")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    shipped = read_source(["lab.ideas"])
    shutil.rmtree(tmp_path / "site-packages")
    assert [file.name for file in shipped.files] == ["lab/__init__.py", "lab/ideas.py", "lab/shared.py"]
    assert "loss.rule_mass" in schema_of(shipped).defaults


def test_a_sent_model_runs_its_plugin_only_with_permission(tmp_path):
    ran = tmp_path / "ran"
    source = f"open({str(ran)!r}, 'w').close()\n{(ROOT / 'examples/plugin/idea.py').read_text()}"
    trained = fit(plugin(tmp_path, source) | TINY | {"model.extractor": "bilinear"}, tmp_path / "out")
    sent = (tmp_path / "out").rename(tmp_path / "sent")
    ran.unlink()
    question = ("[Ann] met her son [Bob]. [Bob] met his son [Cy].", "--query", "Ann", "Cy")
    assert "--trust-plugins" in run("dsrlm.predict", sent, *question, code=2) and not ran.exists()
    (tmp_path / "idea.py").unlink()
    answer = trained.predict(question[0], "Ann", "Cy")
    assert run("dsrlm.predict", sent, *question, "--trust-plugins").strip() == str(answer) and ran.exists()

    (sent / "plugins/idea.py").write_text(source + "# more\n")
    with pytest.raises(dsrlm.UserError, match="damaged"):
        dsrlm.load(sent, trust_plugins=True)


def test_fit_leaves_the_callers_process_as_it_was_and_sees_edited_data(tmp_path, monkeypatch):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return dict(os.environ), handlers, torch.get_num_threads(), torch.get_rng_state().tolist(), random.getstate()

    monkeypatch.delenv("TOKENIZERS_PARALLELISM")
    torch.set_num_threads(2)
    shutil.copytree(ROOT / "examples/workplace", tmp_path / "mine")
    settings = {"model": {"backbone": "none"}, "train.threads": 1}
    before = state()
    model = dsrlm.fit(tmp_path / "mine/config.yaml", tmp_path / "out", settings=settings)
    assert dsrlm.fit(model.config, tmp_path / "again").metrics == dsrlm.load(tmp_path / "out").metrics
    assert state() == before

    rows = tmp_path / "mine/test.jsonl"
    rows.write_text(rows.read_text().partition("\n")[2])
    with pytest.raises(dsrlm.UserError, match="the test rows changed"):
        dsrlm.fit(model.config, tmp_path / "out")


def test_a_config_object_is_taken_and_a_baseline_answers(tmp_path):
    config = dsrlm.Config(data={"path": "generated", "rows": 200, "eval_rows": 4}, model={"kind": "majority"})
    fit(config, tmp_path)
    answer = dsrlm.load(tmp_path).predict("[Ann] met [Bob].", "Ann", "Bob")
    assert (answer.proof, answer.entities) == (None, ("Ann", "Bob")) and answer.relation in str(answer)


def test_a_loaded_model_has_the_config_that_trained_it_though_its_files_are_gone(tmp_path):
    rules = tmp_path / "rules.csv"
    rules.write_text("r1,r2,r3,weight\nson,son,grandson,1\n")
    trained = fit(GRAPH | {"rules.init": "file", "rules.file": rules}, tmp_path / "out")
    rules.unlink()
    loaded = dsrlm.load(tmp_path / "out")
    assert (loaded.config.rules, loaded.rules) == (trained.config.rules, trained.rules)


def test_a_loss_on_facts_is_not_blamed_for_a_resume_in_the_rules_turn():
    settings = {"plugins": [str(ROOT / "examples/plugin/idea.py")], "loss.fact_entropy": 0.1}
    config = build_config(TINY | settings | {"optim.toggle_period": 1, "train.validations": 100})
    first, resumed = (Trainer(config, data.load(config).dataset) for _ in range(2))
    assert first.advance().step == 1
    resumed.restore(first.checkpoint())
    report = resumed.advance()
    assert report.step == 2 and report.metrics["loss/fact_entropy"] > 0
