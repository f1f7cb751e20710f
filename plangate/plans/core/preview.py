"""A preview is a dry run of a plan. It makes the *look-ups*, which are the calls to tools that need no approval
(*ungated*), and lists the other, *gated* calls for the approver.

These shapes are a stored format: see docs/evidence.md before changing one.
"""

from datetime import datetime
from typing import Literal, TypeAlias

import msgspec

from plangate.common.jsontext import Json, JsonObject
from plangate.common.limits import MIB

MOST_LOOKUPS = 1000
MOST_SECONDS = 60
MOST_BYTES = 16 * MIB
MOST_SOURCES = 10

PreviewLimit: TypeAlias = Literal["lookups", "seconds", "bytes"]
CauseKind: TypeAlias = Literal[
    "input",  # the run's input
    "gated",  # the result of a gated read or model
    "effect",  # the result of a write or destructive call
    "after_effect",  # the result of an ungated call that lies behind such a call
    "polled",  # the result of a call that is repeated until a condition holds
    "confirmed",  # the result of a call that first waits for a person
    "alternatives",  # a value that differs between routes, of which the run takes one
    "limit",  # the preview had reached one of its limits
    "not_looked_up",  # the result of an ungated call, where no preview is ready
]


class _Stored(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    pass


class Cause(_Stored, frozen=True, order=True):
    """Why a value is known only during the run, and the node at which that begins."""

    kind: CauseKind
    node: str
    field: str = ""
    """The input field, or empty if all of the input is read."""


class Condition(_Stored, frozen=True):
    """A handle that only the run can choose, such as `match` of a branch that reads the input."""

    node: str
    handle: str


class Lookup(_Stored, frozen=True):
    """A call to an ungated tool or model that the preview made."""

    node: str
    item: int | None
    tool: str
    """The name of the tool or the model."""
    args: Json
    at: datetime
    status: Literal["ok", "failed"]
    value: Json
    """Its result. That of a failure is `{"error": {"code", "message"}}`, as in a run."""


class ShownCall(_Stored, frozen=True):
    """A call to a gated tool or model that the run may make."""

    node: str
    item: int | None
    """Its index in its list. None outside a list, and for the one entry that stands for a list which is unknown."""
    tool: str
    """The name of the tool or the model."""
    args: JsonObject
    """The arguments that are known."""
    later: dict[str, tuple[Cause, ...]] = {}
    """The other arguments, each with why it is unknown. If one expression gives them all, its name is `$expr`."""
    list_later: tuple[Cause, ...] = ()
    """Why its list is unknown, if it is. The entry then serves up to `max_items` calls."""
    routes: tuple[int, ...] = (0,)
    """The routes to its node that it belongs to, by their numbers in `Preview.routes`."""
    times: int = 1
    """On how many of those routes one run may make it. It is 1 where they exclude each other."""
    certain: bool = True
    """Whether the run makes it, provided that nothing fails and that what was looked up stays the same."""
    on_failure: bool = False
    """Whether it is made only if a step fails whose outcome is not yet known."""
    conditions: tuple[Condition, ...] = ()
    """The last few handles that must be taken for it to be made. A call can be uncertain without any."""
    sources: tuple[int, ...] = ()
    """The look-ups that its values came from, by their places in `Preview.lookups`, the nearest first.

    A list of more than MOST_SOURCES look-ups is left out.
    """
    element: Json = None
    """The element of its list, as `item` gives it."""


class Failure(_Stored, frozen=True):
    """A step that would fail as things stand, for example because a look-up failed or a value misses its guard."""

    node: str
    code: str
    message: str
    stops_run: bool
    """Whether it has no `error` edge."""
    certain: bool
    """Whether the run is sure to reach it."""


class Preview(_Stored, frozen=True):
    """What a plan would do, as far as that can be known without making a gated call."""

    lookups: list[Lookup] = []
    calls: list[ShownCall] = []
    reused: list[ShownCall] = []
    """The calls that are not made, because the plan's family has a result for them."""
    failures: list[Failure] = []
    ungated: list[str] = []
    """The plan's tools and models that were ungated."""
    routes: list[list[tuple[int, str]]] = []
    """The ways into route 1, route 2 and so on. Each is an earlier route, and the edge or the join that follows it.

    Route 0 begins at the entry, and a new one wherever routes meet.
    """
    cut_short: PreviewLimit | None = None
    """The limit after which the rest is unknown, if one was reached."""


read_preview = msgspec.json.Decoder(Preview).decode
