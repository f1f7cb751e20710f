from copy import deepcopy

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from plangate.common.jsontext import encode, same
from plangate.plans.core.document import parse_document
from plangate.plans.core.fold import fold, fold_document, ops_between
from plangate.plans.core.merging import merge
from plangate.plans.core.ops import logged, parse_ops
from tests.support.documents import plan

names = st.sampled_from("abc")
values = st.sampled_from([1, True, 1.0, "x", None, {"f": 1}, {"f": True, "g": []}])
edges = st.fixed_dictionaries({"from": names, "to": names}, optional={"id": st.sampled_from("ef")})
documents = st.fixed_dictionaries({"title": names, "nodes": st.dictionaries(names, values), "edges": st.lists(edges)})


def op(kind, optional=None, **fields):
    return st.fixed_dictionaries({"op": st.just(kind), **fields}, optional=optional)


ops = st.one_of(
    op("put_node", node=names, definition=values),
    op("set_field", {"value": values}, node=names, field=st.sampled_from("fg")),
    op("remove_node", node=names),
    op("add_edge", edge=edges),
    op("remove_edge", edge_id=st.sampled_from(["e", "f", "a>b/ok"])),
    op("set_plan", field=st.just("title"), value=names),
)


def send(log, actor, parsed):
    current = fold(log)
    before = encode(current)
    merged = merge(current, log.copy, actor, parsed, f"r{len(log)}")
    log += logged(actor, merged.ops)
    assert encode(current) == before
    assert encode(replace(merged.folded, ignored_ops={})) == encode(replace(fold(log), ignored_ops={}))
    return merged


def log_of(document):
    log = []
    send(log, 1, ops_between(fold([]), parse_document(document)))
    return log


@given(st.lists(st.tuples(ops, st.integers(0, 5), st.integers(1, 2)), max_size=12), st.data())
def test_ops_fold_alike_in_any_order_of_arrival_and_however_often_they_are_sent(written, data):
    requests = [(actor, [op | {"id": f"o{n}", "clock": clock}]) for n, (op, clock, actor) in enumerate(written)]
    results = []
    for arrivals in (requests, data.draw(st.permutations(requests * 2))):
        log = []
        for actor, request in arrivals:
            send(log, actor, parse_ops(request))
        results.append(encode(fold(log)))
    assert results[0] == results[1]


@given(st.lists(ops, max_size=12), documents)
def test_the_ops_between_two_documents_lead_from_one_to_the_other(history, written):
    log, wanted = [], parse_document(written)
    send(log, 1, parse_ops(history))
    merged, direct = send(log, 2, ops_between(fold(log), wanted)), fold_document(wanted)
    reached = fold(log)
    assert same(reached.document.nodes, written["nodes"])
    assert reached.document.title == written["title"]
    assert {*reached.document.edges, *reached.duplicate_edges} == set(wanted.edges)
    assert set(reached.issues) == set(direct.issues)
    assert merged.ignored == []
    assert ops_between(reached, wanted) == []


@given(st.lists(ops, max_size=12))
def test_folding_leaves_the_ops_as_they_were(history):
    log, sent = [], deepcopy([op["definition"] for op in history if "definition" in op])
    send(log, 1, parse_ops(history))
    assert same([entry.op.definition for entry in log if hasattr(entry.op, "definition")], sent)


@given(st.lists(st.lists(ops, min_size=1, max_size=4), max_size=6))
def test_request_by_request_gives_the_fold_of_the_whole_log(requests):
    log = []
    assert [send(log, 1, parse_ops(request)).folded.document for request in [[], *requests]][-1] == fold(log).document


def test_a_node_takes_its_edges_with_it_but_not_a_later_edge_of_the_same_id():
    log = log_of(plan("start>a>b start>b"))
    moved = {"op": "add_edge", "edge": {"id": "a>b/ok", "from": "b", "to": "start"}}
    request = [{"op": "remove_edge", "edge_id": "a>b/ok"}, moved, {"op": "remove_node", "node": "a"}]
    folded = send(log, 1, parse_ops(request)).folded
    assert [(edge.source, edge.target) for edge in folded.document.edges] == [("start", "b"), ("b", "start")]


def test_set_field_tells_null_from_no_value():
    request = [{"op": "set_field", "node": "a", "field": "label", "value": None}]
    request += [{"op": "set_field", "node": "a", "field": "args"}]
    nodes = send(log_of(plan("start>a")), 1, parse_ops(request)).folded.document.nodes
    assert nodes["a"] == {"kind": "call", "tool": "test.look", "label": None}


def test_the_fold_reports_bad_edges_and_refuses_nothing():
    written = [{"id": "e", "from": "start", "to": "a"}, {"id": "e", "from": "a", "to": "start"}]
    folded = fold_document(parse_document(plan("start>a") | {"edges": [*written, {"from": "a", "to": "typo"}]}))
    assert [(issue.code, issue.severity, issue.edge) for issue in folded.issues] == [
        ("duplicate_edge_id", "advisory", "e"),
        ("dangling_edge", "advisory", "a>typo/ok"),
    ]
