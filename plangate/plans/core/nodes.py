"""The seven kinds of node."""

import keyword
from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from plangate.common.jsontext import Json, JsonObject

Seconds = Annotated[float, Field(gt=0, le=30 * 24 * 3600, description="Seconds that one attempt may take.")]
Retries = Annotated[int, Field(ge=0, le=100, description="How often a failed attempt is repeated, with backoff.")]
Args = Annotated[JsonObject, Field(description='JSON, in which {"$expr": "…"} stands for an expression\'s result.')]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class _Node(_Strict):
    label: str = Field("", description="Words for people. It changes nothing.")


class Entry(_Node):
    """Where the run begins. Its value is the run's input."""

    kind: Literal["entry"]
    fields: JsonObject = Field({}, description="Name → JSON Schema. A field is required unless it has a `default`.")


class ForEach(_Strict):
    items: Json = Field(description="A list, or an expression that gives one. `args` see each element as `item`.")
    max_items: int = Field(ge=1, description="A longer list fails the node before any call.")


class Call(_Node):
    """Invokes a tool. Its value is the tool's result."""

    kind: Literal["call"]
    tool: str
    args: Args = {}
    guards: JsonObject = Field({}, description="Argument name → JSON Schema that its value must fit.")
    on_indeterminate: Literal["retry", "halt", "skip"] | None = Field(
        None, description="What to do when nobody knows whether the call happened. Default: retry if replay-safe."
    )
    replay_safe: bool | None = Field(None, description="`true` asserts the tool's fact; `false` renounces it.")
    timeout: Seconds = 300
    retries: Retries = 0
    for_each: ForEach | None = None


class Reason(_Node):
    """Asks a model, which has no tools. Its value is the answer."""

    kind: Literal["reason"]
    prompt: str
    args: Args = {}
    output: Json = Field(description="The JSON Schema that the answer must fit.")
    model: str | None = None
    timeout: Seconds = 300
    retries: Retries = 0


class Transform(_Node):
    """Computes a value."""

    kind: Literal["transform"]
    value: Json


class Branch(_Node):
    """Follows its `match` or its `no_match` edges."""

    kind: Literal["branch"]
    when: str = Field(description="An expression that gives a boolean.")


class Select(_Node):
    """Follows its `case:<label>` edges, or `default` where no case matches."""

    kind: Literal["select"]
    by: str = Field(description="An expression that gives a string.")


class Join(_Node):
    """Waits for each of its predecessors, and merges their values."""

    kind: Literal["join"]


Node: TypeAlias = Entry | Call | Reason | Transform | Branch | Select | Join
NODE: TypeAdapter[Node] = TypeAdapter(Annotated[Node, Field(discriminator="kind")])

KINDS: dict[str, type[Node]] = {model.__name__.lower(): model for model in get_args(Node)}
HANDLES = {
    "entry": ("ok",),
    "call": ("ok", "error"),
    "reason": ("ok", "error"),
    "transform": ("ok", "error"),
    "branch": ("match", "no_match", "error"),
    "select": ("default", "error"),
    "join": ("ok",),
}
CASE = "case:"
"""A `select` also has every handle that begins with this."""
NODE_ID = "[a-z][a-z0-9_]{0,63}"
RESERVED_IDS = frozenset({*keyword.kwlist, "true", "false", "null"})


def has_handle(kind: str, handle: str) -> bool:
    return handle in HANDLES[kind] or (kind == "select" and handle.startswith(CASE))


def on_indeterminate(call: Call, tool_is_replay_safe: bool) -> Literal["retry", "halt", "skip"]:
    """The call's own decision, or else the default for its tool."""
    return call.on_indeterminate or ("retry" if tool_is_replay_safe and call.replay_safe is not False else "halt")
