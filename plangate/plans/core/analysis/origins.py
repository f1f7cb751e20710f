"""Where each value comes from. A constant is computed now. Any other value is open: it is decided during the run, and
is traced to what it depends on."""

from collections.abc import Callable, Iterable
from itertools import groupby, islice
from typing import Literal, NamedTuple, assert_never

from plangate.common.jsontext import Json, JsonObject, encode
from plangate.common.subschemas import Subschemas, may_hold_whole_floats, with_integers
from plangate.common.wording import quoted
from plangate.plans.core.analysis.parsing import ParsedNodes
from plangate.plans.core.analysis.routes import Routes
from plangate.plans.core.expressions import Evaluation, ExpressionFailed
from plangate.plans.core.expressions.evaluation import MAX_WORK, UNIT, type_name
from plangate.plans.core.nodes import ITEM, ITEMS, Call, Conditional, Entry, Join, Node, Reason, Transform, Wait
from plangate.plans.core.values import Value

ALL_ARGUMENTS = "$expr"  # the name that stands for a call's arguments where one expression gives them all
MAX_DEPENDENCIES = 20
"""The most that are kept of each kind, so that many inputs can't crowd out one model."""
_MIN_WORK = 256 * UNIT


class Dependency(NamedTuple):
    """Something that is known only during the run."""

    kind: Literal["input", "reason", "call", "route", "error", "uncomputed"]
    """`route`: whether `node` ran. `error`: how `node` fails. `uncomputed`: `node` is too costly to work out now."""
    node: str
    field: str = ""
    """The input field, or empty if all of the input is read."""

    def __str__(self) -> str:
        node = quoted(self.node)
        return {
            "input": f"the input {quoted(self.field)}" if self.field else "the run's input",
            "reason": f"the model's answer in {node}",
            "call": f"the result of {node}",
            "route": f"whether {node} ran",
            "error": f"the failure of {node}",
            "uncomputed": f"a computation in {node} that only the run can finish",
        }[self.kind]


class Origin(NamedTuple):
    """What is known about one value before the run.

    If all its fields are empty, a blocking issue hides the value, or its `for_each` list is empty.
    """

    values: tuple[Json, ...] = ()
    """The constant; or, if `per_item`, one for each element of a constant `for_each` list."""
    per_item: bool = False
    dependencies: tuple[Dependency, ...] = ()
    """The value is open if it has any."""
    failure: str = ""
    """Why it fails in every run."""

    @property
    def is_constant(self) -> bool:
        return bool(self.values) and not self.per_item


class _ConstantScope(dict[str, Json]):
    """A scope of what is known before the run."""

    def value(self, name: str) -> Json:
        return self[name]

    def read_artifact(self, handle: Json, max_bytes: int) -> bytes:
        raise _NeedsARun


class _NeedsARun(Exception):
    pass


class Origins:
    """The origin of each node's value, arguments and `for_each` list."""

    def __init__(
        self,
        parsed: ParsedNodes,
        routes: Routes,
        args_schema: Callable[[str], Subschemas],
        given: JsonObject | None = None,
    ) -> None:
        """`args_schema` gives a tool's, by its name. The input fields in `given` count as constants."""
        self.values: dict[str, Origin] = {}
        self.items: dict[str, Origin] = {}
        self.arguments: dict[str, dict[str, Origin]] = {}
        self._parsed, self._routes, self._given = parsed, routes, given or {}
        self._args_schema, self._work_left = args_schema, MAX_WORK
        self._sent: dict[tuple[str, str, int], tuple[Json, Json]] = {}
        for name in [*routes.order, *sorted(parsed.nodes.keys() - routes.position.keys())]:
            if name in parsed.nodes:
                self.values[name] = self._of_node(name, parsed.nodes[name])

    def _of_node(self, name: str, node: Node) -> Origin:
        match node:
            case Entry():
                return Origin(dependencies=(Dependency("input", name),))
            case Join() | Wait():
                return Origin((None,))
            case Call() | Reason():
                self._trace_arguments(name, node)
                # A list that goes on after a failure gives its items back, beside their results.
                gives_items = isinstance(node, Call) and node.for_each and node.for_each.on_error == "continue"
                from_items = self.items[name].dependencies if gives_items else ()
                return Origin(dependencies=_capped({Dependency(node.kind, name), *from_items}))
            case Transform() | Conditional():
                return self._computed(name, node)
            case _:
                assert_never(node)

    def _computed(self, name: str, node: Node) -> Origin:
        (value,) = self._parsed.values[name].values()
        origin = self._trace(name, value)
        if isinstance(node, Conditional) and origin.values and type(origin.values[0]) is not node.value_type:
            origin = Origin(failure=f"a {node.kind} can't decide by {type_name(origin.values[0])}")
        return origin._replace(dependencies=(Dependency("error", name),)) if origin.failure else origin

    def _trace_arguments(self, name: str, node: Call | Reason) -> None:
        values, items = self._parsed.values[name], None
        if isinstance(node, Call) and node.for_each:
            items = self.items[name] = self._trace(name, values[ITEMS])
            if items.values and not (type(items.values[0]) is list and len(items.values[0]) <= node.for_each.max_items):
                items = Origin(failure=f"`for_each.items` is no list of at most {node.for_each.max_items} items")
        arguments = self.arguments[name] = {}
        for place, value in values.items():
            if place[0] == "args":
                origin = self._trace(name, value, items)
                if len(place) > 1:
                    arguments[str(place[1])] = origin
                elif origin.is_constant and type(given := origin.values[0]) is dict and ALL_ARGUMENTS not in given:
                    arguments |= {key: Origin((part,)) for key, part in given.items()}
                else:
                    arguments[ALL_ARGUMENTS] = origin
        if isinstance(node, Call):
            for key, origin in arguments.items():
                sent = tuple(self._as_sent(value, node.tool, key) for value in origin.values)
                arguments[key] = origin._replace(values=sent)

    def _as_sent(self, value: Json, tool: str, name: str) -> Json:
        """The value as the tool will get it, with `5.0` as `5` where the tool takes an integer.

        One large constant may go to a thousand calls, so the result is cached by `id`, and the value is kept alive.
        """
        if not isinstance(value, float | dict | list):
            return value
        if (key := (tool, name, id(value))) not in self._sent:
            schema = self._args_schema(tool)
            here = schema if name == ALL_ARGUMENTS else schema.any().at(name)
            self._sent[key] = value, with_integers(value, here) if may_hold_whole_floats(encode(value)) else value
        return self._sent[key][1]

    def _trace(self, node: str, value: Value | None, items: Origin | None = None) -> Origin:
        if value is None:
            return Origin()
        if value.is_constant:
            return Origin((value.evaluate(_ConstantScope()),))
        dependencies: set[Dependency] = set()
        known = _ConstantScope()
        for name, key in value.paths:
            origin = items if items is not None and name == ITEM else self._read(node, name, key)
            dependencies.update(origin.dependencies)
            if origin.values:
                known[name] = origin.values[0]
        if dependencies:
            return Origin(dependencies=_capped(dependencies))
        per_item = items is not None and ITEM in value.references
        if len(known) < len(value.references):
            return Origin(failure=items.failure if items is not None and per_item else "")
        return self._evaluate(node, value, known, per_item)

    def _read(self, node: str, name: str, key: str | None) -> Origin:
        """The origin of what `node` gets when it reads `name`, or the key `key` of it."""
        routes = self._routes
        if not (name in self.values and name in routes.position and node in routes.position):
            return Origin()
        if not routes.is_upstream(name, node):
            return Origin()
        if name == routes.graph.entry:
            from_input = Origin(dependencies=(Dependency("input", name, key or ""),))
            return Origin((self._given,)) if self._is_given(key) else from_input
        origin = self.values[name]
        if routes.always_precedes(name, node) or not origin.values:
            return origin
        deciders = islice(routes.deciders(name, node), MAX_DEPENDENCIES)
        deciding = (each for decider in deciders for each in self.values.get(decider, Origin()).dependencies)
        return Origin(dependencies=(Dependency("route", name), *deciding))

    def _is_given(self, field: str | None) -> bool:
        """Whether the input field is known. None stands for all of the input."""
        if field is not None or not self._given:
            return field in self._given
        entry = self._parsed.nodes[self._routes.graph.entry]
        return isinstance(entry, Entry) and entry.fields.keys() <= self._given.keys()

    def _evaluate(self, node: str, value: Value, known: _ConstantScope, per_item: bool) -> Origin:
        """Computes a constant. The whole plan shares one work limit, and a value that exceeds it counts as open."""
        allowed = max(self._work_left // 4, _MIN_WORK)
        evaluation = Evaluation(known, allowed)
        try:
            if not per_item:
                return Origin((value.evaluate_in(evaluation),))
            items, results = known[ITEM], []
            evaluation.spend(len(items) * UNIT * sum(16 + len(expression.text) for _, expression in value.expressions))
            for item in items:
                known[ITEM] = item
                results.append(value.evaluate_in(evaluation))
            return Origin(tuple(results), per_item=True)
        except (ExpressionFailed, _NeedsARun) as failure:
            if evaluation.work_left < 0 or isinstance(failure, _NeedsARun):
                return Origin(dependencies=(Dependency("uncomputed", node),))
            return Origin(failure=str(failure))
        finally:
            self._work_left -= allowed - max(evaluation.work_left, 0)


def _capped(dependencies: Iterable[Dependency]) -> tuple[Dependency, ...]:
    by_kind = groupby(sorted(dependencies), key=lambda dependency: dependency.kind)
    return tuple(dependency for _, group in by_kind for dependency in islice(group, MAX_DEPENDENCIES))
