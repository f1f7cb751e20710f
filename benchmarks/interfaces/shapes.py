"""Plans of a given number of nodes. No two are alike, in content or in shape, so none is found in a cache."""

import itertools
from random import Random

from tests.support.documents import JOIN, branch, call, expr, plan, select

_serial = itertools.count()


def _step(name, reads=None):
    """A write with a constant argument, or with an open one and its guard."""
    if reads is None:
        return call("bench.note", {"text": f"Step {name} of {next(_serial)}"}, label=f"Note {name}")
    guards = {"text": {"type": "string", "maxLength": 200}}
    return call("bench.note", {"text": expr(f"f'{name} of {next(_serial)}: {{{reads}.length}}'")}, guards=guards)


def _document(paths, nodes):
    return plan(" ".join(paths), title=f"Plan {next(_serial)}", limits={"max_steps": 100_000}, **nodes)


def long(size):
    """A chain in which every other call reads the one before it."""
    names = [f"n{number}" for number in range(size - 1)]
    nodes = {name: _step(name, names[at - 1] if at % 2 else None) for at, name in enumerate(names)}
    return _document([">".join(["start", *names])], nodes)


def wide(size):
    nodes = {f"n{number}": _step(f"n{number}") for number in range(size - 2)}
    return _document([f"start>{name}>all" for name in nodes], nodes | {"all": JOIN})


def dense(size):
    """Layers of calls and of joins. Each node has five edges from the layer before, drawn at random."""
    chance, paths, nodes, before = Random(next(_serial)), [], {}, ["start"]
    for depth, first in enumerate(range(1, size, 20)):
        layer = [f"n{number}" for number in range(first, min(first + 20, size))]
        for name in layer:
            waits = depth % 20
            nodes[name] = JOIN if waits else _step(name)
            paths += [f"{source}>{name}" for source in chance.sample(before, 5 if waits else 1)]
        before = layer
    return _document(paths, nodes)


def joins(size):
    """Forks of two to five calls, one after another, each closed by a join."""
    chance, paths, nodes, fork = Random(next(_serial)), [], {}, "start"
    while (left := size - 2 - len(nodes)) > 0:
        join = f"j{len(nodes)}"
        for side in range(min(chance.randint(2, 5), left)):
            name = f"{join}_{side}"
            nodes[name] = _step(name)
            paths.append(f"{fork}>{name}>{join}")
        nodes[join], fork = JOIN, join
    return _document(paths, nodes)


def choices(size):
    """Selects and branches in a chain. Their ways out lead to the next one, through a call or directly."""
    paths, nodes = ["start>first>c0"], {"first": _step("first")}
    for number in range(count := (size - 3) // 2):
        here, side, after = f"c{number}", f"n{number}", f"c{number + 1}"
        nodes[side] = _step(side)
        if number % 4:
            nodes[here] = select(f"str(first.length + {next(_serial)})")
            paths += [f"{here}:case:0>{side}>{after}", f"{here}:default>{after}"]
            paths += [f"{here}:case:{case}>{after}" for case in range(1, 6)]
        else:
            nodes[here] = branch(f"first.length > {next(_serial)}")
            paths += [f"{here}:match>{side}>{after}", f"{here}:no_match>{after}"]
    return _document(paths, nodes | {f"c{count}": _step("last")})


SHAPES = {"long": long, "wide": wide, "dense": dense, "many joins": joins, "many choices": choices}
