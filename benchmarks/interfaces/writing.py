"""Submitting, freezing and editing plans, through each interface."""

import json
import uuid

from benchmarks.interfaces.figures import Figure, Gauge, answered, command, median_of, tenfold, timed
from benchmarks.interfaces.shapes import SHAPES, long
from plangate.plans.core.reading import to_yaml
from tests.agents.agent import over_http

GOALS = {10: None, 1000: 300, 10_000: 4000}
_TRIES = {10: 5, 1000: 3, 10_000: 1}
_JSON = {"Content-Type": "application/json"}


def _submit_and_freeze(server, shape, size):
    plan_id, post = uuid.uuid4().hex, server.client("agent").post
    body = json.dumps({"id": plan_id, "document": shape(size)})
    submitting = answered(post, "/api/plans", 201, content=body, headers=_JSON)
    return submitting + answered(post, f"/api/plans/{plan_id}/freeze", json={})


def api(server):
    for name, shape in SHAPES.items():
        gauge, costs = Gauge(server.restart()), []
        _submit_and_freeze(server, shape, 30)
        # A long body starts the child process for heavy requests, whose own size must not count as the plan's.
        server.submit(shape(30) | {"goal": "x" * 300_000}).freeze()
        for size in (1000, 10_000):
            costs.append(gauge.cost_of(3, _submit_and_freeze, server, shape, size))
            yield Figure(f"API: submit and freeze {size:,} nodes, {name}", costs[-1].milliseconds, GOALS[size])
        yield Figure(f"API: submit and freeze 10,000 nodes, {name}: memory added", costs[-1].megabytes, unit="MB")
        yield from tenfold(f"ten times the nodes, {name}", *costs)


def ops(server):
    def edited(nodes, count, at_once):
        """Where to send more, once a plan has `count` ops. Submitting it stores one for each node and each edge."""
        path = f"/api/plans/{server.submit(long(nodes + 1)).id}/ops"
        sent = [{"op": "set_field", "node": f"n{n % nodes}", "field": "label", "value": f"{n}"} for n in range(at_once)]
        for _ in range((count - 2 * nodes) // at_once):
            answered(post, path, json={"ops": sent})
        return path

    def one_more(path, with_id=False):
        op = {"op": "set_plan", "field": "title", "value": uuid.uuid4().hex}
        return answered(post, path, json={"ops": [op | {"id": op["value"]} if with_id else op]})

    server.restart()
    post = server.client("agent").post
    built, relabelled = edited(5000, 10_000, 1), edited(100, 10_000, 100)
    for what, path in {"that built 5,000 nodes": built, "sent 100 at a time": relabelled}.items():
        yield Figure(f"one more op after 10,000 {what}", median_of(7, one_more, path), 100)
        yield Figure(f"one more op after 10,000 {what}, with its own id", median_of(7, one_more, path, True), 100)
    costs, paths = [], [edited(10, 20, 1), edited(100, 10_200, 10_000), edited(100, 100_200, 50_000)]
    for path in paths[1:]:
        gauge = Gauge(server.restart())
        one_more(paths[0])
        costs.append(gauge.cost_of(1, one_more, path))
    yield from tenfold("ten times the ops, one more in a fresh process", *costs)


def editor(server):
    def typed(size):
        return answered(author.post, "/check/", data={"source": to_yaml(long(size))})

    def saved(size):
        return answered(author.post, "/new/", 302, data={"source": to_yaml(long(size)), "do": "freeze"})

    def opened(size):
        return answered(author.get, f"/plans/{server.submit(long(size), 'author').id}/edit/")

    server.restart()
    author = server.client("author")
    for size, goal in GOALS.items():
        yield Figure(f"editor: open {size:,} nodes", median_of(_TRIES[size], opened, size), goal)
        yield Figure(f"editor: check {size:,} nodes as typed", median_of(_TRIES[size], typed, size), goal)
        yield Figure(f"editor: save and freeze {size:,} nodes", median_of(_TRIES[size], saved, size), goal)


def mcp(server):
    def submit_and_freeze(document):
        plan_id = uuid.uuid4().hex
        agent("submit_plan", document=document, plan_id=plan_id)
        assert agent("freeze_plan", plan_id=plan_id)["state"] == "reviewable"

    def once(size):
        return timed(submit_and_freeze, long(size))

    server.restart()
    with over_http(server) as agent:
        for size, goal in GOALS.items():
            yield Figure(f"MCP: submit and freeze {size:,} nodes", median_of(_TRIES[size], once, size), goal)


def commands(server):
    def on_a_file(name, size):
        (file := server.folder / "plan.yaml").write_text(to_yaml(long(size)))
        return command(server, name, file).milliseconds

    server.restart()
    yield Figure("`plangate --help`", median_of(5, lambda: command(server, "--help").milliseconds), 300)
    for name in ("check", "submit"):
        for size, tries in _TRIES.items():
            goal = 1000 if (name, size) == ("check", 10) else None
            yield Figure(f"`plangate {name}`, {size:,} nodes", median_of(min(tries, 3), on_a_file, name, size), goal)
    for size in (10, 1000):
        approved = server.approve(long(size))
        for name in ("show", "run"):
            yield Figure(f"`plangate {name}`, {size:,} nodes", command(server, name, approved.id).milliseconds)
