"""Everything that is refused, or understood, before Ray starts."""

import functools
import json
import re
import sys
from pathlib import Path

import pytest

from dsrlm.config.settings import dump_config
from dsrlm.plugins.loading import read_config
from dsrlm.utils.errors import UserError
from harness.spec.ablation import plan_ablation
from harness.spec.planning import plan_sweep, planner
from harness.spec.resources import Node, Resources, slots
from harness.spec.schema import AblationSpec, SweepSpec
from tests.helpers import DEFAULTS, GRAPH_SWEEP, ROOT, build, run

CPU, GPU = [Node(2, 0)], [Node(8, 2)]
SPACE = "space: {loss.w2: [0.1, 1]}"


def plan_of(path, capacity=CPU, overrides=None, only=()):
    ablation = any(part in path.read_text(encoding="utf-8") for part in ("arms:", "grid:"))
    schema, plan = (AblationSpec, functools.partial(plan_ablation, only=only)) if ablation else (SweepSpec, plan_sweep)
    return planner(schema, path, {}, plan, overrides or {})(capacity)


@pytest.fixture
def spec(tmp_path):
    def write(text):
        (tmp_path / "spec.yaml").write_bytes(f"\ufeffname: mine\n\n{text}\n".replace("\n", "\r\n").encode())
        return tmp_path / "spec.yaml"

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("spaec: {loss.w2: [1]}", "spaec is not a known key. Did you mean space"),
        (f"{SPACE}\nsearch: {{trails: 3}}", "search.trails .* Did you mean trials"),
        (f"{SPACE}\nsearch: {{trials: 0}}", "search.trials is 0"),
        (f"{SPACE}\n{SPACE}", "duplicate key"),
        ("space: {}", "space is empty"),
        ("space: 2026-02-30", "not valid YAML"),
        ("space: {loss.w2: {low: 0.1, high: 1, step: 0.1, log: true}}", "a log range takes no step"),
        ("space: {train.batch_size: {low: 1, high: 9, step: 1.5}}", "step must be a whole number"),
        ("space: {loss.w2: {low: 0, high: 1, step: 2}}", "at most high minus low"),
        ("space: {loss.w2: {low: 0, high: 1, step: 0.5}}\nstart_from: [{loss.w2: 0.2}]", "outside its space"),
        ("space: {loss.w2: [0, 1], loss: {w2: [1, 2]}}", "stands twice"),
        ("space: {loss: {parameters: {w2: [1, 2]}}}", "leave out parameters"),
        ("space: {train.batch_size: 'range(8, 32, 8)'}", "low: 8, high: 32, step: 8"),
        ("space: {lr: [0.1, 1]}", "optim.lm_lr, optim.head_lr or optim.rule_lr"),
        (f"{SPACE}\nbase: {{data.path: '${{root}}/data'}}", "Nothing is interpolated"),
        (f"{SPACE}\nbase: {{epochs: 2}}", "Did you mean train.epochs"),
        ("arms: {a: {loss.w2: 0, space: {loss.w2: [1, 2]}}}", "loss.w2 would do nothing"),
        ("space: {train.seed: [1, 2]}\narms: {a: {loss.w2: 0}}", "train.seed has no effect"),
        ("base: {train.seed: 7}\nseeds: [1, 2]\narms: {a: {loss.w2: 0}}", "train.seed has no effect"),
        ("space: {rules.samples: [150, 1000]}", "only 728 rules"),
        ("space: {loss.distractor: [0, 1]}\nbase: {model.reach: 0}", "no effect where model.reach is 0"),
        ("space: {loss.w3: [1]}", "loss.w3 is not a setting. Did you mean"),
        ("space: {loss.w2: []}", "one or more different values"),
        ("space: {loss.w2: [1, true]}", "loss.w2 is True"),
        ("space: {loss.w2: 0.1}", "belongs under base"),
        ("space: {loss.w2: {low: 1, high: 0.1}}", "low below high"),
        ("space: {loss.w2: {low: 0, high: 1, log: true}}", "low above 0"),
        ("space: {loss.w2: {low: -1, high: 1}}", "greater than or equal to 0"),
        ("space: {loss.w2: {low: 0, high: .inf}}", "high"),
        ("space: {rules.samples: {low: 1.5, high: 9}}", "valid integer"),
        ("space: {model.window: [2, 8]}", "model.reach .* less than model.window"),
        ("space: {reasoner.k: [1, 2]}", "reasoner.k has no effect where no provenance is topk"),
        ("space: {reasoner.provenance: [sum, topk], reasoner.k: [1, 2]}", "give it a when"),
        ("space: {reasoner.k: {low: 1, high: 3, when: {reasoner.provenance: topk}}}", "when must name"),
        (f"{SPACE}\nbase: {{reasoner: {{k: 5}}}}", "reasoner.k has no effect"),
        (f"{SPACE}\nbase: {{model: {{backbone: none}}}}", "loss.w2 has no effect"),
        (f"{SPACE}\nbase: {{train: {{epochs: ten}}}}", "train.epochs is 'ten'"),
        (f"{SPACE}\nbase: {{train.epochs: 1, train: {{epochs: 2}}}}", "set twice"),
        (f"{SPACE}\nbase: {{rules: {{filter: no}}}}", "valid boolean"),
        (f"{SPACE}\nbase: {{data: {{path: 523348e6}}}}", "Put it in quotes"),
        (f"{SPACE}\nstart_from: [{{loss.w2: 5}}]", "outside its space"),
        (f"{SPACE}\nstart_from: [{{loss.w1: 1}}]", "loss.w1 is not in the space"),
        (f"{SPACE}\nresources: {{gpus: 1}}", "there is no GPU. Set it to 0"),
        (f"{SPACE}\nresources: {{cpus: 3}}", "no fitting node has over 2"),
        (f"{SPACE}\nwithout_gpu: {{resource: {{}}}}", "without_gpu: resource is not a known key"),
        ("arms: {same: {loss.w2: 0.1}}", "same: it equals the base"),
        ("arms: {idle: {model.backbone: none, loss.w2: 0}}", "idle: loss.w2 has no effect"),
        ("arms: {Base: {loss.w2: 0}}", "cannot name an arm"),
        ("arms: {a: {train.seed: 4}}", "the same for all arms"),
        ("arms: {a: {loss.w2: 0}}\nsearch: {trials: 3}", "only for arms with a space"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "nested aliases"),
        ("space: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_spec_is_refused_with_its_key(spec, text, message):
    with pytest.raises(UserError, match=f"(?s)spec.yaml.*{message}"):
        plan_of(spec(text))


def test_exponents_are_numbers_and_paths_follow_the_spec(spec, tmp_path):
    (tmp_path / "mes données").mkdir()
    [arm] = plan_of(spec("base: {data.path: mes données}\nspace: {optim.lm_lr: [1e-5, 1E-4]}")).arms
    assert arm.space["optim.lm_lr"].choices == (1e-5, 1e-4)
    assert arm.configs[0].data.path == str(tmp_path / "mes données")


def test_a_ranges_steps_are_the_decimals_that_a_person_would_write(spec):
    [arm] = plan_of(spec("space: {loss.w2: {low: 0, high: 0.75, step: 0.1}}")).arms
    assert arm.space["loss.w2"].values == [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]


def test_without_gpu_applies_only_without_one():
    for capacity, backbone, share in ((CPU, "MiniLM", Resources(1, 0)), (GPU, "roberta-base", Resources(1, 1))):
        plan = plan_of(ROOT / "search_spaces/clutrr.yaml", capacity)
        assert backbone in plan.arms[0].configs[0].model.backbone
        assert (plan.resources, plan.without_gpu, len(plan.arms[0].space)) == (share, capacity is CPU, 6)
    assert [slots(Resources(1, gpus), GPU) for gpus in (0, 0.3, 0.5, 1)] == [8, 6, 4, 2]


def test_set_cannot_name_a_searched_key(spec):
    with pytest.raises(UserError, match=r"--set loss.w2 would do nothing"):
        plan_of(spec(SPACE), overrides={"loss.w2": 1})


def test_an_arm_may_switch_off_a_part_whose_details_the_base_sets(spec):
    plan = plan_of(
        spec("base: {loss.w2: 0.5}\narms: {graph: {model.backbone: none}, other: {loss.w2: 0}}"), only=["graph"]
    )
    assert [arm.name for arm in plan.arms] == ["base", "graph"]
    assert "w2" not in dump_config(plan.arms[1].configs[0])


@pytest.mark.parametrize("path", sorted((ROOT / "search_spaces").glob("*.yaml")), ids=lambda path: path.stem)
@pytest.mark.parametrize("capacity", [CPU, GPU])
def test_every_shipped_file_is_valid(path, capacity, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("vectors.txt").write_text("a 1 2\n")
    if "\nname:" in path.read_text():
        assert plan_of(path, capacity).arms
    else:
        assert read_config(path).optim.toggle_period == 10


def test_a_config_survives_being_written(tmp_path):
    config = build({"data.path": "523348e6", "optim.lm_lr": 1e-5, "rules.samples": 9})
    (tmp_path / "config.yaml").write_text(dump_config(config))
    assert read_config(tmp_path / "config.yaml") == config
    (tmp_path / "config.yaml").write_text("version: 2")
    with pytest.raises(UserError, match="format version 2"):
        read_config(tmp_path / "config.yaml")


def test_a_dry_run_loads_neither_ray_nor_torch_and_writes_nothing(tmp_path):
    (tmp_path / "spec.yaml").write_text(GRAPH_SWEEP)
    env = {"PYTHONPROFILEIMPORTTIME": "1", "PATH": str(Path(sys.executable).parent)}
    output = run("harness.sweep", "spec.yaml", "--dry-run", cwd=tmp_path, env=env)
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "pydantic" in imported and not imported & {"ray", "torch", "mlflow", "transformers"}
    assert "optim.rule_lr: 0.001 to 0.1, log" in output
    assert [file.name for file in tmp_path.iterdir()] == ["spec.yaml"]


def test_a_mistake_ends_with_code_2_and_no_traceback(tmp_path):
    output = run("harness.sweep", "dmeo", cwd=tmp_path, code=2)
    assert "Did you mean demo?" in output and "Traceback" not in output


def test_the_manual_gives_each_setting_with_its_default():
    listed = re.findall(r"^\| `(\w+\.\w+)` \| `(.*?)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert dict(listed) == {key: json.dumps(value).strip('"') for key, value in DEFAULTS.items() if key != "plugins"}
