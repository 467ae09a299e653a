"""Results that cannot be compared are never ranked, pooled, paired or resumed."""

import json
import os
import shutil

import pytest

from benchmarks.cluster import step_hook
from tests.helpers import GRAPH_BASE, GRAPH_SWEEP, ROOT, flip_a_bit, mlflow_runs, read_csv, run

FLAG = "--accept-changed-code"
GRAPH_CONFIG = "data: {task: custom, path: data, program: data/program.dsr}\nmodel: {backbone: none}\n"
FILES_SPEC = """name: files
base:
  data: {task: custom, path: data, program: data/program.dsr}
  model: {backbone: encoder}
  train: {epochs: 1, validations: 1}
seeds: 1
arms:
  hub: {model.backbone: someone/encoder}
  file: {rules.init: file, rules.file: rules.csv}
"""
OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def drop_first_line(path):
    path.write_text(path.read_text().partition("\n")[2])


def publish(project, model, commit):
    """As a download would leave it in the Hugging Face cache."""
    cached = project / "cache/models--someone--encoder"
    shutil.copytree(model, cached / "snapshots" / commit)
    (cached / "refs").mkdir(exist_ok=True)
    (cached / "refs/main").write_text(commit)


def ablate(project, *options, code=0):
    env = os.environ | {"HF_HUB_CACHE": str(project / "cache"), "HF_HUB_OFFLINE": "1"}
    return run("harness.ablate", "spec.yaml", *options, cwd=project, env=env, code=code)


@pytest.fixture(scope="module")
def original(tmp_path_factory, tiny):
    project = tmp_path_factory.mktemp("files")
    shutil.copytree(ROOT / "examples/workplace", project / "data")
    shutil.copytree(tiny["bert"], project / "encoder")
    publish(project, tiny["bert"], OLD_COMMIT)
    (project / "rules.csv").write_text("r1,r2,r3,weight\nteammate,boss,boss,1\n")
    (project / "spec.yaml").write_text(FILES_SPEC)
    ablate(project)
    return project


@pytest.fixture
def project(original, tmp_path):
    """A copy, so every path has changed."""
    return shutil.copytree(original, tmp_path / "moved")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: flip_a_bit(p / "encoder/model.safetensors"), "the content of model.backbone changed"),
        (lambda p: edit(p / "rules.csv", ",1", ",0.5"), "the content of rules.file changed"),
        (lambda p: edit(p / "data/program.dsr", "exclusive", ""), "the program changed"),
        (lambda p: drop_first_line(p / "data/train.jsonl"), "the training rows changed"),
        (lambda p: drop_first_line(p / "data/val.jsonl"), "the validation rows changed"),
        (lambda p: drop_first_line(p / "data/test.jsonl"), "the test rows changed"),
        (lambda p: edit(p / "spec.yaml", "backbone: encoder", "backbone: bilstm"), "-> bilstm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_changed_content_is_refused_even_with_the_flag_for_code(project, change, message):
    change(project)
    assert message in ablate(project, "--seeds", 2, FLAG, code=2)
    assert not (project / "runs/files/base/seed-1").exists()


def test_an_arm_that_is_left_out_is_checked_too(project):
    edit(project / "rules.csv", ",1", ",0.5")
    assert "the arm file" in ablate(project, "--arms", "hub", "--dry-run", code=2)


def test_a_hub_models_revision_counts_and_can_be_named(project, tiny):
    publish(project, tiny["deberta"], NEW_COMMIT)
    assert f"NAME@{OLD_COMMIT}" in ablate(project, "--seeds", 2, code=2)
    # Its trained model still reads with the revision that it was trained with.
    env = os.environ | {"HF_HUB_CACHE": str(project / "cache"), "HF_HUB_OFFLINE": "1"}
    story = ("[Ann] met their boss [Bob].", "--query", "Ann", "Bob")
    assert "Bob" in run("dsrlm.predict", "runs/files/hub/seed-0", *story, cwd=project, env=env)
    edit(project / "spec.yaml", "someone/encoder", f"someone/encoder@{OLD_COMMIT}")
    ablate(project, "--seeds", 2, "--dry-run")


def test_comments_layout_and_places_do_not_count(project):
    program = project / "data/program.dsr"
    program.write_text("# A new comment\n\n" + program.read_text())
    (project / "rules.csv").write_bytes(b"\xef\xbb\xbfR1,R2,R3,Weight\r\n\r\nteammate, boss, boss, 1.0\r\n")
    (project / "data/val.jsonl").write_text("\n" + (project / "data/val.jsonl").read_text())
    (project / "encoder/README.md").write_text("A card")
    ablate(project, "--seeds", 2, "--dry-run")


def test_a_model_is_not_read_with_another_tokenizer(project):
    config = project / "runs/files/base/seed-0/config.yaml"
    backbone = next(line for line in config.read_text().splitlines() if "backbone" in line)
    edit(config, backbone, f"  backbone: {project / 'encoder'}")
    edit(project / "encoder/tokenizer.json", '"lowercase": true', '"lowercase": false')
    story = ("[Ann] met their boss [Bob].", "--query", "Ann", "Bob")
    assert "not the one that the model was trained with" in run("dsrlm.predict", config.parent, *story, code=2)


def test_changed_code_is_refused_by_name_and_one_flag_accepts_it(tmp_path):
    shutil.copytree(ROOT / "dsrlm", tmp_path / "code/dsrlm")
    shutil.copytree(ROOT / "examples/workplace", tmp_path / "data")
    (tmp_path / "config.yaml").write_text(GRAPH_CONFIG)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "code")}

    def final(*options, code=0):
        return run("harness.final", "config.yaml", "--out", "out", *options, cwd=tmp_path, env=env, code=code)

    final("--seeds", 1)
    edit(tmp_path / "code/dsrlm/models/dsr/rules.py", "LEAST_WEIGHT = 1e-6", "LEAST_WEIGHT = 0.5")
    assert "changed: dsrlm/models/dsr/rules.py)" in final("--seeds", 2, code=2)
    assert "versions of the code" not in final("--seeds", 1)
    final("--seeds", 2, FLAG)
    first, second = read_csv(tmp_path / "out/report/code.csv")
    assert list(first.values())[1:] == ["", "seed 0"]
    assert list(second.values())[1:] == ["changed: dsrlm/models/dsr/rules.py", "seed 1"]
    assert "2 versions of the code" in (tmp_path / "out/report.html").read_text()
    final("--seeds", 3, "--dry-run")


def test_a_file_that_changes_while_a_sweep_runs_stops_it(tmp_path):
    (tmp_path / "spec.yaml").write_text(GRAPH_SWEEP)
    rules = tmp_path / "rules.csv"
    rules.write_text("r1,r2,r3,weight\nson,son,grandson,1\n")
    edited = rules.read_text().replace(",1", ",0")
    hook = f"def before_step(config, step):\n    step or open({str(rules)!r}, 'r+').write({edited!r})"
    options = ("--trials", 6, "--set", "rules.init=file", "--set", "rules.file=rules.csv")
    env = os.environ | step_hook(tmp_path / "hook", hook)
    output = run("harness.sweep", "spec.yaml", *options, cwd=tmp_path, env=env, code=2)
    assert "while this command ran, the content of rules.file changed" in output


@pytest.mark.parametrize("space", ["data.seed: [0, 1]", "data.eval_rows: {low: 4, high: 9}"])
def test_a_search_never_varies_the_validation_rows(tmp_path, space):
    (tmp_path / "spec.yaml").write_text(f"{GRAPH_SWEEP}  {space}")
    output = run("harness.sweep", "spec.yaml", "--trials", 1, cwd=tmp_path, code=2)
    assert f"{space.partition(':')[0]} changes the validation rows" in output


def test_a_search_may_vary_the_data_only_if_its_rows_allow(tmp_path):
    for name in ("one", "two"):
        shutil.copytree(ROOT / "examples/workplace", tmp_path / name)
    base = "base: {data: {task: custom, program: one/program.dsr}, model: {backbone: none}}"
    (tmp_path / "spec.yaml").write_text(f"name: two\n{base}\nspace: {{data.path: [one, two]}}")
    drop_first_line(tmp_path / "two/train.jsonl")
    run("harness.sweep", "spec.yaml", "--dry-run", cwd=tmp_path)
    for split, rows in (("test", "test rows"), ("val", "validation rows")):
        drop_first_line(tmp_path / f"two/{split}.jsonl")
        assert f"data.path changes the {rows}" in run("harness.sweep", "spec.yaml", cwd=tmp_path, code=2)


def test_a_training_is_not_passed_off_as_one_on_other_rows_or_settings(tmp_path):
    shutil.copytree(ROOT / "examples/workplace", tmp_path / "data")
    (tmp_path / "config.yaml").write_text(GRAPH_CONFIG)
    train = ("dsrlm.train", "config.yaml", "--out", "out")
    run(*train, cwd=tmp_path)
    edit(tmp_path / "out/config.yaml", "epochs: 2.0", "epochs: 9.0")
    drop_first_line(tmp_path / "data/test.jsonl")
    output = run("dsrlm.train", "out/config.yaml", "--out", "out", cwd=tmp_path, code=2)
    assert "the test rows changed" in output and "train.epochs: 2.0 -> 9.0" in output
    assert "holds other files" in run(*train[:-1], "data", cwd=tmp_path, code=2)


def test_every_arm_is_checked_at_every_point_of_the_bases_search(tmp_path):
    (tmp_path / "spec.yaml").write_text("name: a\nspace: {model.reach: [1, 3]}\narms: {short: {model.window: 3}}")
    output = run("harness.ablate", "spec.yaml", cwd=tmp_path, code=2)
    assert "arms: short: where the base's search chooses model.reach=3: model.reach (3) must be less" in output


ARMS_SPEC = f"""name: arms{GRAPH_BASE}
space: {{optim.rule_lr: [1e-6, 0.05]}}
arms:
  idle: {{optim.rule_lr: 0.05}}
  stuck: {{optim.rule_lr: 1e-6}}
  brittle: {{optim.rule_lr: 2e-6}}
  slow, too: {{optim.rule_lr: 3e-6}}
seeds: 4
"""
ONE_SEED_DIVERGES = """
def before_step(config, step):
    if config.optim.rule_lr == 2e-6 and config.train.seed == 3:
        raise FloatingPointError("the loss is nan")
"""


@pytest.fixture(scope="module")
def ablated(tmp_path_factory):
    work = tmp_path_factory.mktemp("arms")
    (work / "spec.yaml").write_text(ARMS_SPEC)
    env = os.environ | step_hook(work / "hook", ONE_SEED_DIVERGES)
    return work, run("harness.ablate", "spec.yaml", cwd=work, env=env)


def arms_in(work):
    return {row["arm"]: row for row in read_csv(work / "runs/arms/arms.csv")}


def test_an_arm_that_the_search_made_equal_to_the_base_has_no_effect(ablated):
    work, output = ablated
    assert "No effect, being equal to the base as its search set it: idle." in output
    assert "Not shown to differ" not in output and not (work / "runs/arms/idle").exists()


def test_the_seeds_that_survived_give_no_verdict(ablated):
    work, output = ablated
    assert "No verdict, as a seed on either side diverged or failed: brittle" in output
    assert (arms_in(work)["brittle"]["seeds"], arms_in(work)["brittle"]["p_value"]) == ("3", "")
    assert float(arms_in(work)["stuck"]["p_value"]) < 0.05


def test_a_removed_arm_leaves_the_report_and_the_family_but_keeps_its_files(ablated, tmp_path):
    work = shutil.copytree(ablated[0], tmp_path / "copy")
    before = arms_in(work)
    (work / "spec.yaml").write_text("".join(x for x in ARMS_SPEC.splitlines(True) if x[2:6] not in ("brit", "slow")))
    assert "brittle" not in run("harness.ablate", "spec.yaml", cwd=work)
    assert list(arms_in(work)) == ["base", "idle", "stuck"]
    assert [row["term"].split()[0] for row in read_csv(work / "runs/arms/effects.csv")] == ["idle", "stuck"]
    assert "brittle" not in (work / "runs/arms/report.html").read_text()
    assert json.loads((work / "runs/arms/brittle/seed-0/metrics.json").read_text())

    (work / "spec.yaml").write_text(ARMS_SPEC)
    run("harness.ablate", "spec.yaml", "--arms", "stuck, slow, too", cwd=work)
    assert arms_in(work) == before


def test_deleted_and_damaged_trainings_are_trained_again(ablated, tmp_path):
    work = shutil.copytree(ablated[0], tmp_path / "copy", ignore=shutil.ignore_patterns("mlflow.db"))
    before, out = arms_in(work), work / "runs/arms"
    shutil.rmtree(out / "stuck")
    drop_first_line(out / "base/seed-0/predictions.csv")
    shutil.copytree(out / "brittle/seed-1", out / "base/seed-1", dirs_exist_ok=True)
    (out / "base/seed-2/weights.safetensors").unlink()  # for room, which is no damage
    (out / "record.sqlite").write_bytes(b"not a database" * 100)
    output = run("harness.ablate", "spec.yaml", cwd=work)
    assert output.count("so it starts again") == 6 and "stuck, seed 3: its folder is missing" in output
    assert "rebuilt" in output and arms_in(work) == before
    assert mlflow_runs(work)[1]["seed-0/stuck"].info.status == "FINISHED"


def test_the_digests_that_stored_studies_hold_stay_the_same(original):
    """If one changes, every stored study is refused: that takes a new format, and a migration."""
    stored = json.loads((original / "runs/files/hub/seed-0/run.json").read_text())["identity"]
    assert stored == {
        "the training rows": "ddf1bf859facaabe",
        "the validation rows": "d16db7fa1a193c5c",
        "the test rows": "5113a789a4027923",
        "the program": "301d1f4d1fe514d9",
        "model.backbone": f"revision {OLD_COMMIT}",
    }
