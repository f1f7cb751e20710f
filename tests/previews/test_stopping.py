"""A stop is announced only if no run on the looked-up data avoids it."""

from collections import Counter
from random import Random

import pytest

from plangate.review.core.prose.phrases import to_text
from plangate.review.core.prose.stops import describe_stop
from plangate.runs.core.preview import stopping
from plangate.runs.core.preview.shown import Shown
from tests.previews.simulation import Simulation, each, look, pay
from tests.previews.test_safety import documents, random_data
from tests.support.documents import JOIN, branch, plan

NODES = {"a": look(key="a"), "known": branch("a"), "open": branch("start.n > 1"), "j": JOIN, "gone": look(key="gone")}
NODES |= {"nap": {"kind": "wait", "seconds": 9}, "rows": pay(each([1, 2, 3]))} | {name: pay() for name in "pqrs"}


def foreseen(paths, max_steps=99):
    """The reason in words, the calls that are not reached, and those that may not be."""
    used = {name.partition(":")[0] for name in paths.replace(">", " ").split()}
    nodes = {name: node for name, node in NODES.items() if name in used}
    world = Simulation(plan(paths, fields={"n": {"type": "integer"}}, limits={"max_steps": max_steps}, **nodes))
    calls = world.preview({"a": False}).calls
    if not (stop := world.expected_stop()):
        return None
    nodes_of = ("".join(sorted(calls[at].node for at in each)) for each in (stop.unreached, stop.maybe_unreached))
    return to_text(describe_stop(stop, world.program.analysis)), *nodes_of


@pytest.mark.parametrize(
    ("paths", "max_steps", "words", "unreached", "maybe_unreached"),
    [
        ("start>a>known:match>q>j>r start>p>j", 99, "at `j`, a join that would wait in vain for `q`", "", ""),
        (
            "start>a>known:match>j start>open:match>p>s>j open:no_match>s",
            99,
            "`known`. That step gets there only if `a`",
            "",
            "",
        ),
        ("start>a:error>j start>p>j", 99, "only if `a` fails", "", ""),
        ("start>rows>nap>p>q p:error>r", 4, "`q`, because it would go past `max_steps`, which is 4", "q", ""),
        ("start>open:match>p>q>s open:no_match>r>s", 3, "depends on its way", "qs", ""),
        ("start>open:match>p>q>s open:no_match>q", 3, "depends on its way", "s", "q"),
        ("start>nap>p start>q>r>s", 4, "depends on its way", "", "pqrs"),
        ("start>p>q>r>s start>a>known:no_match>gone", 99, "`gone`, because that step fails", "", "r"),
    ],
)
def test_it_says_where_and_why_and_which_calls_lie_beyond(paths, max_steps, words, unreached, maybe_unreached):
    said, *calls = foreseen(paths, max_steps)
    assert words in said
    assert calls == [unreached, maybe_unreached]


@pytest.mark.parametrize(
    ("paths", "max_steps"),
    [
        ("start>a>known:no_match>q>j start>p>j", 99),
        ("start>open:match>q>j start>p>j", 99),
        ("start>open:match>p>q>r open:no_match>r", 3),
        ("start>a>known:match>p>q>r known:no_match>r", 4),
        ("start>p>j>r start>rows>j", 5),
    ],
)
def test_nothing_is_said_if_a_run_can_complete(paths, max_steps):
    assert foreseen(paths, max_steps) is None


def test_nothing_is_said_where_the_ways_are_too_many_to_try(monkeypatch):
    monkeypatch.setattr(stopping, "_MOST_EVENTS", 12)
    assert foreseen("start>open:match>p>q open:no_match>r>q", 3) is None


def test_runs_of_random_plans_stop_as_expected():
    kinds = Counter()
    for seed, document in documents().items():
        random = Random(seed)
        world = Simulation(document | {"limits": {"max_steps": random.choice([4, 6, 99])}})
        preview = world.preview(data := random_data(random))
        stop, shown = world.expected_stop(), Shown(preview, world.program)
        for n in (0, 1) if stop else ():
            world.run(data, random, n=n)
            if world.failed - {failure.node for failure in preview.failures}:
                continue  # A step failed that the preview could not try.
            assert world.state.stop, seed
            frames = [frame.node_frame for frame, _ in world.made]
            made = {id(entry) for frame in frames for entry in shown.entries(frame.step, frame.route)}
            for at, call in enumerate(preview.calls):
                assert not (at in stop.unreached and id(call) in made), seed
                assert id(call) in made or not call.certain or at in stop.uncertain_calls, seed
            assert not stop.is_only_place or world.state.stop.kind == stop.place.kind, seed
            kinds[stop.place.kind] += 1
    assert min(kinds[kind] for kind in ("join_unsatisfiable", "budget_exhausted", "node_failed")) > 5
