import json
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plangate.common.errors import Refusal
from plangate.common.hidden import first_hidden
from plangate.common.jsontext import encode, same
from plangate.plans.core.reading import read_document, to_yaml
from plangate.plans.core.reading.yaml_reader import YamlReader
from tests.language.helpers import JSON

TEXT = """\
title: Größe 😀  # a comment
goal: |
  One.
  Two.
nodes:
  start: {kind: entry}
"""
VALUE = {"title": "Größe 😀", "goal": "One.\nTwo.\n", "nodes": {"start": {"kind": "entry"}}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "text", [TEXT, f"%YAML 1.2\n---\n{TEXT}...\n", json.dumps(VALUE, indent="\t")], ids=str.__len__
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_however_it_is_saved_it_is_the_same_plan(text, encoding, line_end):
    assert read_document(text.replace("\n", line_end).encode(encoding)).value == VALUE


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            "[no, on, 2031-05-04, 1:30, 1_000, 1.2.3, case:x, =]",
            ["no", "on", "2031-05-04", "1:30", "1_000", "1.2.3", "case:x", "="],
        ),
        (
            "[True, ~, 0, -0.5, 1e3, 0x1F, 0o17, 9007199254740993]",
            [True, None, 0, -0.5, 1000.0, 31, 15, 9007199254740993],
        ),
        ("['007', !!str 5, {a: }]", ["007", "5", {"a": None}]),
        ("[&a {x: 1, y: 2}, {y: 3, <<: *a}, {'<<': 1}]", [{"x": 1, "y": 2}, {"x": 1, "y": 3}, {"<<": 1}]),
        ("<<: [{x: 1}, {x: 2, y: 2}]", {"x": 1, "y": 2}),
        ('["\\u0000\u2028 \x85"]', ["\0\u2028 \x85"]),
    ],
)
def test_it_reads_as_yaml_1_2(text, value):
    assert same(read_document(text).value, value)


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        ("a: 1\nb: 2\n'a': 3", 3, "`a` is written twice, first on line 1"),
        ('{"x": {\n"a": 1,\n"a": 2}}', 3, "`a` is written twice"),
        ("a: 1\n---\nb: 2", 2, "second document"),
        ("a:\n\tb: 1", 2, "tab"),
        ("a: 1\n2: b", 2, "not text"),
        ("a: 1\nb: {{order.id}}", 2, "no value"),
        ("a: 1\nzip: 01234", 2, "begins with a zero"),
        ("a: 1\nb: {$expr: max(x, y)}", 2, "`y)` is a key with no value"),
        ("a: 1\nb: .inf", 2, "finite"),
        ("a: 1\nb: 1e999", 2, "finite"),
        ('{\n"a": "\\ud83d\\ude00",\n"b": NaN}', 3, "finite"),
        ('{\n"a": "\\ud800"}', 2, "surrogate"),
        ("a: 1\nb: " + "9" * 5000, 2, "4,000 digits"),
        ("a: 1\nb: !!python/name:os.system x", 2, "tag"),
        ("a: 1\nb: &b [*b]", 2, "no anchor"),
        ("a: 1\n<<: 5", 2, "only mappings"),
        ("a: 1\nb: 'x\x85y'", 2, "U+0085"),
        ("a: 1\nb: x: y", 2, "not allowed"),
        (b"a: 1\nb: caf\xe9", 2, "not UTF-8"),
        ("```yaml\na: 1\n```", 1, "Markdown fence"),
        ('{\n  // why\n  "a": 1\n}', 2, "no comment"),
        ("a: 1\nb:\xa02\nc: 3", 2, "no-break space"),
        ("# nothing", 1, "empty"),
        ("title: x\nedges:\n  - {from: a}", 3, "`to`"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_is_ambiguous_is_refused_with_its_line(data, line, cause):
    with pytest.raises(Refusal) as raised:
        read_document(data).document()
    assert (raised.value.code, raised.value.details["line"]) == ("invalid_document", line)
    assert cause in raised.value.message


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(50)), "request"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(70)), "nesting"),
        ("a: " + "[" * 100_000, "nesting"),
        ("[" * 100_000, "nesting"),
        (" " * (16 * 2**20 + 1), "request"),
    ],
    ids=len,
)
def test_a_bomb_is_too_large(text, limit):
    with pytest.raises(Refusal) as raised:
        read_document(text)
    assert (raised.value.code, raised.value.details["limit"]) == ("too_large", limit)


def test_yaml_of_too_many_parts_is_refused_before_any_is_built():
    with mock.patch.object(YamlReader, "_handle") as handle, pytest.raises(Refusal) as raised:
        read_document("a: [" + "[]," * 750_000 + "]")
    assert (raised.value.details["limit"], handle.call_count) == ("yaml_parts", 0)


def test_a_place_has_a_line_and_a_column():
    assert read_document(TEXT).position(["nodes", "start", "kind"]) == (6, 11)
    assert read_document(TEXT).position(["nodes", "start", "absent", 3]) == (6, 3)
    assert read_document(json.dumps(VALUE, indent="\t")).position(["nodes", "start"]) == (5, 3)


PIECES = [
    "a",
    "é",
    "😀",
    " ",
    "\n",
    "\t",
    "\r",
    ":",
    "#",
    "-",
    "?",
    "'",
    '"',
    "\\",
    ",",
    "{",
    "}",
    "[",
    "]",
    "&a",
    "*a",
    "<<",
]
PIECES += ["|", ">", "!", "%", "---", "0", "1e3", "null", "\u202e", "\x85", "\ufeff", "\U000e0041", "k" * 300]
AWKWARD = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
NESTED = st.recursive(JSON | AWKWARD, lambda inner: st.lists(inner) | st.dictionaries(AWKWARD, inner), max_leaves=8)


@settings(max_examples=300)
@given(NESTED)
def test_what_is_written_reads_back_exactly(value):
    text = to_yaml({"value": value})
    assert first_hidden(text) is None
    assert encode(read_document(text).value) == encode({"value": value})


def test_it_is_written_as_a_person_would():
    value = VALUE | {"edges": [{"from": "a", "to": "b", "handle": "case:no"}], "big": 10**30}
    assert to_yaml(value) == (
        'title: "Größe 😀"\ngoal: |\n  One.\n  Two.\nnodes:\n  start: {kind: entry}\n'
        f"edges:\n  - {{from: a, to: b, handle: case:no}}\nbig: {10**30}\n"
    )


@settings(max_examples=300)
@given(st.binary() | AWKWARD | st.builds(lambda at, noise: TEXT[:at] + noise + TEXT[at:], st.integers(0, 90), AWKWARD))
def test_any_file_is_read_or_refused_with_a_line(data):
    try:
        said = to_yaml(read_document(data).value)
    except Refusal as refusal:
        said = f"{refusal.details['line']}: {refusal.message} {refusal.fix}"
    assert first_hidden(said) is None
