"""MLflow's faults, through the commands. A finished study's command starts no Ray and only syncs, so most are quick."""

import base64
import contextlib
import http.server
import json
import os
import re
import shutil
import socket
import sqlite3
import statistics
import threading
import time
import urllib.parse

import pytest
from mlflow import MlflowClient

from benchmarks.cluster import free_port, wait_for
from dsrlm.utils.redaction import redact
from tests.browser import mlflow_server
from tests.helpers import GRAPH_BASE, GRAPH_SWEEP, mlflow_runs, read_csv, run, start

# The first trial learns next to nothing, so a second one takes the lead.
SWEEP = GRAPH_SWEEP + "start_from: [{optim.rule_lr: 0.001}, {optim.rule_lr: 0.05}]\nsearch: {pruner: none}\n"
ABLATION = f"name: arms{GRAPH_BASE}arms:\n  given: {{rules.source: given}}\n"
PASSWORD = "s3cr@t/Zq7#x:y"
ENCODED = urllib.parse.quote(PASSWORD, safe="")
SWEEP_KEYS = {"root", "trial-0/base", "reference-0/majority", "reference-0/names-only"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A project with a sweep of one trial in `out`, and its mlflow.db."""
    project = tmp_path_factory.mktemp("original")
    (project / "sweep.yaml").write_text(SWEEP)
    assert not lines_about_mlflow(sweep(project))
    return project


@pytest.fixture
def project(original, tmp_path):
    return shutil.copytree(original, tmp_path / "project")


def sweep_command(out="out", trials=1):
    return "harness.sweep", "sweep.yaml", "--out", out, "--trials", trials


def sweep(project, out="out", trials=1, **variables):
    output = run(*sweep_command(out, trials), cwd=project, env=os.environ | variables)
    assert "Traceback" not in output
    return output


def lines_about_mlflow(output):
    return [line for line in output.splitlines() if re.search(r"MLflow|mlflow\.\w+\.", line)]


def client_of(project):
    return MlflowClient(f"sqlite:///{project}/mlflow.db")


def ids(runs):
    return {key: logged.info.run_id for key, logged in runs.items()}


def history(client, logged, name):
    return sorted((point.step, point.value) for point in client.get_metric_history(logged.info.run_id, name))


def artifacts(client, logged):
    return {file.path for file in client.list_artifacts(logged.info.run_id)}


def sql(database, statement, *values):
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def assert_whole(runs, out, keys=SWEEP_KEYS):
    """Every run is there, under the one parent, with the numbers that the study's files have."""
    assert set(runs) == keys
    root = runs["root"]
    assert {logged.info.status for logged in runs.values()} == {"FINISHED"}
    assert {logged.data.tags["mlflow.parentRunId"] for logged in runs.values() if logged is not root} == {
        root.info.run_id
    }
    assert root.data.metrics["test/accuracy"] == json.loads((out / "best/metrics.json").read_text())["test/accuracy"]
    for row in read_csv(out / "trials.csv"):
        trial = runs[f"trial-{row['trial']}/base"].data
        assert (trial.metrics["score"], trial.params["optim.rule_lr"]) == (float(row["score"]), row["optim.rule_lr"])


def assert_no_secret(output, folder):
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for secret in ("s3cr", "Zq7", base64.b64encode(f"ann:{PASSWORD}".encode()).decode()):
        assert secret not in output
        assert not [path for path, content in files.items() if secret.encode() in content]


@pytest.fixture
def silent_port():
    """It takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def gateway():
    """Answers with the status that the path starts with, and echoes the login as careless servers do."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            header = self.headers["Authorization"]
            body = json.dumps({"message": f"{header.split()[1]} is {base64.b64decode(header.split()[1]).decode()}"})
            self.send_response(int(self.path.split("/")[1]))
            self.end_headers()
            self.wfile.write(body.encode() if "json" in self.path else f"<p>{body}</p>".encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://ann:{ENCODED}@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at http://ann:p@ss/w#r:d@host:5000/api failed", "at http://***@host:5000/api failed"),
        ("'postgresql+psycopg2://ann:p%40ss@db/runs'", "'postgresql+psycopg2://***@db/runs'"),
        ("https://t0ken@example.org/x and mysql://a:12/b@db", "https://***@example.org/x and mysql://***@db"),
        ("https://ann@example.org:pw@host", "https://***@host"),
        ("mysql://db/runs?user=ann&password=a#b&ssl=1", "mysql://db/runs?user=ann&password=***&ssl=1"),
        ("(https://host/?token=abc).", "(https://host/?token=***)."),
        ("mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Dabc", "mssql+pyodbc:///?odbc_connect=***"),
        ("DRIVER={ODBC 18};UID=ann;PWD={a;b c};Encrypt=yes", "DRIVER={ODBC 18};UID=ann;PWD=***;Encrypt=yes"),
        ("host=db password='a b' user=ann", "host=db password='***' user=ann"),
        ("{'user': 'ann', 'password': 'abc'}", "{'user': 'ann', 'password': '***'}"),
        ("HF_TOKEN=abc python -m x --api-key def --set a=1", "HF_TOKEN=*** python -m x --api-key *** --set a=1"),
        ("Authorization: Bearer abc, or Basic YW5uOmFiYw==", "Authorization: Bearer ***, or Basic ***"),
        ("s3://b/k?X-Amz-Signature=0a1b&v=2", "s3://b/k?X-Amz-Signature=***&v=2"),
        (f"bad login hf_{'aB3' * 11}", "bad login ***"),
    ],
)
def test_a_secret_is_known_by_its_place(text, shown):
    assert redact(text) == redact(shown) == shown


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, PASSWORD) for name in ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "DATABRICKS_TOKEN")),
        *((name, PASSWORD) for name in ("HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID", "PGPASSWORD")),
        ("MLFLOW_TRACKING_URI", f"http://ann:{PASSWORD}@host"),
        ("MLFLOW_TRACKING_URI", f"ann:{PASSWORD}@host:5000"),
        ("MLFLOW_TRACKING_URI", f"https://{ENCODED}@host"),
        ("MLFLOW_TRACKING_URI", f"mysql://db/runs?password={ENCODED}"),
        ("MLFLOW_TRACKING_URI", "mssql:///?odbc_connect=" + urllib.parse.quote_plus(f"UID=ann;PWD={PASSWORD};A=b")),
        ("HTTPS_PROXY", f"http://ann:{ENCODED}@proxy"),
    ],
)
def test_a_secret_is_known_by_its_value_however_it_is_echoed(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    twice, basic = urllib.parse.quote(ENCODED), base64.b64encode(f"bo:{PASSWORD}".encode()).decode()
    for echo in (PASSWORD, ENCODED, ENCODED.lower(), urllib.parse.quote(PASSWORD), twice, basic):
        assert redact(f"refused {echo} today") == "refused *** today"


def test_ordinary_text_and_paths_stay(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://mlflow:mlflow@db/runs")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "graph")
    monkeypatch.setenv("PGPASSWORD", "1234")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    text = f"""mlflow ui --backend-store-uri sqlite:////home/ann@lab/mlflow.db in {os.getcwd()}, PWD=/home/ann
        runs/graph/best.yaml graphs 0.1234 hf://datasets/clutrr@main http://localhost:5000/user/ann@lab.org/
        ssh://git@example.org/x ann@lab.org hits@1 pad_token=[PAD] max_tokens=5 load(name, token=token) false
        Basic settings. The bearer of a password: none. Unexpected token: 'then', line 3"""
    assert redact(text) == text
    assert redact("wrong: graph, 1234.") == "wrong: ***, ***."


def test_an_error_that_waiting_will_not_mend_stops_the_command_before_a_trial(project, gateway):
    shutil.copy(project / "mlflow.db", project / "old.db")
    sql(project / "old.db", "UPDATE alembic_version SET version_num = 'bd07f7e963c5'")
    sql(project / "old.db", "DROP TABLE webhook_events")  # without a table, MLflow would migrate it unasked
    old = (project / "old.db").read_bytes()
    (project / "notes.db").write_text("Not a database. " * 100)
    cases = {
        "file:./mlruns": ("plain files", "sqlite:///mlflow.db"),
        "sqlite:///old.db": ("schema is older", "mlflow db upgrade"),
        "sqlite:///notes.db": ("not a database", "Move that file away"),
        "sqlite:///file:mlflow.db?mode=ro&uri=true": ("readonly", "writable"),
        f"mysql+pymysql://ann:{ENCODED}@127.0.0.1:{free_port()}/runs": ("pymysql", "Install"),
        "postgresql://ann:s3cr@localhost/Zq7@127.0.0.1/runs": ("password ends", "percent-encode"),
        f"htp://ann:{PASSWORD}@127.0.0.1": ("scheme", "http(s)://"),
        f"{gateway}/401/json": ("401", "MLFLOW_TRACKING_TOKEN"),
        f"{gateway}/403": ("403", "MLFLOW_TRACKING_TOKEN"),
    }
    commands = [
        start(*sweep_command(f"new-{number}"), cwd=project, env=os.environ | {"MLFLOW_TRACKING_URI": uri})
        for number, uri in enumerate(cases)
    ]
    outputs = [command.communicate(timeout=300)[0] for command in commands]
    for command, output, (cause, remedy) in zip(commands, outputs, cases.values(), strict=True):
        assert command.returncode == 2 and "Traceback" not in output, output
        assert cause in output.splitlines()[-1] and remedy in output.splitlines()[-1]
    assert_no_secret("".join(outputs), project)
    assert not list(project.glob("new-*/trials")) and not (project / "mlruns").exists()
    assert (project / "old.db").read_bytes() == old


def test_an_outage_is_one_line_and_no_long_wait(project, gateway, silent_port):
    shutil.copytree(project / "out", project / "other")
    outages = {"out": f"{gateway}/503", "other": f"http://ann:{ENCODED}@127.0.0.1:{silent_port}"}
    environment, began = os.environ | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "1"}, time.monotonic()
    commands = [
        start(*sweep_command(out), cwd=project, env=environment | {"MLFLOW_TRACKING_URI": uri})
        for out, uri in outages.items()
    ]
    for command in commands:
        output = command.communicate(timeout=300)[0]
        [line] = lines_about_mlflow(output)
        assert command.returncode == 0 and "not up to date" in line
        assert "  open http://127.0.0.1:" in output and "#/experiments" not in output
        assert_no_secret(output, project)
    assert time.monotonic() - began < 90


def test_a_server_gets_the_runs_in_the_experiment_that_the_environment_names(project):
    port = free_port()
    address = f"127.0.0.1:{port}"
    with mlflow_server(project, port):
        client, before = mlflow_runs(f"http://{address}")
        client.delete_experiment(before["root"].info.experiment_id)
        scripts_run = client.create_run("0").info.run_id
        output = sweep(
            project,
            MLFLOW_TRACKING_URI=f"http://ann:{ENCODED}@{address}",
            MLFLOW_EXPERIMENT_NAME="/Users/ann/kinship",
            MLFLOW_RUN_ID=scripts_run,
            MLFLOW_ACTIVE_MODEL_ID="m-gone",
            MLFLOW_ENABLE_ASYNC_LOGGING="true",
        )
        untouched = client.get_run(scripts_run)
        assert (untouched.info.status, untouched.data.metrics, untouched.data.params) == ("RUNNING", {}, {})
        client.delete_run(scripts_run)
        runs = mlflow_runs(f"http://{address}")[1]
        assert_whole(runs, project / "out")
        assert client.get_experiment(runs["root"].info.experiment_id).name == "/Users/ann/kinship"
        assert "report.html" in artifacts(client, runs["root"])
        link = re.search(rf"  open http://{address}/#/experiments/(\d+)/runs\?viewStateShareKey=(\w+)\n", output)
        assert f"mlflow.sharedViewState.{link[2]}" in client.get_experiment(link[1]).tags
        assert not lines_about_mlflow(output)
        assert_no_secret(output, project)


def test_params_and_metrics_arrive_when_artifacts_hang(project, silent_port):
    client = client_of(project)
    client.delete_experiment(client.get_experiment_by_name("graph").experiment_id)
    experiment = client.create_experiment("hanging", f"http://127.0.0.1:{silent_port}/artifacts")
    [line] = lines_about_mlflow(sweep(project, MLFLOW_EXPERIMENT_ID=experiment, MLFLOW_HTTP_REQUEST_TIMEOUT="3"))
    runs = mlflow_runs(project)[1]
    assert_whole(runs, project / "out")
    assert "cannot store artifacts" in line and runs["root"].info.experiment_id == experiment
    assert "mlflow.note.content" not in client.get_experiment(experiment).tags  # no link to rules that are not there


def test_a_deleted_experiment_is_replaced_and_unwritable_artifacts_are_filled_in_later(project):
    client = client_of(project)
    client.delete_experiment(client.get_experiment_by_name("graph").experiment_id)
    shutil.rmtree(project / "mlartifacts")
    (project / "mlartifacts").write_text("a file in the folder's place")
    repair, trouble = lines_about_mlflow(sweep(project))
    assert "graph (2)" in repair and "cannot store artifacts" in trouble
    before = mlflow_runs(project)[1]
    assert_whole(before, project / "out")

    (project / "mlartifacts").unlink()
    assert not lines_about_mlflow(sweep(project))
    runs = mlflow_runs(project)[1]
    assert ids(runs) == ids(before)
    assert "report.html" in artifacts(client, runs["root"])
    assert artifacts(client, runs["trial-0/base"]) == {"rules.json", "rules.txt"}
    assert len(history(client, runs["root"], "test/accuracy")) == 1


def test_deleted_runs_are_logged_again_in_a_copied_project(project, original):
    client, before = mlflow_runs(project)
    for key in ("root", "reference-0/majority"):
        client.delete_run(before[key].info.run_id)
    files = set(original.rglob("*"))
    [line] = lines_about_mlflow(sweep(project))
    runs = mlflow_runs(project)[1]
    assert_whole(runs, project / "out")
    assert "deleted" in line and ids(runs)["trial-0/base"] == ids(before)["trial-0/base"]
    assert set(original.rglob("*")) == files


def test_a_moved_study_keeps_its_runs_and_a_copy_gets_its_own(project, original, tmp_path):
    # As if the study had run here, since the other tests need the original where it is.
    for table, path in (("experiments", "artifact_location"), ("runs", "artifact_uri"), ("tags", "value")):
        sql(project / "mlflow.db", f"UPDATE {table} SET {path} = replace({path}, ?, ?)", str(original), str(project))
    before = mlflow_runs(project)[1]
    # As 0.1.0 left them: the study has noted nothing, and no run says what it has uploaded.
    sql(project / "out/record.sqlite", "UPDATE record SET value = json_remove(value, '$.tracking')")
    sql(project / "mlflow.db", "DELETE FROM tags WHERE key = 'uploaded'")
    renamed = project.rename(tmp_path / "renamed")
    (renamed / "out").rename(renamed / "moved")
    assert not lines_about_mlflow(sweep(renamed, "moved"))
    client, runs = mlflow_runs(renamed)
    assert ids(runs) == ids(before) and runs["root"].data.tags["folder"] == str(renamed / "moved")
    assert not project.exists() and "report.html" in artifacts(client, runs["root"])
    steps = [step for step, _ in history(client, runs["trial-0/base"], "val/accuracy")]
    assert len(steps) == len(set(steps)) == 4

    shutil.copytree(renamed / "moved", renamed / "copy")
    assert not lines_about_mlflow(sweep(renamed, "copy"))
    for logged in runs.values():
        assert client.get_run(logged.info.run_id).to_dictionary() == logged.to_dictionary()
    others = client.search_runs([runs["root"].info.experiment_id], f"tags.study != '{runs['root'].data.tags['study']}'")
    assert_whole({logged.data.tags["key"]: logged for logged in others}, renamed / "copy")


def test_the_parent_shows_only_the_new_winner(project):
    client, before = mlflow_runs(project)
    client.set_tag(before["root"].info.run_id, "mlflow.note.content", "For table 2")
    assert not lines_about_mlflow(sweep(project, trials=2))
    runs = mlflow_runs(project)[1]
    assert_whole(runs, project / "out", SWEEP_KEYS | {"trial-1/base"})
    root, tested = runs["root"], json.loads((project / "out/best/metrics.json").read_text())
    assert (before["root"].data.tags["winner"], root.data.tags["winner"]) == ("0", "1")
    assert history(client, root, "test/accuracy_by_k") == [(k, tested[f"test/accuracy_k{k}"]) for k in range(2, 11)]
    assert root.data.tags["mlflow.note.content"] == "For table 2"
    beaten = runs["trial-0/base"]
    assert "test all" in before["trial-0/base"].data.tags and beaten.info.run_name == "trial-0 rule_lr=0.001"
    assert not [name for name in (*beaten.data.metrics, *beaten.data.tags) if name.startswith("test")]
    [link] = re.findall(
        r"runs/(\w+)/artifacts", client.get_experiment(root.info.experiment_id).tags["mlflow.note.content"]
    )
    assert link == root.info.run_id


def test_a_database_deleted_in_mid_study_is_made_again_and_arms_follow_the_record(tmp_path):
    (tmp_path / "arms.yaml").write_text(ABLATION)
    command = ("harness.ablate", "arms.yaml", "--out", "out", "--seeds")
    store, record = tmp_path / "mlflow.db", tmp_path / "out/record.sqlite"
    driver = start(*command, 2, cwd=tmp_path)
    wait_for(lambda: store.exists() and sql(store, "SELECT 1 FROM tags WHERE value = 'arm/given'"))
    store.unlink()
    output = driver.communicate(timeout=300)[0]
    [line] = lines_about_mlflow(output)
    assert driver.returncode == 0 and "deleted" in line and "Traceback" not in output
    client, whole = mlflow_runs(tmp_path)
    scores = [json.loads((tmp_path / f"out/base/seed-{n}/metrics.json").read_text())["test/accuracy"] for n in (0, 1)]
    assert scores[0] != scores[1]
    assert whole["arm/base"].data.metrics["test/accuracy"] == pytest.approx(statistics.fmean(scores))
    intact = record.read_bytes()

    def change(key, **fields):
        [(job,)] = sql(record, "SELECT value FROM record WHERE key = ?", key)
        sql(record, "UPDATE record SET value = ? WHERE key = ?", json.dumps(json.loads(job) | fields), key)

    # An arm is removed, and a seed that started again has diverged before its first report.
    (tmp_path / "arms.yaml").write_text(ABLATION.replace("given:", "other:"))
    now, note = time.time(), f"Traceback\nnot finite at https://ann:{ENCODED}@host"
    change("seed-1/base", state="diverged", started=now, updated=now, reports=[], metrics={}, note=note)
    assert not lines_about_mlflow(run(*command, 2, "--arms", "base", cwd=tmp_path))
    runs = mlflow_runs(tmp_path)[1]
    assert set(runs) == {key for key in whole if "given" not in key}
    seed, arm = runs["seed-1/base"], runs["arm/base"]
    assert (seed.info.status, seed.data.metrics, seed.info.start_time) == ("FAILED", {}, int(now * 1000))
    assert seed.data.tags["error"] == "not finite at https://***@host"
    assert (arm.data.tags["seeds"], arm.data.tags["seeds_left_out"]) == ("1", "seed 1 (diverged)")
    assert history(client, arm, "test/accuracy") == [(0, scores[0])]

    # The arm returns, and the mean has a second seed again.
    record.write_bytes(intact)
    (tmp_path / "arms.yaml").write_text(ABLATION)
    assert not lines_about_mlflow(run(*command, 2, cwd=tmp_path))
    runs = mlflow_runs(tmp_path)[1]
    assert {key: logged.data.metrics for key, logged in runs.items()} == {
        key: logged.data.metrics for key, logged in whole.items()
    }
    assert "seeds_left_out" not in runs["arm/base"].data.tags
    for key in ("seed-0/base", "seed-1/base"):
        assert runs[key].data.tags["mlflow.parentRunId"] == runs["arm/base"].info.run_id
