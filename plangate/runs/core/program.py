"""An approved plan, compiled once for every execution of its nodes."""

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
    """A compiled value that keeps its template, so that another process can compile it again."""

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
        """The name under which its calls are limited and counted."""
        self.has_effect = bool(self.tool and self.tool.has_effect)
        """Whether calling it twice could do harm."""
        self.is_only_call = False
        """Whether its plan calls nothing else, and so may stand for a single call."""
        self.is_join = isinstance(node, Join)
        self.retries = node.retries if isinstance(node, Call | Reason) else 0
        self.timeout = node.timeout if isinstance(node, Call | Reason) else 0.0
        self.on_indeterminate = "retry"
        self.guards: dict[str, Schema] = {}
        self.reuse = isinstance(node, Call | Reason) and node.reuse
        self.confirm = False
        self.poll: Poll | None = None
        self.max_items = 0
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
        """What a `for_each` goes through."""
        self.poll_condition = values.pop(POLL, None)
        self.formula = next(iter(values.values()), _NOTHING)
        """What the node computes: its value, its condition or its arguments."""
        self.edges = edges
        """By handle, each list sorted by target."""

    def is_gated(self, ungated: Container[str]) -> bool:
        """Whether it makes calls that only an approved run may make."""
        return self.has_effect or (bool(self.callee) and self.callee not in ungated)

    def edges_after(self, status: SettledStatus, value: Json) -> Sequence[Edge]:
        """The edges to take after this status and value. Only a `branch` or a `select` looks at the value."""
        return self.edges.get("error" if status == "failed" else self.node.handle_for(value, self.edges), ())


class Program:
    """The steps of a frozen plan, and what follows from its graph. Every run of that plan's text can share it."""

    def __init__(self, frozen: Frozen) -> None:
        self.frozen = frozen
        self.size = len(encode(frozen))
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
        """For each join, the node at which the routes into it parted."""
        self.nodes_read_later = set(self.forks.values()).union(*(step.reads for step in self.steps.values()))
        """The nodes whose results a later node reads. Those of all others are only in the log."""

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis.of(self.frozen)

    @cached_property
    def input_limits(self) -> InputLimits:
        return InputLimits(self.analysis)

    @cached_property
    def unguarded(self) -> dict[str, list[str]]:
        """For each call with an effect that has any: its arguments that are computed in the run, and have no guard."""
        # Nearly always there is no such expression, and the analysis is not needed.
        candidates = [
            step.id
            for step in self.steps.values()
            if step.has_effect and any(not path or path[0] not in step.guards for path, _ in step.formula.expressions)
        ]
        plan = Analysis.of(self.frozen) if candidates else None
        return {node: names for node in candidates if plan and (names := plan.unguarded(node))}

    def facts_from(self, nodes: Iterable[str]) -> Facts:
        """The tools and models that a run may still use, once it stands at these nodes."""
        pending = list(set(nodes))
        ahead = set(pending)
        while pending:
            targets = {edge.target for edge in self.graph.outgoing[pending.pop()]} - ahead
            ahead |= targets
            pending += targets
        steps = [self.steps[node] for node in ahead]
        return Facts({s.tool.name: s.tool for s in steps if s.tool}, {s.model.name: s.model for s in steps if s.model})
