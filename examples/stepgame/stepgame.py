"""StepGame (Shi, Zhang and Lipani, AAAI 2022) as a task. `data.path` holds the authors' train.jsonl and test.jsonl."""

import json
import random
import re
from collections import defaultdict
from pathlib import Path

import dsrlm

AGENT = re.compile(r"\b[A-Z]\b")
MOST_FOR_VALIDATION = 0.2


@dsrlm.register_task("stepgame", uses=["data.path", "data.rows", "data.eval_rows"])
class StepGame(dsrlm.Task):
    program_file = Path(__file__).parent / "stepgame.dsr"
    # A step is stated within one sentence, the queried pair may be one step apart, and no word names a step.
    defaults = {"model.window": 1, "model.reach": 0, "model.direct_fact": True, "loss.anchor": 0.0}

    def load(self, data):
        """For each k, `data.eval_rows` of the training file's rows validate, and `data.rows` others train."""
        by_k = defaultdict(list)
        for number, row in read(Path(data.path, "train.jsonl")):
            by_k[row["k_hop"]].append((number, row))
        train, val = [], []
        for rows in by_k.values():
            random.Random(data.seed).shuffle(rows)
            cut = min(data.eval_rows, int(MOST_FOR_VALIDATION * len(rows)))
            val += [self.example(*row) for row in rows[:cut]]
            train += [self.example(*row) for row in rows[cut : cut + data.rows]]
        program = self.program(data)
        return dsrlm.Dataset(program, program.answers, train, val)

    def load_test(self, data):
        path = Path(data.path)  # dsrlm.evaluate may be given one file
        return dsrlm.TestSet([self.example(*row) for row in read(path if path.is_file() else path / "test.jsonl")])

    def find_entities(self, text):
        text = " ".join(text.replace("[", "").replace("]", "").split())
        return dsrlm.Story.from_spans(text, [match.span() for match in AGENT.finditer(text)])

    def example(self, number, row):
        # "The relation of the agent A to the agent B" asks what A is to B.
        obj, subject = AGENT.findall(row["question"])
        # One of the authors' templates names one agent twice, and so the other not at all.
        story = self.find_entities(" ".join(row["story"])).including(subject, obj)
        return dsrlm.Example(str(number), int(row["k_hop"]), story, story.pair(subject, obj), row["label"])


def read(path):
    if not path.is_file():
        raise dsrlm.UserError(f"there is no file {path}. Set data.path to a folder with train.jsonl and test.jsonl.")
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    return enumerate(map(json.loads, lines), start=1)
