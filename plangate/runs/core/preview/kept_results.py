"""Shares out a family's recorded results among the calls of a preview that may reuse them.

A result serves once in a run. A preview covers all the ways that a run may take, so there it can serve several calls,
provided that no run makes two of them. A *family* is a plan and its clones, and an *exit* is a node taking one handle.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property, reduce
from operator import and_, or_
from typing import NamedTuple

from plangate.plans.core.analysis import Analysis
from plangate.runs.core.events import CallRef


class Taker(NamedTuple):
    """One execution of a node. `route` is anything that tells it from the node's others."""

    node: str
    route: Hashable


class KeptResults:
    def __init__(self, analysis: Callable[[], Analysis]) -> None:
        """`analysis` is called only if two calls want one result."""
        self._analysis = analysis
        self._takers: dict[CallRef, list[Taker]] = defaultdict(list)

    def take(self, result: CallRef, taker: Taker) -> None:
        self._takers[result].append(taker)

    def is_free(self, result: CallRef, taker: Taker) -> bool:
        return all(self._exclude_each_other(taker, other) for other in self._takers.get(result, ()))

    def _exclude_each_other(self, one: Taker, other: Taker) -> bool:
        runs, needed, ruled_out = self._exits
        if one.node == other.node:
            return one.route != other.route and runs[one.node] == 1
        return bool(needed[one.node] & ruled_out[other.node] or needed[other.node] & ruled_out[one.node])

    @cached_property
    def _exits(self) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
        """By node: how often it can run, and as bits the exits that a run which gets there took, and did not take."""
        plan = self._analysis()
        routes, runs = plan.routes, plan.execution_counts.max_runs
        bits: dict[str, dict[str, int]] = {}
        needed: dict[str, int] = {}
        ruled_out: dict[str, int] = {}
        count = 0
        for node in routes.order:
            took, passed = [], []
            for source, handles in routes.arrivals[node].items():
                leading_here = sum(bits[source].get(handle, 0) for handle in handles)
                took.append(needed[source] | (leading_here if len(handles) == 1 else 0))
                passed.append(ruled_out[source] | (sum(bits[source].values()) - leading_here))
            combine = or_ if routes.is_join(node) else and_
            needed[node], ruled_out[node] = reduce(combine, took or [0]), reduce(combine, passed or [0])
            # A node that runs twice may take two handles.
            choices = routes.targets[node] if runs[node] == 1 and len(routes.targets[node]) > 1 else {}
            bits[node] = {handle: 1 << number for number, handle in enumerate(choices, count)}
            count += len(choices)
        return runs, needed, ruled_out
