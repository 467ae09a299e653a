"""Stories, and the JSON and YAML that users write."""

import pytest

from dsrlm.tasks.story import Story
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import parse_json, parse_yaml


def test_names_that_look_the_same_are_one_entity():
    story = Story.from_brackets("[ P0 ] met [Zoe\u0308  Lee], and [Zoë Lee] met [P0].")
    assert [story.text[start:end] for _, start, end in story.mentions[::3]] == ["P0", "P0"]
    assert [mention.entity for mention in story.mentions] == [0, 1, 1, 0]
    assert story.pair("Zoë Lee", "P0") == (1, 0)


def test_no_sentence_ends_in_a_name_or_a_title():
    story = Story.from_brackets("[J. Doe] met Mr. [Roe]... Why?! [Roe] left.")
    assert [story.text[a:b] for a, b in story.sentences()] == ["J. Doe met Mr. Roe... ", "Why?! ", "Roe left."]


@pytest.mark.parametrize(("text", "count"), [("[A]. " * 12_400, 12_400), ("." * 49_000, 1)], ids=["short", "dots"])
def test_the_longest_story_splits_into_all_its_sentences(text, count):
    assert len(Story.from_brackets(text).sentences()) == count


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_json, '{"a":' * 50_000, "nested too deeply"),
        (parse_json, "1" * 5000, "too many digits"),
        (parse_json, '{"k": 1, "label": "a", "label": "b"}', "'label' stands twice"),
        (parse_yaml, "- " * 6000, "nested too deeply"),  # even at the recursion limit that ProbLog sets
        (parse_yaml, "? [[a]]\n: 1", "is a list or a mapping"),
    ],
    ids=range(5),
)
def test_faulty_text_is_refused_with_its_cause(parse, text, message):
    with pytest.raises(UserError, match=f"here.*{message}"):
        parse(text, "here")
