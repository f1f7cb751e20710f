"""Finds the joins that may wait for ever, because one predecessor can arrive while another never does.

An arrival is a node taking one of the handles that lead to a join, and has a bit of its own. A join is safe when each
of its arrivals implies all the others. Other joins are assumed to complete, since each gets its own issue if not.
"""

from collections.abc import Iterator
from functools import reduce
from operator import and_, or_

from plangate.plans.core.analysis.routes import Routes


def starving_joins(routes: Routes) -> Iterator[tuple[str, str, str]]:
    """Yields each such join, with a predecessor that arrives and one that may not."""
    numbers: dict[tuple[str, frozenset[str]], int] = {}
    awaited = {
        join: {
            source: numbers.setdefault((source, frozenset(handles)), len(numbers))
            for source, handles in routes.arrivals[join].items()
        }
        for join in routes.order
        if routes.is_join(join) and len(routes.arrivals[join]) > 1
    }
    if not awaited:
        return
    follows = _sure_to_follow(routes, numbers)
    implied: dict[str, int] = {}
    for node in routes.order:
        by_source = {
            source: implied[source] | reduce(and_, [follows[source, handle] for handle in handles])
            for source, handles in routes.arrivals[node].items()
        }
        implied[node] = reduce(or_ if routes.is_join(node) else and_, by_source.values() or [0])
        if node in awaited:
            needed = reduce(or_, (1 << number for number in awaited[node].values()))
            if arrives := next((source for source, sure in by_source.items() if sure & needed != needed), None):
                sure = by_source[arrives]
                yield node, arrives, next(source for source, number in awaited[node].items() if not sure >> number & 1)


def _sure_to_follow(routes: Routes, numbers: dict[tuple[str, frozenset[str]], int]) -> dict[tuple[str, str], int]:
    """For a node and a handle, the arrivals that happen whatever the later nodes decide."""
    follows: dict[tuple[str, str], int] = {}
    for (source, handles), number in numbers.items():
        for handle in handles:
            follows[source, handle] = follows.get((source, handle), 0) | 1 << number
    on_any_handle: dict[str, int] = {}
    for node in reversed(routes.order):
        for handle, targets in routes.targets[node].items():
            follows[node, handle] = reduce(or_, map(on_any_handle.__getitem__, targets), follows.get((node, handle), 0))
        on_any_handle[node] = reduce(
            and_, [follows.get((node, handle), 0) for handle in routes.possible_handles(node)] or [0]
        )
    return follows
