import datetime

import pytest

from plangate.catalog.core.facts import ModelFacts, ToolFacts
from plangate.common import jsontext
from plangate.plans.core.document import Edge, parse_document
from plangate.plans.core.frozen import Frozen, Provenance, digest_of, read_frozen
from plangate.plans.core.ops import parse_ops
from tests.support.documents import transform
from tests.support.plans import refused


def nested(levels):
    value = 0
    for _ in range(levels):
        value = [value]
    return value


def test_edges_get_their_default_handle_and_id():
    edges = [{"from": "a", "to": "b"}, {"from": "a", "to": "c", "handle": "error"}, {"from": "b", "to": "c", "id": "e"}]
    assert parse_document({"edges": edges}).edges == [
        Edge("a>b/ok", "a", "b", "ok"),
        Edge("a>c/error", "a", "c", "error"),
        Edge("e", "b", "c", "ok"),
    ]


def test_a_draft_may_hold_anything_inside_a_node():
    nodes = {"Bad Id": 7, "b": {"kind": "teleport", "text": "\x00"}}
    assert parse_document({"nodes": nodes}).nodes == nodes


@pytest.mark.parametrize(
    ("document", "path"),
    [
        ([], []),
        ({"titel": "x"}, ["titel"]),
        ({"odd - at `$.edges[3]`": 1}, ["odd - at `$.edges[3]`"]),
        ({"title": 5}, ["title"]),
        ({"nodes": []}, ["nodes"]),
        ({"limits": {"max_steps": 0}}, ["limits", "max_steps"]),
        ({"limits": {"max_parallel": True}}, ["limits", "max_parallel"]),
        ({"edges": [{"from": "a", "to": "b"}, {"from": "a"}]}, ["edges", 1]),
        ({"edges": [{"from": "a", "to": 1}]}, ["edges", 0, "to"]),
        ({"edges": [{"from": "a", "to": "b", "on": "ok"}]}, ["edges", 0, "on"]),
        ({"nodes": {"a": transform([1, float("nan")])}}, ["nodes", "a", "value", 1]),
        ({"nodes": {"a": transform("\ud800")}}, ["nodes", "a", "value"]),
        ({"nodes": {"a": transform({"\udc00": 1})}}, ["nodes", "a", "value"]),
        ({"nodes": {"a": transform({1: 1})}}, ["nodes", "a", "value"]),
        ({"nodes": {"a": transform(datetime.date(2026, 1, 1))}}, ["nodes", "a", "value"]),
        ({"nodes": {"a": transform(10**5000)}}, ["nodes", "a", "value"]),
        (jsontext.read('{"nodes": {"a": {"args": {"to": 1, "to": 2}}}}'), ["nodes", "a", "args"]),
    ],
)
def test_a_wrong_outer_shape_is_refused_with_its_place(document, path):
    with refused("invalid_document") as refusal:
        parse_document(document)
    assert refusal.value.details["path"] == path
    assert jsontext.encode(refusal.value.body())


@pytest.mark.parametrize(
    ("limit", "most", "document"),
    [
        ("nodes", 10_000, lambda n: {"nodes": {f"n{i}": {} for i in range(n)}}),
        ("edges", 50_000, lambda n: {"edges": [{"from": "a", "to": "b"}] * n}),
        ("nesting", 64, lambda n: {"nodes": {"a": nested(n - 2)}}),
    ],
)
def test_each_limit_is_exact_and_named(limit, most, document):
    parse_document(document(most))
    with refused("too_large") as refusal:
        parse_document(document(most + 1))
    assert refusal.value.details["limit"] == limit


@pytest.mark.parametrize(
    "op",
    [
        lambda n: {"op": "put_node", "node": "a", "definition": nested(n - 2)},
        lambda n: {"op": "set_field", "node": "a", "field": "value", "value": nested(n - 3)},
    ],
)
def test_ops_nest_exactly_as_deep_as_a_document_may(op):
    parse_ops([op(64)])
    with refused("too_large"):
        parse_ops([op(65)])


@pytest.mark.parametrize(
    ("op", "path"),
    [
        ("put_node", []),
        ({"op": "rename"}, ["op"]),
        ({"op": "put_node", "node": "a"}, []),
        ({"op": "remove_node", "node": "a", "clock": -1}, ["clock"]),
        ({"op": "remove_node", "node": "a", "id": ""}, ["id"]),
        ({"op": "add_edge", "edge": {"from": "a", "to": None}}, ["edge", "to"]),
        ({"op": "set_plan", "field": "nodes", "value": {}}, ["field"]),
        ({"op": "set_plan", "field": "title", "value": 1}, ["value"]),
        ({"op": "set_plan", "field": "limits", "value": {"steps": 1}}, ["value", "steps"]),
    ],
)
def test_a_malformed_op_is_refused_with_its_place(op, path):
    with refused("invalid_document") as refusal:
        parse_ops([{"op": "remove_node", "node": "a"}, op])
    assert refusal.value.details["path"] == ["ops", 1, *path]


def test_the_canonical_text_never_changes():
    """Stored digests depend on every byte of this. A different text needs a new `format`."""
    value = {"z": [2**64, 1.0, 1e22, 1.5e-7, -0.0, True, None], "é": '\x00\x1f\x7f\n"\\/\u2028😀', "A": {}}
    document = parse_document({"title": "T", "nodes": {"b": value, "a": 1}, "edges": [{"from": "b", "to": "a"}]})
    tool = ToolFacts("t.x", {"type": "object"}, "write", False, "1", "tools:x")
    models = {"m": ModelFacts("m", "m-1", "http://m")}
    frozen = Frozen("p", 3, document, Provenance("q", "00"), {"t.x": tool}, models, {"t.x": "Do it."})
    text = (
        '{"document":{"edges":[{"from":"b","handle":"ok","id":"b>a/ok","to":"a"}],"goal":"",'
        '"limits":{"max_parallel":16,"max_steps":10000},"nodes":{"a":1,"b":{"A":{},'
        '"z":[18446744073709551616,1.0,1e22,1.5e-7,-0.0,true,null],"é":"\\u0000\\u001f\x7f\\n\\"\\\\/\u2028😀"}},'
        '"title":"T"},"format":1,"models":{"m":{"default":false,"model":"m-1","name":"m","target":"http://m"}},'
        '"plan":"p","provenance":{"parent":"q","parent_digest":"00"},"revision":3,'
        '"summaries":{"t.x":"Do it."},"tools":{"t.x":{"args_schema":'
        '{"type":"object"},"effect":"write","name":"t.x","replay_safe":false,"target":"tools:x","version":"1"}}}'
    )
    assert frozen.text() == read_frozen(text).text() == text
    assert digest_of("é") == "4a99557e4033c3539de2eb65472017cad5f9557f7a0625a09f1c3f6e2ba69c4c"
