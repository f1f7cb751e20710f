"""The analysis against brute force: every way in which the nodes of a small random plan can decide."""

import itertools
import random
from collections import Counter, defaultdict
from types import SimpleNamespace
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from plangate.plans.core.analysis.bit_matrix import BitMatrix
from plangate.plans.core.analysis.execution_counts import ExecutionCounts, count_steps
from plangate.plans.core.analysis.starvation import starving_joins
from tests.language.helpers import analyse
from tests.support.documents import JOIN, branch, look, plan, select

KINDS = [
    (look(), ["ok"]),
    (look(), ["ok", "error"]),
    (branch("true"), ["match", "no_match"]),
    (select("''"), ["default", "case:a", "case:b"]),
    (JOIN, ["ok"]),
    (JOIN, ["ok"]),
]


@st.composite
def plans(draw):
    handles, nodes, paths = {"start": ["ok"]}, {}, []
    for name in "abcdefgh"[: draw(st.integers(3, 8))]:
        ways_in = [f"{source}:{handle}>{name}" for source in reversed(handles) for handle in handles[source]]
        paths += draw(st.lists(st.sampled_from(ways_in), min_size=1, max_size=3, unique=True))
        nodes[name], handles[name] = draw(st.sampled_from(KINDS))
    return analyse(plan(" ".join(paths), **nodes))


def routes_to(graph, node):
    return [[*route, node] for source in graph.predecessors(node) for route in routes_to(graph, source)] or [[node]]


def endings(analysis, node):
    unwired = {"branch": {"match", "no_match"}, "select": {"default"}}.get(analysis.nodes[node].kind, {"ok"})
    return sorted(unwired | {edge.handle for edge in analysis.graph.outgoing[node]})


def simulate(analysis, decide):
    """A frame's table maps each node on its route to the number of that node's frame."""
    graph, barriers, tables, twice = analysis.graph, defaultdict(dict), defaultdict(list), set()
    queue = [("start", None, {})]
    for number, (node, source, table) in enumerate(queue):
        if analysis.nodes[node].kind == "join":
            arrived = barriers[node, table[graph.fork_of(node)]]
            if source in arrived:
                twice.add(node)
                continue
            arrived[source] = table
            if len(arrived) < len(graph.predecessors(node)):
                continue
            table = {name: frame for each in arrived.values() for name, frame in each.items()}
        tables[node].append(set(table))
        handle = decide(node)
        queue += [(edge.target, node, table | {node: number}) for edge in graph.outgoing[node] if edge.handle == handle]
    starved = {join for (join, _), arrived in barriers.items() if len(arrived) < len(graph.predecessors(join))}
    return SimpleNamespace(
        tables=tables, twice=twice, starved=starved, runs=Counter({n: len(tables[n]) for n in tables})
    )


def every_run(analysis):
    """Every choice of one handle for each node, and some runs in which two frames of a node choose differently."""
    options = {node: endings(analysis, node) for node in analysis.nodes}
    choices = [dict(zip(options, choice, strict=True)) for choice in itertools.product(*options.values())]
    chance = random.Random(0)
    deciders = [choice.get for choice in choices] + [lambda node: chance.choice(options[node])] * 20
    return [simulate(analysis, decide) for decide in deciders]


@given(plans())
def test_a_fork_is_the_last_node_on_every_route(analysis):
    for node in analysis.graph.order[1:]:
        routes = routes_to(analysis.graph, node)
        shared = [name for name in routes[0][:-1] if all(name in route for route in routes)]
        assert analysis.graph.fork_of(node) == shared[-1]


@settings(max_examples=300)
@given(plans())
def test_no_run_does_what_the_analysis_rules_out(analysis):
    execution_counts, routes = analysis.execution_counts, analysis.routes
    starving = {join for join, _, _ in starving_joins(routes)}
    for run in every_run(analysis):
        assert execution_counts.ambiguous or not run.twice
        if execution_counts.ambiguous:
            continue
        assert not any(run.runs[join] for join in execution_counts.impossible)
        assert starving or execution_counts.impossible or not run.starved
        assert run.runs.total() <= count_steps(routes)
        for node, tables in run.tables.items():
            assert len(tables) <= analysis.max_runs(node)
            assert all(name in table for table in tables for name in routes.order if routes.always_precedes(name, node))


@settings(max_examples=300)
@given(plans())
def test_up_to_the_first_join_the_analysis_is_exact(analysis):
    execution_counts, routes, runs = analysis.execution_counts, analysis.routes, every_run(analysis)
    starving = {join for join, _, _ in starving_joins(routes)}
    for node in routes.order:
        before = {name for route in routes_to(analysis.graph, node) for name in route[:-1]}
        assert before == {name for name in routes.order if routes.is_upstream(name, node)}
        if any(map(routes.is_join, before)):
            continue
        if not routes.is_join(node):
            certain = set.intersection(*(table for run in runs for table in run.tables[node]))
            assert certain == {name for name in routes.order if routes.always_precedes(name, node)}
            assert (node in execution_counts.repeated_by) == any(run.runs[node] > 1 for run in runs)
            continue
        assert (node in execution_counts.ambiguous) == any(node in run.twice for run in runs)
        assert (node in starving) == any(node in run.starved for run in runs)
        if len(routes.arrivals[node]) == 2 and node not in execution_counts.ambiguous:
            assert (node in execution_counts.impossible) == (not any(run.runs[node] for run in runs))


@given(plans())
def test_renumbering_after_every_node_changes_no_finding(analysis):
    def found(execution_counts):
        return (
            execution_counts.max_runs,
            execution_counts.repeated_by,
            execution_counts.impossible,
            execution_counts.ambiguous,
        )

    with mock.patch.object(BitMatrix, "is_mostly_released", True):
        renumbered = ExecutionCounts(analysis.routes)
    assert found(renumbered) == found(analysis.execution_counts)


def test_the_relation_is_symmetric_across_its_blocks():
    chance, relation, rows = random.Random(0), BitMatrix(), []
    for member in range(2_100):
        rows.append(chance.getrandbits(member))
        assert relation.add(rows[-1]) == member
        asked = chance.randrange(member + 1)
        if member % 5 == 0:
            later = sum(1 << other for other, row in enumerate(rows) if row >> asked & 1)
            assert relation.row(asked) == rows[asked] | 1 << asked | later
