"""CLUTRR's rows: the generator's tables, Hugging Face's, and the JSON Lines of the generator's version 1.3."""

import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from dsrlm.tasks.base import Example
from dsrlm.tasks.clutrr.kinship import GENDERS, RELATIONS, SIBLINGS_IN_LAW
from dsrlm.tasks.schema import OpenRow
from dsrlm.tasks.story import Story
from dsrlm.utils.errors import UserError, in_context, parse_as
from dsrlm.utils.files import csv_rows, decode, json_objects

COLUMNS = ("story", "query", "target", "task_name", "story_edges", "edge_types", "genders")
SPELLINGS = {"neice": "niece"}
# Python's literals are matched, not parsed, so no cell can be too deep.
EDGE = re.compile(r"[(\[](\d{1,4}),(\d{1,4})[)\]]")
EDGES = re.compile(rf"\[?(?:{EDGE.pattern},?)+\]?")


class GraphRow(OpenRow):
    """A row of version 1.3, which numbers its people."""

    text_story: str
    query: tuple[str, str]
    descriptor: str  # the relations along the chain
    target_gender: str  # the answer, in the word for the person's gender
    named_edges: list[tuple[str, str, str]]
    name_map: dict[str, str]
    gender_map: dict[str, str]


def parse_file(path: Path, content: bytes) -> list[Example]:
    if path.suffix.lower() != ".jsonl":
        return parse_csv(decode(content, path), str(path))
    examples = []
    for number, fields in json_objects(io.BytesIO(content), path):
        with in_context(f"{path}, line {number}"):
            examples.append(_graph_example(parse_as(GraphRow, fields), f"{path.stem}-{number}"))
    return examples


def parse_csv(text: str, source: str) -> list[Example]:
    if re.search(r"^story,summary\s*$", text[:5000], re.MULTILINE):
        raise UserError(f"{source} is in CLUTRR's pre-release story/summary format, which has no query or label")
    examples = []
    for number, row in csv_rows(text, source, COLUMNS):
        with in_context(f"{source}, row {number}"):
            examples.append(_table_example(row, row.get("id") or f"{Path(source).stem}-{number}"))
    return examples


def _table_example(row: dict[str, str], row_id: str) -> Example:
    task = re.fullmatch(r"task_\d+\.([1-9]\d{0,3})", row["task_name"].lower())
    if not task:
        raise UserError(f"task_name is {row['task_name'][:100]!r}, not one like task_1.3")
    query = _items(row["query"])
    if len(query) != 2:
        raise UserError(f"query is {row['query'][:100]!r}, not a pair like ('Ann', 'Bob')")
    if not EDGES.fullmatch(cell := "".join(row["story_edges"].split())):
        raise UserError(f"story_edges is {row['story_edges'][:100]!r}, not a list like [(0, 1), (1, 2)]")
    edges = [(int(a), int(b)) for a, b in EDGE.findall(cell)]
    types = [_relation(word, "edge_types") for word in _items(row["edge_types"])]
    # Edges number people in the order of this column.
    people = [(name.strip(), gender) for name, _, gender in (p.partition(":") for p in row["genders"].split(","))]
    k = int(task[1])
    if not k <= len(types) <= len(edges) or max(map(max, edges)) >= len(people):
        raise UserError("task_name, story_edges, edge_types and genders do not agree in their lengths")
    # Noisy stories can have more edges than types.
    facts = [(people[a][0], people[b][0], relation) for (a, b), relation in zip(edges, types, strict=False)]
    label = _relation(row.get("target_text", row["target"]), "the target")
    return _example(row_id, k, Story.from_brackets(row["story"]), (query[0], query[1]), label, facts, dict(people))


def _graph_example(row: GraphRow, row_id: str) -> Example:
    if unnamed := [number for number in (*row.query, *row.gender_map) if number not in row.name_map]:
        raise UserError(f"name_map has no name for person {unnamed[0]}")
    story = Story.from_brackets(row.text_story)
    # With noise, the graph can have people whom the text leaves out.
    story = story._replace(entities=tuple(dict.fromkeys((*story.entities, *row.name_map.values()))))
    return _example(
        row_id,
        len(row.descriptor.split(",")),
        story,
        (row.name_map[row.query[0]], row.name_map[row.query[1]]),
        _relation(row.target_gender, "target_gender"),
        [(a, b, _relation(word, "named_edges")) for a, b, word in row.named_edges],
        {row.name_map[number]: gender for number, gender in row.gender_map.items()},
    )


def _example(
    row_id: str,
    k: int,
    story: Story,
    query: tuple[str, str],
    label: str,
    facts: Iterable[tuple[str, str, str]],
    gender_by_name: Mapping[str, str],
) -> Example:
    genders = tuple(gender_by_name.get(name, "").strip().lower() for name in story.entities)
    for name, gender in zip(story.entities, genders, strict=True):
        if gender not in GENDERS:
            raise UserError(f"genders does not give {name} as male or female")
    pair = story.pair(*query)
    graph = tuple((story.entity(a), story.entity(b), relation) for a, b, relation in facts)
    return Example(row_id, k, story, pair, label, graph, genders)


def _items(cell: str) -> list[str]:
    """The words of a tuple or a list, as Python or JSON writes it."""
    return [item.strip(" '\"") for item in cell.strip("()[], ").split(",")]


def _relation(word: str, column: str) -> str:
    spelt = "-".join(word.lower().replace("_", " ").split())
    relation = SPELLINGS.get(spelt, spelt)
    if relation not in RELATIONS and relation not in SIBLINGS_IN_LAW:
        raise UserError(f"{column} has {word[:100]!r}, which is not one of CLUTRR's relations")
    return relation
