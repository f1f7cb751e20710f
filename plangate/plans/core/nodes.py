"""The kinds of node. Each class declares its fields, and what the rest of the code must know about its kind.

A class's docstring and its fields' descriptions are published in the JSON Schema of a plan.
"""

import keyword
from abc import abstractmethod
from collections.abc import Container
from datetime import UTC, datetime, timedelta
from typing import Annotated, ClassVar, Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from plangate.common.jsontext import Json, JsonObject

NODE_ID = "[a-z][a-z0-9_]{0,63}"
RESERVED_IDS = frozenset({*keyword.kwlist, "true", "false", "null"})
CASE = "case:"
"""The prefix of the handles that a `select` chooses between."""
ITEM = "item"
"""The name under which the `args` of a `for_each` call see each element."""
RESULT = "result"
"""The name under which a poll's condition sees what the tool answered."""
LONGEST_WAIT = timedelta(days=90)
MOST_POLLS = 100_000

FieldPath: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead to a part of a node's definition."""
ITEMS: FieldPath = ("for_each", "items")
POLL: FieldPath = ("poll", "until")

OnIndeterminate: TypeAlias = Literal["retry", "halt", "skip", "fail"]

Seconds = Annotated[float, Field(gt=0, le=30 * 24 * 3600, description="Seconds that one attempt may take.")]
Retries = Annotated[int, Field(ge=0, le=100, description="How often a failed attempt is repeated, with backoff.")]
Args = Annotated[JsonObject, Field(description='JSON, in which {"$expr": "…"} stands for an expression\'s result.')]
Reuse = Annotated[
    bool, Field(description="In a clone: take the result of a relative's completed call with the same arguments.")
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class BaseNode(_Strict):
    """What a kind can declare. By default a node evaluates nothing, holds no schema, and always leaves by `ok`."""

    handles: ClassVar[tuple[str, ...]] = ("ok",)
    """The handles that its edges may have. A kind that can fail has `error`."""
    has_cases: ClassVar[bool] = False
    """Whether it also has every handle that begins with CASE."""
    schema_fields: ClassVar[dict[str, Literal["one", "by name"]]] = {}
    """The fields that hold JSON Schemas: either one schema, or an object of name → schema."""

    label: str = Field("", description="Words for people. It changes nothing.")

    @classmethod
    def kind_name(cls) -> str:
        return cls.__name__.lower()

    @classmethod
    def has_handle(cls, handle: str) -> bool:
        return handle in cls.handles or (cls.has_cases and handle.startswith(CASE))

    def handle_for(self, value: Json, connected: Container[str]) -> str:
        """The handle that the node takes when it succeeds with this value. `connected` are those that have edges."""
        return "ok"

    def templates(self) -> dict[FieldPath, Json]:
        """Each value that the node evaluates, as JSON that may hold `{$expr: …}`."""
        return {}

    def local_names(self, path: FieldPath) -> tuple[str, ...]:
        """The names, besides node ids, that the expressions at this path can read."""
        return ()

    def schemas(self) -> dict[FieldPath, Json]:
        found: dict[FieldPath, Json] = {}
        for field, holds in self.schema_fields.items():
            value = getattr(self, field)
            found |= {(field,): value} if holds == "one" else {(field, name): value[name] for name in value}
        return found


class Entry(BaseNode):
    """Where the run begins. Its value is the run's input."""

    schema_fields = {"fields": "by name"}

    kind: Literal["entry"]
    fields: JsonObject = Field({}, description="Name → JSON Schema. A field is required unless it has a `default`.")


class ForEach(_Strict):
    items: Json = Field(description="A list, or an expression that gives one. `args` see each element as `item`.")
    max_items: int = Field(ge=1, description="A longer list fails the node before any call.")
    on_error: Literal["stop", "continue"] = Field(
        "stop",
        description="`stop`: a failed item fails the node, and no further item is begun. `continue`: every item is "
        'tried, and the value is {"done": [{"index", "item", "value"}], "failed": [{"index", "item", "error"}]}.',
    )
    max_parallel: int | None = Field(None, ge=1, description="Lowers the plan's own. With 1, items go in order.")


class Poll(_Strict):
    until: str = Field(description="An expression that gives a boolean. It sees the tool's answer as `result`.")
    every: float = Field(gt=0, le=LONGEST_WAIT.total_seconds(), description="Seconds between two calls.")
    max_seconds: float = Field(
        gt=0, le=LONGEST_WAIT.total_seconds(), description="Seconds after which the node fails with `poll_timeout`."
    )


class Call(BaseNode):
    """Invokes a tool. Its value is the tool's result."""

    handles = ("ok", "error")
    schema_fields = {"guards": "by name"}

    kind: Literal["call"]
    tool: str
    args: Args = {}
    guards: JsonObject = Field({}, description="Argument name → JSON Schema that its value must fit.")
    on_indeterminate: OnIndeterminate | None = Field(
        None, description="What to do when nobody knows whether the call happened. Default: retry if replay-safe."
    )
    replay_safe: bool | None = Field(None, description="`true` asserts the tool's fact; `false` renounces it.")
    timeout: Seconds = 300
    retries: Retries = 0
    for_each: ForEach | None = None
    poll: Poll | None = Field(None, description="Calls a `read` tool again and again, until a condition holds.")
    confirm: bool = Field(False, description="The run waits until a person confirms the call's real arguments.")
    reuse: Reuse = False

    def templates(self) -> dict[FieldPath, Json]:
        items = {ITEMS: self.for_each.items} if self.for_each else {}
        condition = {POLL: {"$expr": self.poll.until}} if self.poll else {}
        return items | {("args",): self.args} | condition

    def local_names(self, path: FieldPath) -> tuple[str, ...]:
        item = (ITEM,) if self.for_each and path[0] != "for_each" else ()
        return (*item, RESULT) if path[0] == "poll" else item

    def indeterminate_policy(self, tool_is_replay_safe: bool) -> OnIndeterminate:
        """The call's own `on_indeterminate`, or else the default for its tool."""
        return self.on_indeterminate or ("retry" if tool_is_replay_safe and self.replay_safe is not False else "halt")


class Reason(BaseNode):
    """Asks a model, which has no tools. Its value is the answer."""

    handles = ("ok", "error")
    schema_fields = {"output": "one"}

    kind: Literal["reason"]
    prompt: str
    args: Args = {}
    output: Json = Field(description="The JSON Schema that the answer must fit.")
    model: str | None = None
    timeout: Seconds = 300
    retries: Retries = 0
    reuse: Reuse = False

    def templates(self) -> dict[FieldPath, Json]:
        return {("args",): self.args}


class Transform(BaseNode):
    """Computes a value."""

    handles = ("ok", "error")

    kind: Literal["transform"]
    value: Json

    def templates(self) -> dict[FieldPath, Json]:
        return {("value",): self.value}


class Conditional(BaseNode):
    """A node that evaluates one expression, and takes the handle that the result chooses."""

    expression_field: ClassVar[str]
    """The field that holds the expression, as bare text."""
    value_type: ClassVar[type]
    """The node fails if the expression gives any other type."""

    @property
    def expression(self) -> str:
        text: str = getattr(self, self.expression_field)
        return text

    def templates(self) -> dict[FieldPath, Json]:
        return {(self.expression_field,): {"$expr": self.expression}}

    @abstractmethod
    def handle_for(self, value: Json, connected: Container[str]) -> str: ...


class Branch(Conditional):
    """Follows its `match` or its `no_match` edges."""

    handles = ("match", "no_match", "error")
    expression_field = "when"
    value_type = bool

    kind: Literal["branch"]
    when: str = Field(description="An expression that gives a boolean.")

    def handle_for(self, value: Json, connected: Container[str]) -> str:
        return "match" if value else "no_match"


class Select(Conditional):
    """Follows its `case:<label>` edges, or `default` where no case matches."""

    handles = ("default", "error")
    has_cases = True
    expression_field = "by"
    value_type = str

    kind: Literal["select"]
    by: str = Field(description="An expression that gives a string.")

    def handle_for(self, value: Json, connected: Container[str]) -> str:
        return f"{CASE}{value}" if f"{CASE}{value}" in connected else "default"


class Join(BaseNode):
    """Waits for each of its predecessors, and merges their values."""

    kind: Literal["join"]


class Wait(BaseNode):
    """Waits for some `seconds`, or `until` a time, and holds back no other branch. Its value is null."""

    model_config = ConfigDict(json_schema_extra={"oneOf": [{"required": ["seconds"]}, {"required": ["until"]}]})

    kind: Literal["wait"]
    seconds: float | None = Field(
        None, ge=0, le=LONGEST_WAIT.total_seconds(), description="A constant, of at most 90 days."
    )
    until: str | None = Field(
        None, description="A constant time with its zone, such as `2031-05-04T09:00:00+02:00`, at most 90 days away."
    )

    @property
    def time(self) -> datetime:
        """`until`, as it was written. Raises ValueError if it is no time."""
        return datetime.fromisoformat((self.until or "").upper())

    def ends_at(self, now: datetime) -> datetime:
        """When a wait that begins now ends, in UTC. One for a time in the past ends now."""
        if self.until is None:
            return (now + timedelta(seconds=self.seconds or 0)).astimezone(UTC)
        return max(now, self.time).astimezone(UTC)


Node: TypeAlias = Entry | Call | Reason | Transform | Branch | Select | Join | Wait
"""Add a kind here, and mypy names each `match` that must learn about it."""
NODE: TypeAdapter[Node] = TypeAdapter(Annotated[Node, Field(discriminator="kind")])
KINDS: dict[str, type[Node]] = {kind.kind_name(): kind for kind in get_args(Node)}
EXPRESSION_FIELDS = {kind.expression_field for kind in KINDS.values() if issubclass(kind, Conditional)}


def class_of(definition: Json) -> type[Node] | None:
    """The class that a draft's node names as its `kind`, if it names one. Its other fields may be wrong."""
    kind = definition.get("kind") if isinstance(definition, dict) else None
    return KINDS.get(kind) if isinstance(kind, str) else None
