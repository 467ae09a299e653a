"""Time and peak memory of whole commands on large inputs, each in a process of its own under a cap on memory."""

import argparse
import itertools
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import dsrlm
from benchmarks.domains import DOMAINS
from benchmarks.starter import write_table

CAP_BYTES = 8 << 30
GRAPH, TEXT, LSTM = "model.backbone=none", "model.backbone=auto", "model.backbone=bilstm"
BASELINES = ("classifier", "attention", "lstm", "relation_network", "mac")


class Training(NamedTuple):
    """One step on chains whose relations compose by addition, then validation, test and explanation."""

    settings: str
    entities: int
    stories: int = 16
    relations: int = 20
    characters: int = 0  # the chain is told again and again up to this length
    statements: str = "learn composite"
    evaluated: int = 1  # stories in validation, and in the test
    evaluated_entities: int | None = None  # where those differ from the training stories'

    def command(self, folder: Path) -> list[str]:
        names = ", ".join(f"r{number}" for number in range(self.relations))
        (folder / "program.dsr").write_text(f"relation {names}\nexclusive\n{self.statements}\n")
        (folder / "config.yaml").write_text(
            "data: {task: custom, path: ., program: program.dsr}\ntrain: {epochs: 1, validations: 1, threads: 1}\n"
        )
        rng = random.Random(0)
        for split, count in (("train", self.stories), ("val", self.evaluated), ("test", self.evaluated)):
            sized = self if split == "train" else self._replace(entities=self.evaluated_entities or self.entities)
            rows = (json.dumps(sized.row(f"{split[:2]}{number}x", rng)) + "\n" for number in range(count))
            (folder / f"{split}.jsonl").write_text("".join(rows))
        settings = [part for setting in self.settings.split() for part in ("--set", setting)]
        return ["dsrlm.train", "config.yaml", "--out", "out", *settings]

    def row(self, stem: str, rng: random.Random) -> dict[str, object]:
        steps = [rng.randrange(self.relations) for _ in range(self.entities - 1)]
        facts = [(f"r{r}", f"{stem}{place}", f"{stem}{place + 1}") for place, r in enumerate(steps)]
        once = "".join(f"[{a}]'s {r} is [{b}]. " for r, a, b in facts)
        story = once * max(1, self.characters // len(once.replace("[", "").replace("]", "")))
        query, label = (facts[0][1], facts[-1][2]), f"r{sum(steps) % self.relations}"
        return {"k": len(steps), "story": story, "query": query, "label": label, "facts": facts}


class Reasoning(NamedTuple):
    """One chain for dsrlm.reason, with a rule for every pair of relations."""

    provenance: str
    entities: int
    relations: int

    def command(self, folder: Path) -> list[str]:
        count, rng = self.relations, random.Random(0)
        case = {
            "name": "chain",
            "entities": self.entities,
            "relations": count,
            "facts": [(rng.randrange(count), place, place + 1, 0.9) for place in range(self.entities - 1)],
            "rules": [(a, b, (a + b) % count, 0.9) for a, b in itertools.product(range(count), repeat=2)],
            "question": (0, self.entities - 1),
        }
        (folder / "cases.json").write_text(json.dumps([case]))
        return ["dsrlm.reason", "cases.json", "--provenance", self.provenance]


def addition(relations: int, count: int, rule: str = "composite(r{}, r{}, r{})") -> str:
    pairs = itertools.islice(itertools.product(range(relations), repeat=2), count)
    return "\n".join(f"0.5 :: {rule.format(a, b, (a + b) % relations)}" for a, b in pairs)


def by(provenance: str) -> str:
    return f"reasoner.provenance={provenance} reasoner.eval_provenance={provenance}"


TABLE = addition(20, 400)
THREE_ATOMS = addition(20, 100, "r{2}(A, B) :- r{0}(A, C), r{1}(D, B), r0(C, D), A != B")
FOUR_VARIABLES = "constraint r0(A, B), r1(B, C), r2(C, D), A != D -> r3(A, D)"


class Answering(NamedTuple):
    """A file of stories of 1 to 3 sentences with ever new names, for a model that another process has trained."""

    name: str
    rows: int

    def command(self, folder: Path) -> list[str]:
        dsrlm.init_project(write_table(folder / "mine.csv", DOMAINS["routes"], (1, 2), 500, 0), folder)
        train = ["dsrlm.train", "config.yaml", "--out", "run", "--set", "train.steps=100", "--set", "train.threads=1"]
        subprocess.run([sys.executable, "-m", *train], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        write_table(folder / "other.csv", DOMAINS["routes"], (1, 2), self.rows, 1)
        data = ["other.csv"] if self.name == "evaluate" else ["--file", "other.csv", "--json"]
        return [f"dsrlm.{self.name}", "run", *data]


CASES: dict[str, Training | Reasoning | Answering] = {
    "sum-60": Training(GRAPH, 60),
    "sum-60-text": Training(TEXT, 60, evaluated_entities=3),
    "sum-200": Training(GRAPH, 200, stories=1, evaluated_entities=3),
    **{
        f"{name}-200": Training(f"{GRAPH} {by(name)}", 200, stories=1, statements=TABLE)
        for name in ("max", "minmax", "topk")
    },
    "max-200-text": Training(f"{LSTM} {by('max')}", 200, statements=addition(20, 20)),
    "topk-200-text": Training(f"{TEXT} {by('topk')}", 200),
    "three-atoms": Training(GRAPH, 30, stories=2, statements=THREE_ATOMS),
    "constraint": Training(f"{LSTM} {by('max')}", 60, stories=4, statements=f"{TABLE}\n{FOUR_VARIABLES}"),
    "learn-100": Training(GRAPH, 3, relations=100),
    "learn-200": Training(GRAPH, 3, relations=200),
    "listed-200": Training(GRAPH, 11, relations=200, statements=addition(200, 8000)),
    "long-text": Training(TEXT, 4, stories=2, characters=50_000),
    "long-bilstm": Training(LSTM, 4, stories=4, characters=50_000),
    **{kind: Training(f"{LSTM} model.kind={kind}", 200, stories=2, characters=50_000) for kind in BASELINES},
    "gat": Training("model.kind=gat", 200),
    **{f"reason-{name}": Reasoning(name, 200, 256) for name in ("max", "minmax", "topk", "sum")},
    "reason-sum-30": Reasoning("sum", 30, 20),
    **{f"{name}-{rows}": Answering(name, rows) for name in ("evaluate", "predict") for rows in (5000, 100_000)},
}


def measure(case: Training | Reasoning | Answering) -> tuple[int, float, float, str]:
    """The exit code, CPU seconds, peak resident MiB, and any error."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            [sys.executable, "-m", *case.command(Path(folder))],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent), "OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            stderr=errors,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES)),
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        message = errors.read().strip().rpartition("\n")[2] if process.returncode else ""
    return process.returncode, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, message


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.limits", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {', '.join(CASES)} (default: all)")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    print("case              exit  seconds  peak MiB")
    for name in names:
        code, seconds, peak, message = measure(CASES[name])
        print(f"{name:<18}{code:4}  {seconds:7.1f}  {peak:8.0f}  {message}", flush=True)


if __name__ == "__main__":
    main()
