import datetime
import math

import pytest

from dsrlm.utils.errors import UserError
from dsrlm.utils.files import dump_yaml, parse_yaml

NUMBERS = {"1e-5": 1e-5, "-1E3": -1000.0, ".5": 0.5, "2.": 2.0, ".inf": math.inf, "010": 10, "-08": -8, "1_000": 1000}
VALUES = NUMBERS | {"0o7": 7, "0x1f": 31, "0b11": 3, "True": True, "~": None, "2024-01-02": datetime.date(2024, 1, 2)}
TEXTS = ["no", "on", "y", "089907f8", "1:30", "1.2.3", "why not?", "http://host/?a=1"]
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(("text", "value"), [*VALUES.items(), *zip(TEXTS, TEXTS, strict=True)])
def test_scalars_are_those_of_yaml_1_2(text, value):
    assert repr(parse_yaml(f"a: {text}\nb: [{text}]", "here")) == repr({"a": value, "b": [value]})


def test_what_is_written_reads_back_the_same():
    content = {"values": list(VALUES.values()), "texts": [*VALUES, *TEXTS, "", "<<", "a\x85b"], "523348e6": {}}
    assert repr(parse_yaml(dump_yaml(content), "here")) == repr(content)


def test_a_key_may_override_a_merged_one():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "here")["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  b: 1\n  'b': 2", "duplicate key 'b' on line 3"),
        ("a: &a {x: 1}\nb: {<<: *a, y: 2, y: 3}", "duplicate key 'y' on line 2"),
        ("a: [1\nb: 2", "line 2"),
        ("a: !!int ''", "not valid YAML"),
        ("a: \0", "not valid YAML"),
        ("a: &a [*a]", "expands to over"),
        (BOMB, "expands to over"),
    ],
    ids=range(7),
)
def test_faulty_yaml_is_refused(text, message):
    with pytest.raises(UserError, match=f"(?s)here.*{message}"):
        parse_yaml(text, "here")
