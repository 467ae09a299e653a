"""Below a limit the work fits. Past one it is refused before it starts, with the setting that would make it fit."""

import re
import subprocess
import sys

import pytest
import torch

from benchmarks.limits import GRAPH, LSTM, TABLE, Reasoning, Training, addition, by, measure
from dsrlm.config.settings import parse_assignments
from dsrlm.models import lstm, pieces, transformer
from dsrlm.models.baselines import prompted, readers
from dsrlm.models.encoded import Encoded
from dsrlm.models.extractors import base as extractor
from dsrlm.models.extractors import windows
from dsrlm.plugins.loading import read_config
from dsrlm.reasoner.cases import Case, solve
from dsrlm.reasoner.parser import parse_program
from dsrlm.reasoner.program import Rule
from dsrlm.tasks.base import Example
from dsrlm.tasks.story import Story
from dsrlm.training.data import check_fits
from dsrlm.training.evaluation import predict_all
from dsrlm.training.trainer import Trainer
from dsrlm.utils.errors import UserError
from dsrlm.utils.process import forget_files
from tests.helpers import get_task, run, trainer_for


def load(folder, case, **more):
    case.command(folder)
    forget_files()  # as each call does
    config = read_config(folder / "config.yaml", parse_assignments(case.settings.split()) | more)
    task = get_task("custom")
    return config, task.dataset(config.data), task.load_test(config.data).rows


def test_stories_of_60_entities_train_with_sum_in_little_memory():
    """All the rounds of two stories take over 1.3 GB. benchmarks.limits has the batch of 16."""
    code, _, peak_mib, message = measure(Training(GRAPH, 60, stories=2, evaluated_entities=3))
    assert code == 0, message
    assert peak_mib < 1100


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Training(GRAPH, 3, relations=200), "8,000,000 rules; the limit is 1,000,000"),
        (Training(f"{GRAPH} rules.samples=9", 3, relations=200), "the limit is 1,000,000"),
        (Training(GRAPH, 200, relations=40), r"training row \d+: sum on 200 .* set reasoner.provenance to max"),
        (Training(f"{LSTM} reasoner.eval_provenance=topk", 200, stories=1), "set reasoner.eval_provenance to max"),
        (Training(f"{GRAPH} {by('topk')} reasoner.k=64", 3), "reasoner.k is 64; the limit is 63"),
        (Training(f"{LSTM} model.window=3000 model.reach=2999", 4, stories=1, characters=20_000), "Lower model.reach"),
        (Training(GRAPH, 201), "201 entities; the limit is 200"),
        (Reasoning("sum", 200, 60), "case chain: .* set --provenance to max"),
    ],
)
def test_what_cannot_fit_is_refused_before_any_work(tmp_path, case, message):
    output = run(*case.command(tmp_path), cwd=tmp_path, code=2)
    assert re.search(message, output), output
    assert "Traceback" not in output and not (tmp_path / "out").exists()


def test_the_check_imports_no_torch():
    code = "import sys, dsrlm.training.data, dsrlm; dsrlm.Config(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("case", "key", "pattern"),
    [
        (Training(f"{LSTM} train.batch_size=64", 200, stories=64), "train.batch_size", r"batch_size to (\d+)"),
        (Training(f"{GRAPH} {by('topk')} reasoner.k=60", 60), "reasoner.k", r"lower k to (\d+)"),
    ],
)
def test_the_suggested_value_is_the_largest_that_fits(tmp_path, case, key, pattern):
    with pytest.raises(UserError, match=pattern) as refusal:
        check_fits(*load(tmp_path, case))
    value = int(re.search(pattern, str(refusal.value))[1])
    check_fits(*load(tmp_path, case, **{key: value}))
    with pytest.raises(UserError, match=pattern):
        check_fits(*load(tmp_path, case, **{key: value + 1}))


def test_a_test_row_that_cannot_fit_is_found_before_training(tmp_path):
    config, dataset, _ = load(tmp_path, Training(f"{LSTM} reasoner.eval_provenance=topk", 3))
    check_fits(config, dataset, dataset.val)
    with pytest.raises(UserError, match="test row 1: topk on 200 entities"):
        check_fits(config, dataset, load(tmp_path, Training(LSTM, 200))[2])


@pytest.mark.parametrize("case", [Training(LSTM, 200), Training(LSTM, 4, characters=50_000)])
def test_a_default_batch_at_a_stated_limit_is_accepted(tmp_path, case):
    config, dataset, test_rows = load(tmp_path, case)
    check_fits(config, dataset, test_rows)
    assert len(dataset.train) == config.train.batch_size


def test_200_relations_train_with_listed_rules(tmp_path):
    case = Training(GRAPH, 4, stories=4, relations=200, statements=addition(200, 800))
    assert "test/accuracy" in run(*case.command(tmp_path), cwd=tmp_path)


def test_parsing_does_not_compare_each_rule_with_the_others(monkeypatch):
    comparisons = []
    monkeypatch.setattr(Rule, "__eq__", lambda *rules: comparisons.append(1) or tuple.__eq__(*rules), raising=False)
    names = ", ".join(f"r{number}" for number in range(100))
    assert len(parse_program(f"relation {names}\n{addition(100, 2000)}", "test").clauses) == 2000
    assert len(comparisons) < 2000


def test_a_line_that_expands_to_too_many_rules_is_refused():
    names = [f"r{number}" for number in range(101)]
    with pytest.raises(UserError, match="line 2: this makes 1,030,301 rules"):
        parse_program(f"relation {', '.join(names)}\ncomposite({', '.join(['|'.join(names)] * 3)})", "test")


def test_63_proofs_that_share_no_fact_are_counted():
    facts = [fact for middle in range(2, 65) for fact in ((0, 0, middle, 0.1), (1, middle, 1, 0.2))]
    case = Case(name="wide", entities=65, relations=256, facts=facts, rules=[(0, 1, 255, 0.5)], question=(0, 1))
    result = solve(case, "topk", 63, "native")
    assert result["p"] == pytest.approx([0] * 255 + [0.5 * (1 - 0.98**63)])
    assert result["grad"][255] == pytest.approx([0.1 * 0.98**62, 0.05 * 0.98**62] * 63 + [1 - 0.98**63])


def test_an_answer_of_zero_has_a_gradient_where_an_input_is_zero():
    facts = [(0, 0, 2, 0.5), (0, 2, 1, 0.5)]
    case = Case(name="off", entities=3, relations=3, facts=facts, rules=[(0, 0, 2, 0.0)], question=(0, 1))
    assert solve(case, "sum", 3, "native")["grad"] == [[0, 0, 0], [0, 0, 0], [0, 0, 0.25]]


def test_a_deep_proof_is_explained_and_a_repeated_part_is_shown_once(tmp_path):
    chain = [f"implies(r{number}, r{number + 1})" for number in range(1200)]
    statements = "\n".join([*chain, "r1201(A, B) :- r1200(A, B), r1200(A, B)"])
    config, dataset, _ = load(tmp_path, Training(GRAPH, 2, relations=1202, statements=statements))
    row = dataset.val[0]._replace(facts=((0, 1, "r0"),), hypothesis="r1201")
    lines = Trainer(config, dataset).model.eval().explain([row])[0].text.splitlines()
    assert len(lines) == 1204 and lines[-2].endswith("fact of the true graph") and lines[-1].endswith("as above")


@pytest.mark.parametrize("kind", ["dsr", "relation_network", "mac", "gat"])
def test_a_batch_in_pieces_has_the_same_losses_and_gradients(tiny, kind, monkeypatch):
    text = {} if kind == "gat" else {"model.backbone": tiny["bert"], "train.precision": "fp32"}
    trainer = trainer_for({"model.kind": kind, "model.hidden": 16} | text)
    model, batch = trainer.model, trainer.dataset.val[::6]

    def step():
        model.zero_grad()
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()) or t, lambda t: t):
            loss = sum(model.losses(batch).values())
        loss.backward()
        return sum(saved), loss, {name: p.grad for name, p in model.named_parameters() if p.grad is not None}

    whole = step()
    for module in (pieces, windows, extractor):
        monkeypatch.setattr(module, "PAIRS", 40)
    cut = step()
    torch.testing.assert_close(cut[1:], whole[1:], rtol=1e-3, atol=1e-4)
    assert cut[0] < whole[0]


def test_a_recomputed_pass_replays_its_dropout(tiny, monkeypatch):
    encoder = trainer_for({"model.backbone": tiny["bert"], "model.dropout": 0.3}).model.extractor.encoder

    def step():
        torch.manual_seed(0)
        encoder.zero_grad()
        passes = []
        with monkeypatch.context() as patch:
            read = encoder.backbone._read
            patch.setattr(encoder.backbone, "_read", lambda *arguments: passes.append(1) or read(*arguments))
            encoder(["her son left. " * 5]).states[..., 0].sum().backward()
        return len(passes), [p.grad for p in encoder.parameters() if p.requires_grad]

    kept = step()
    monkeypatch.setitem(transformer.KEPT_BYTES, "cpu", 0)
    recomputed = step()
    assert (kept[0], recomputed[0]) == (1, 2)
    torch.testing.assert_close(recomputed[1], kept[1])


def test_a_bilstm_reads_texts_alone_as_it_reads_them_packed(monkeypatch):
    torch.manual_seed(0)
    network, encoded = lstm.BiLstm(4, 3), Encoded(torch.randn(2, 5, 4), [[1, 2], [1, 2, 3, 4, 5]])
    packed = network(encoded).states
    monkeypatch.setattr(lstm, "PACKED_STEPS", 0)
    torch.testing.assert_close(network(encoded).states, packed)


def test_the_relation_network_is_the_mean_of_its_mlp_over_pairs():
    torch.manual_seed(0)
    network, objects, query = readers.RelationNetwork(8), torch.randn(5, 8), torch.randn(8)
    slow = torch.stack([network.relate(torch.cat([a, b, query])) for a in objects for b in objects]).mean(0)
    fast, weights = network._mean_relation(objects, query), list(network.parameters())
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(mean.square().sum(), weights) for mean in (fast, slow)))


def test_a_long_prompt_scores_its_labels_in_parts_or_is_refused(tiny, monkeypatch):
    trainer = trainer_for({"model.kind": "prompted", "model.backbone": tiny["t5"]})
    model, rows = trainer.model, trainer.dataset.val[:3]
    whole = model.predict(rows)
    monkeypatch.setattr(prompted, "CHARACTERS_AT_ONCE", 1000)
    assert model.predict(rows) == whole
    with pytest.raises(UserError, match="the limit is 4096"):
        model.predict([rows[0]._replace(story=Story.from_brackets("[A] met [B]. " * 1100), query=(0, 1))])


def test_large_stories_are_evaluated_apart_and_small_ones_together(tmp_path):
    config, dataset, _ = load(tmp_path, Training("model.kind=majority", 200, stories=3))
    small = load(tmp_path, Training("model.kind=majority", 5, stories=50))[1].train
    model, batches = Trainer(config, dataset).model, []
    model.predict = lambda batch: batches.append(len(batch)) or list(batch)
    rows = [*small, *dataset.train]
    assert predict_all(model, rows) == rows and batches == [50, 1, 1, 1]


@pytest.mark.parametrize("reach", [0, 2])
def test_pairs_are_counted_without_making_them(reach):
    story = Story.from_brackets("[A] met [B] and [C]. It rained. [D] left. [E] saw [F]. [G] slept.")
    assert windows.count_pairs(story, reach) == 2 * sum(len(w.pairs) for w in windows.cut([story], 3, reach, 1))


def test_prediction_refuses_a_story_with_too_many_pairs(tmp_path):
    config, dataset, _ = load(tmp_path, Training(LSTM, 3, statements=TABLE))
    crowded = Example("", 0, Story.from_brackets("[A] [B] " * 2000), (0, 1), "")
    with pytest.raises(UserError, match=r"15,996,000 pairs of mentions .* Split its sentences"):
        Trainer(config, dataset).model.eval().explain([crowded])
