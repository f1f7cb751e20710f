"""Plan documents in a line or two."""

from itertools import pairwise

JOIN = {"kind": "join"}


def plan(paths, *, fields=None, limits=None, title="A plan", **nodes):
    """`paths` is like "start>a>b a:error>fix". `start` is the entry, and a node not given is a `test.look`."""
    edges, found = [], {}
    for path in paths.split():
        for before, after in pairwise(path.split(">")):
            source, _, handle = before.partition(":")
            target = after.partition(":")[0]
            edges.append({"from": source, "to": target} | ({"handle": handle} if handle else {}))
            found |= {source: look(), target: look()}
    found["start"] = {"kind": "entry", "fields": fields or {}}
    return {"title": title, "nodes": found | nodes, "edges": edges} | ({"limits": limits} if limits else {})


def expr(text):
    return {"$expr": text}


def call(tool, args=None, **fields):
    return {"kind": "call", "tool": tool, "args": args or {}, **fields}


def _calls_to(tool):
    def scripted(value=None, script=None, gate=None, **fields):
        """See `tools._perform`. An open value is guarded by `true` unless `guards` is given."""
        args = {"value": value} | ({"script": script} if script else {}) | ({"gate": gate} if gate else {})
        guards = {"guards": {"value": True}} if "$expr" in repr(value) and tool != "test.look" else {}
        return call(tool, args, **guards | fields)

    return scripted


look, send, store, erase = map(_calls_to, ("test.look", "test.send", "test.store", "test.erase"))


def transform(value):
    return {"kind": "transform", "value": value}


def branch(when):
    return {"kind": "branch", "when": when}


def select(by):
    return {"kind": "select", "by": by}
