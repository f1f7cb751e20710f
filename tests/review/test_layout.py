import random
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import pytest

from plangate.plans import lifecycle
from plangate.plans.core.document import parse_document
from plangate.plans.core.frozen import Frozen
from plangate.review import layout_engine
from plangate.review.core.drawing import drawing_of, svg
from plangate.review.core.layout import NODE_HEIGHT, Link, Shape, layered_layout
from tests.support.documents import branch, plan
from tests.support.plans import frozen
from tests.support.programs import wait_for


def tangle(nodes, links):
    chance = random.Random(1)
    pairs = (sorted(chance.sample(range(nodes), 2)) for _ in range(links))
    return Shape(tuple(range(100, 100 + nodes)), tuple(Link(*pair, chance.choice([0, 40])) for pair in pairs))


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setattr(layout_engine, "IDLE_SECONDS", 0.3)
    return layout_engine.LayoutEngine()


@pytest.mark.parametrize("by_graphviz", [True, False])
def test_no_nodes_overlap_and_each_edge_joins_its_own_two(engine, by_graphviz):
    shape = tangle(20, 30)

    found = engine.begin(shape).result() if by_graphviz else layered_layout(shape)

    assert (found == layered_layout(shape)) != by_graphviz
    for (one, (x1, y1)), (other, (x2, y2)) in combinations(zip(shape.widths, found.centers, strict=True), 2):
        assert abs(y1 - y2) >= NODE_HEIGHT or abs(x1 - x2) >= (one + other) / 2
    for link, curve in zip(shape.links, found.curves, strict=True):
        for node, (x, y) in ((link.source, curve.points[0]), (link.target, curve.points[-1])):
            assert abs(x - found.centers[node][0]) <= shape.widths[node] / 2 + 12
            assert abs(y - found.centers[node][1]) <= NODE_HEIGHT / 2 + 12


def test_a_shape_is_laid_out_once_and_the_child_ends_when_idle(engine):
    first = engine.begin(tangle(5, 5))
    first.result()
    child = engine._child

    assert engine.begin(tangle(5, 5)) is first
    wait_for(lambda: child.poll() is not None, "the child's end")
    assert engine.begin(tangle(6, 6)).result() != layered_layout(tangle(6, 6))


def test_a_graph_that_takes_graphviz_too_long_gets_the_plain_layout_and_the_next_does_not(engine, monkeypatch):
    with monkeypatch.context() as hurried:
        hurried.setattr(layout_engine, "TIMEOUT_SECONDS", 0.01)
        hurried.setattr(layout_engine, "PAGE_WAITS_SECONDS", {"large": 0})
        hard = tangle(1_000, 4_000)
        assert engine.layout(hard) == engine.begin(hard).result() == layered_layout(hard)

    assert engine.begin(tangle(5, 5)).result() != layered_layout(tangle(5, 5))


def test_the_child_ends_when_its_parent_does():
    command = [sys.executable, "-m", "plangate.review.graphviz_process", "10"]

    assert subprocess.run(command, input=b"", timeout=60).returncode == 0


def test_a_large_plan_is_laid_out_at_its_freeze_unless_it_moves_on(cast, monkeypatch):
    begun = []
    monkeypatch.setattr(layout_engine, "LARGE_GRAPH_NODES", 2)
    monkeypatch.setattr(layout_engine.engine, "begin", begun.append)
    waiting = frozen(cast, plan("start>a"))
    timer = layout_engine._timers[waiting.pk]
    lifecycle.unfreeze(cast.agent, waiting.pk)
    timer.join()
    assert not begun

    monkeypatch.setattr(layout_engine, "DELAY_SECONDS", 0)
    lifecycle.freeze(cast.agent, waiting.pk)

    assert len(wait_for(lambda: begun, "the layout")[0].widths) == 2


def test_the_picture_holds_an_authors_text_only_as_text():
    evil = '"/><script>&\0\u202e'
    document = plan("start>b", b=branch(evil))
    document["nodes"][evil] = {"kind": "call", "tool": evil}
    document["edges"].append({"from": "b", "to": evil, "handle": evil, "id": evil})
    drawn = drawing_of(Frozen("p", 1, parse_document(document), None, {}, {}))

    picture = ElementTree.fromstring(svg(drawn, layered_layout(drawn.shape), "/step/?id=", {"b": "done"}, [evil]))

    assert {element.tag for element in picture.iter()} == {
        "svg",
        "marker",
        "g",
        "path",
        "rect",
        "text",
        "a",
        "use",
        "desc",
    }
    assert [node.get("data-state") for node in picture.iter("a")] == ["", "done", ""]
    assert [path.get("data-edge") for path in picture.iterfind(".//*[@class='edge taken']")] == [
        r'"/><script>&\u0000\u202e'
    ]


def test_an_empty_draft_has_no_negative_height():
    assert layered_layout(Shape((), ())).height == 0
