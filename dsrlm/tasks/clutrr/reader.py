"""CLUTRR's rows, in the original layout and in Hugging Face's."""

import re

from dsrlm.errors import UserError
from dsrlm.files import csv_rows
from dsrlm.tasks.base import Example
from dsrlm.tasks.clutrr.kinship import GENDERS, RELATIONS
from dsrlm.tasks.clutrr.source import csv_files
from dsrlm.tasks.story import Story

COLUMNS = ("id", "story", "query", "target", "task_name", "story_edges", "edge_types", "genders")


def read_split(location: str, split: str) -> list[Example]:
    rows = [row for source, text in csv_files(location, split).items() for row in parse_csv(text, source)]
    if not rows:
        raise UserError(f"the {split} files of {location} have no rows")
    # Hugging Face's validation.csv repeats rows of its train.csv.
    return list({(row.id, row.story.text): row for row in rows}.values()) if split == "train" else rows


def parse_csv(text: str, source: str) -> list[Example]:
    if re.search(r"^story,summary\s*$", text[:5000], re.MULTILINE):
        raise UserError(f"{source} is in CLUTRR's pre-release story/summary format, which has no query or label")
    examples = []
    for number, row in csv_rows(text, source, COLUMNS):
        try:
            examples.append(_example(row))
        except UserError as error:
            raise UserError(f"{source}, row {number}: {error}") from None
    return examples


def _example(row: dict[str, str]) -> Example:
    story = Story.from_brackets(row["story"])
    task = re.fullmatch(r"task_\d+\.(\d+)", row["task_name"].lower())
    if not task:
        raise UserError(f"task_name is {row['task_name']!r}, not one like task_1.3")
    query = [name.strip(" '\"") for name in row["query"].strip("()").split(",")]
    if len(query) != 2 or query[0] == query[1]:
        raise UserError(f"query is {row['query']!r}, not a pair like ('Ann', 'Bob')")

    # Edges number people in the order of this column.
    people = [
        (name.strip(), gender.strip().lower())
        for name, _, gender in (p.partition(":") for p in row["genders"].split(","))
    ]
    genders = dict(people)
    for name in story.entities:
        if genders.get(name) not in GENDERS:
            raise UserError(f"genders does not give {name} as male or female")
    edges = [(int(a), int(b)) for a, b in re.findall(r"\(\s*(\d+)\s*,\s*(\d+)\s*\)", row["story_edges"])]
    types = [_relation(word, "edge_types") for word in re.findall(r"[\w-]+", row["edge_types"])]
    if not 0 < len(types) <= len(edges) or max(map(max, edges)) >= len(people):
        raise UserError("story_edges, edge_types and genders do not agree in their lengths")
    return Example(
        id=row["id"],
        k=int(task[1]),
        story=story,
        query=(story.entity(query[0]), story.entity(query[1])),
        label=_relation(row.get("target_text", row["target"]), "the target"),
        # Noisy stories have more edges than types.
        facts=tuple(
            (story.entity(people[a][0]), story.entity(people[b][0]), relation)
            for (a, b), relation in zip(edges, types, strict=False)
        ),
        genders=tuple(genders[name] for name in story.entities),
    )


def _relation(word: str, column: str) -> str:
    if word.lower() not in RELATIONS:
        raise UserError(f"{column} has {word!r}, which is not one of CLUTRR's relations")
    return word.lower()
