"""The plan document and its parsing. Only the outer shape is enforced here: a draft's nodes may hold anything."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, UnsetType

from plangate.common.jsontext import Json, Path, ensure_json, malformed
from plangate.common.limits import EDGES, NODES
from plangate.plans.core.values import ensure_expressions_fit

Count = Annotated[int, msgspec.Meta(ge=1)]
_Amount = Annotated[int, msgspec.Meta(ge=0)] | Annotated[float, msgspec.Meta(ge=0)]
_PROBLEM_CHARACTERS = 200
_ERROR = re.compile(r"(?P<problem>.*?)(?: - at `\$(?P<place>[\w.\[\]]*)`)?", re.DOTALL)
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    max_steps: Count = 10_000
    max_parallel: Count = 16


class Routine(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Makes the plan a routine, which is approved once for many uses within these limits."""

    days: Annotated[int, msgspec.Meta(ge=1, le=36_500, description="For how long the approval holds.")]
    runs_per_day: Annotated[int, msgspec.Meta(ge=1, le=1_000_000, description="The most uses in any 24 hours.")]
    amount_per_day: Annotated[dict[str, _Amount], msgspec.Meta(description="Unit → the most in any 24 hours.")] = {}
    callers: Annotated[list[str], msgspec.Meta(description="The groups that may use it, besides its author.")] = []

    @property
    def lifetime(self) -> timedelta:
        return timedelta(days=self.days)

    @property
    def budget(self) -> dict[str, Decimal]:
        """`amount_per_day` in exact decimals, as it was written."""
        return {unit: Decimal(str(amount)) for unit, amount in self.amount_per_day.items()}


class Edge(msgspec.Struct, frozen=True, gc=False, rename={"source": "from", "target": "to"}):
    id: str
    source: str
    target: str
    handle: str


class Document(msgspec.Struct, frozen=True):
    title: str = ""
    goal: str = ""
    limits: Limits = Limits()
    nodes: dict[str, Json] = {}
    edges: list[Edge] = []
    routine: Routine | UnsetType = UNSET
    """Unset and not None, so that it adds nothing to the text and the digest of an ordinary plan."""


class WrittenEdge(
    msgspec.Struct, frozen=True, gc=False, forbid_unknown_fields=True, rename={"source": "from", "target": "to"}
):
    """An edge as authors write it, with its defaults left out."""

    source: str
    target: str
    handle: str = "ok"
    id: Annotated[str, msgspec.Meta(min_length=1)] | None = None

    def complete(self) -> Edge:
        edge_id = self.id or default_edge_id(self.source, self.target, self.handle)
        return Edge(edge_id, self.source, self.target, self.handle)


class WrittenDocument(msgspec.Struct, forbid_unknown_fields=True):
    title: str = ""
    goal: str = ""
    limits: Limits = Limits()
    nodes: dict[str, Json] = {}
    edges: list[WrittenEdge] = []
    routine: Routine | None = None


ROUTINE_HELP = (
    "A `routine` has `days` and `runs_per_day` (whole numbers), and may have `amount_per_day` (an object of unit → "
    "number) and `callers` (a list of groups)."
)
_SHAPE_HELP = (
    "Send an object with `title` and `goal` (text), `limits` (`max_steps`, `max_parallel`), `nodes` (an object of id → "
    "node) and `edges` (a list of objects with `from`, `to` and optionally `handle` and `id`, all text)."
)


def default_edge_id(source: str, target: str, handle: str) -> str:
    return f"{source}>{target}/{handle}"


def parse_document(value: object) -> Document:
    """Reads JSON as a document. It refuses a wrong outer shape, and leaves what is inside the nodes to the checks."""
    enforce_size(_count(value, "nodes"), _count(value, "edges"))
    ensure_json(value, "invalid_document")
    if isinstance(value, dict):
        convert_or_refuse(value.get("routine"), Routine | None, ("routine",), ROUTINE_HELP)
    written: WrittenDocument = convert_or_refuse(value, WrittenDocument, (), _SHAPE_HELP)
    for node, definition in written.nodes.items():
        ensure_expressions_fit(definition, ("nodes", node))
    edges = [edge.complete() for edge in written.edges]
    return Document(written.title, written.goal, written.limits, written.nodes, edges, written.routine or UNSET)


def _count(document: object, field: str) -> int:
    """Counts the nodes or the edges of unchecked input, so that a huge plan is refused before it is read."""
    parts = document.get(field) if isinstance(document, dict) else None
    return len(parts) if isinstance(parts, dict | list) else 0


def enforce_size(nodes: int, edges: int) -> None:
    NODES.enforce(nodes, f"A plan of {nodes:,} nodes")
    EDGES.enforce(edges, f"A plan of {edges:,} edges")


def convert_or_refuse(value: Json, shape: Any, at: Path, fix: str) -> Any:
    """Converts the value to `shape`, or refuses it with the path of the mistake, taken from msgspec's message."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        found = _ERROR.fullmatch(str(error))
        assert found
        problem = found["problem"]
        path = [*at, *(int(step) if step.isdigit() else step for step in re.findall(r"\w+", found["place"] or ""))]
        if unknown := _UNKNOWN_FIELD.fullmatch(problem):
            problem, path = "there is no such field", [*path, unknown[1]]
        problem = problem[0].lower() + problem[1:_PROBLEM_CHARACTERS]
        raise malformed("invalid_document", path, problem, fix) from None
