"""The order in which a plan is told: its main line, then what happens otherwise, then what follows a failure."""

from heapq import heapify, heappop, heappush

from plangate.plans.core.graph import Graph


def reading_order(graph: Graph) -> list[str]:
    """Every node, each after all that lead to it. Those on or behind a draft's cycle come last."""
    waiting = {node: len(edges) for node, edges in graph.incoming.items()}
    # How far a node is from the main line: the failures and the else-sides on its best route, and then its depth.
    ranks: dict[str, tuple[int, int, int]] = {}
    ready = [((0, 0, 0), node) for node, count in waiting.items() if not count]
    heapify(ready)
    order = []
    while ready:
        (failures, elses, depth), node = heappop(ready)
        order.append(node)
        for edge in graph.outgoing[node]:
            rank = (failures + (edge.handle == "error"), elses + (edge.handle in ("no_match", "default")), depth + 1)
            ranks[edge.target] = min(rank, ranks.get(edge.target, rank))
            waiting[edge.target] -= 1
            if not waiting[edge.target]:
                heappush(ready, (ranks[edge.target], edge.target))
    return order + [node for node, count in waiting.items() if count]
