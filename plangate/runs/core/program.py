"""Compiles a plan into a `Program`, with a `Step` for each node, so that running a node parses nothing.

A *frozen* plan is the fixed text that is approved, with the `Facts` (definitions) of its tools and models. A *guard* is
a JSON Schema that an argument must fit. A *handle* is a node's named exit, such as `ok` or `error`. A *join* is a node
that waits for all its branches. A `Reason` node asks a language model.
"""

from collections.abc import Container, Iterable, Sequence
from functools import cached_property

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts
from plangate.common.jsontext import Json, encode
from plangate.common.schemas import Schema, schema_for
from plangate.common.subschemas import Subschemas
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import Edge
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.graph import Graph
from plangate.plans.core.input_limits import InputLimits
from plangate.plans.core.nodes import ITEMS, NODE, POLL, Call, Join, Node, Poll, Reason
from plangate.plans.core.values import Value, reads
from plangate.runs.core.events import SettledStatus


class Formula(Value):
    """JSON with its expressions compiled. It keeps its source `template`, so another process can compile it too."""

    __slots__ = ("template",)

    def __init__(self, template: Json) -> None:
        super().__init__(template)
        self.template = template


_NOTHING = Formula(None)


class Step:
    """One node, compiled: its tool or model, its expressions, its guards and its edges."""

    def __init__(self, node_id: str, node: Node, edges: dict[str, list[Edge]], facts: Facts) -> None:
        self.id, self.node = node_id, node
        self.tool: ToolFacts | None = facts.tools[node.tool] if isinstance(node, Call) else None
        self.model: ModelFacts | None = facts.model_for(node.model) if isinstance(node, Reason) else None
        self.callee = called.name if (called := self.tool or self.model) else ""
        """The name of its tool or its model."""
        self.slot_name = f"model:{self.callee}" if self.model else self.callee
        """The name under which a worker limits and counts its concurrent calls."""
        self.has_effect = bool(self.tool and self.tool.has_effect)
        """Whether calling it twice could do harm."""
        self.is_only_call = False
        """Whether it makes its plan's only call, so that the plan may be a wrapper around one direct tool call."""
        self.is_join = isinstance(node, Join)
        self.retries = node.retries if isinstance(node, Call | Reason) else 0
        self.timeout = node.timeout if isinstance(node, Call | Reason) else 0.0
        self.on_indeterminate = "retry"  # what to do when nobody knows whether a call happened
        self.guards: dict[str, Schema] = {}  # by argument name
        self.reuse = isinstance(node, Call | Reason) and node.reuse
        """Whether it may take a result that a related plan (an original or a clone) recorded, in place of calling."""
        self.confirm = False  # whether a person must confirm its calls during the run
        self.poll: Poll | None = None  # set if the call is repeated until `poll_condition` holds
        self.max_items = 0  # This and the next two are the settings of a `for_each`.
        self.max_parallel_items: int | None = None
        self.continues_on_error = False
        if isinstance(node, Call) and self.tool:
            self.on_indeterminate = node.indeterminate_policy(self.tool.replay_safe)
            self.guards = {name: schema_for(guard) for name, guard in node.guards.items()}
            self.confirm, self.poll = node.confirm, node.poll
            if for_each := node.for_each:
                self.max_items, self.max_parallel_items = for_each.max_items, for_each.max_parallel
                self.continues_on_error = for_each.on_error == "continue"
        values = {path: Formula(template) for path, template in node.templates().items()}
        self.reads = reads(node, dict(values))
        """The nodes whose results it reads."""
        self.items = values.pop(ITEMS, None)
        """The list for each of whose items a `for_each` node makes its call. None for any other node."""
        self.poll_condition = values.pop(POLL, None)
        self.formula = next(iter(values.values()), _NOTHING)
        """What the node computes: its value, its condition or its arguments."""
        self.edges = edges
        """Its outgoing edges by handle, each list sorted by target."""

    def is_gated(self, ungated: Container[str]) -> bool:
        """Whether it makes calls that only an approved run may make. `ungated` tools and models need no approval."""
        return self.has_effect or (bool(self.callee) and self.callee not in ungated)

    def edges_after(self, status: SettledStatus, value: Json) -> Sequence[Edge]:
        """The edges to take once the node ends with this status and value. Only `branch` and `select` use the value."""
        return self.edges.get("error" if status == "failed" else self.node.handle_for(value, self.edges), ())


class Program:
    """The steps of a frozen plan, and what follows from its graph. Every run of that plan's text can share it."""

    def __init__(self, frozen: Frozen) -> None:
        self.frozen = frozen
        self.size = len(encode(frozen))  # in bytes
        self.limits = frozen.document.limits
        self.graph = Graph(frozen.document)
        self.edges = {edge.id: edge for edge in frozen.document.edges}
        facts = frozen.facts
        self.steps = {
            node_id: Step(
                node_id, NODE.validate_python(frozen.definition(node_id)), self.graph.edges_by_handle(node_id), facts
            )
            for node_id in frozen.document.nodes
        }
        if len(calls := [step for step in self.steps.values() if step.callee]) == 1:
            calls[0].is_only_call = not (calls[0].items or calls[0].poll)
        self.entry = next(step for step in self.steps.values() if step.node.kind == "entry")
        self.args_schemas = {name: schema_for(tool.args_schema) for name, tool in frozen.tools.items()}
        self.args_subschemas = {name: Subschemas.root(tool.args_schema) for name, tool in frozen.tools.items()}
        self.predecessors = {s.id: frozenset(self.graph.predecessors(s.id)) for s in self.steps.values() if s.is_join}
        self.forks = {join: self.graph.fork_of(join) for join in self.predecessors}
        """For each join, the node at which its branches parted."""
        self.nodes_read_later = set(self.forks.values()).union(*(step.reads for step in self.steps.values()))
        """The nodes whose results a later node reads. Other nodes' results are kept only in the run's log."""

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis.of(self.frozen)

    @cached_property
    def input_limits(self) -> InputLimits:
        return InputLimits(self.analysis)

    @cached_property
    def unguarded(self) -> dict[str, list[str]]:
        """By node: the arguments that are computed during the run and have no guard. Only for calls with an effect."""
        # Nearly always there is no such expression, and the analysis is not needed.
        candidates = [
            step.id
            for step in self.steps.values()
            if step.has_effect and any(not path or path[0] not in step.guards for path, _ in step.formula.expressions)
        ]
        plan = Analysis.of(self.frozen) if candidates else None
        return {node: names for node in candidates if plan and (names := plan.unguarded(node))}

    def facts_from(self, nodes: Iterable[str]) -> Facts:
        """The tools and models of these nodes and of every node after them."""
        pending = list(set(nodes))
        ahead = set(pending)
        while pending:
            targets = {edge.target for edge in self.graph.outgoing[pending.pop()]} - ahead
            ahead |= targets
            pending += targets
        steps = [self.steps[node] for node in ahead]
        return Facts({s.tool.name: s.tool for s in steps if s.tool}, {s.model.name: s.model for s in steps if s.model})
