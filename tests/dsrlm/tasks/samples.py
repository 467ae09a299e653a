"""Small invented datasets in each task's layout."""

import csv
import itertools
import json
import random

from dsrlm.tasks.clutrr.generator import generate
from dsrlm.tasks.clutrr.names import TRAINING_NAMES
from tests.helpers import ROOT

COLUMNS = ["id", "story", "query", "target", "task_name", "story_edges", "edge_types", "genders"]
FRAMES = ("[{b}] is [{a}]'s {r}.", "[{a}] greets {r} [{b}].", "[{b}], {r} of [{a}].")
PROGRAM = str(ROOT / "examples/workplace/program.dsr")


def clutrr_rows(k, count, tag, frames=FRAMES):
    """Stories from short templates, which have no rare phrase."""
    rng, rows = random.Random(f"{tag}/{k}"), []
    for number, example in enumerate(generate(k, count, TRAINING_NAMES, rng)):
        names = example.story.entities
        story = " ".join(rng.choice(frames).format(a=names[a], b=names[b], r=r) for a, b, r in example.facts)
        edges, types = [fact[:2] for fact in example.facts], [fact[2] for fact in example.facts]
        genders = ",".join(map(":".join, zip(names, example.genders, strict=True)))
        cells = [f"{tag}-{k}-{number}", story, example.queried_names, example.label, f"task_1.{k}", edges, types]
        rows.append([*map(str, cells), genders])
    return rows


def write_table(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([COLUMNS, *rows])


def write_clutrr(folder, train=(2, 3), test=(2, 3, 4), rows=60, **options):
    tasks = ",".join(f"1.{k}" for k in train)
    write_table(folder / f"{tasks}_train.csv", [row for k in train for row in clutrr_rows(k, rows, "train", **options)])
    for k in test:
        write_table(folder / f"1.{k}_test.csv", clutrr_rows(k, 12, "test", **options))
    return folder


def custom_rows(tag, count=12):
    return [
        {
            "k": 2,
            "story": f"[{a}]'s teammate is [{b}]. [{b}]'s boss is [{c}].",
            "query": [a, c],
            "label": "boss",
            "facts": [["teammate", a, b], ["boss", b, c]],
        }
        for a, b, c in ([f"{name}{tag}{number}" for name in "ABC"] for number in range(count))
    ]


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def write_custom(folder, **splits):
    for split in ("train", "val", "test"):
        write_lines(folder / f"{split}.jsonl", splits.get(split) or custom_rows(split))
    return folder


def write_dbpedia(folder):
    for depth, split in itertools.product(range(6), ("train", "val", "test")):
        name = f"Ann{depth}{split}"
        row = {
            "id": 1,
            "context": f"The child of {name} is Lucy.",
            "facts": f"child({name},Lucy).",
            "rule": "parent(A,B) :- child(B,A).",
            "rule_support": 0.9,
            "hypothesis": f"child({name},Lucy)",
            "output": True,
            "meta": f"rconc_depth_{depth}",
        }
        write_lines(folder / f"Depth_{depth}/{split}.jsonl", [row])
    return folder
