"""The types of the API's responses, as far as clients use them. They stay plain dicts, so no other field is lost."""

from typing import Literal, NotRequired, TypedDict

from plangate.common.jsontext import Json, JsonObject


class Person(TypedDict):
    name: str


class Decision(TypedDict):
    type: Literal["froze", "voted", "approved", "authorized", "rejected", "unfroze", "expired"]
    by: NotRequired[Person]
    comment: NotRequired[str]
    input: NotRequired[JsonObject]
    routine: NotRequired[JsonObject]
    voters: NotRequired[list[Person]]


class Issue(TypedDict):
    code: str
    severity: Literal["blocking", "advisory"]
    node: str | None
    edge: str | None
    message: str
    fix: str


class PlanBrief(TypedDict):
    id: str
    state: Literal["editable", "reviewable", "executable"]
    revision: int
    has_run: bool
    is_routine: bool
    url: str


class ListedPlan(PlanBrief):
    title: str


class PreviewState(TypedDict):
    id: str
    state: Literal["pending", "ready"]


class Votes(TypedDict):
    missing: NotRequired[list[JsonObject]]


class PlanStatus(PlanBrief):
    votes: Votes | None
    preview: PreviewState | None
    decisions: list[Decision]


class Plan(PlanStatus):
    digest: str
    document: JsonObject
    provenance: JsonObject | None
    issues: list[Issue]


class Lookup(TypedDict):
    node: str
    tool: str
    args: Json
    status: str
    value: Json


class ShownCall(TypedDict):
    node: str
    item: int | None
    tool: str
    args: JsonObject
    later: list[str]
    says: str | None
    list_later: bool
    certain: bool
    on_failure: bool
    times: int


class Failure(TypedDict):
    node: str
    code: str
    message: str


class Effects(TypedDict):
    lookups: list[Lookup]
    calls: list[ShownCall]
    totals: dict[str, str]
    reused: list[ShownCall]
    failures: list[Failure]
    cut_short: str | None


class Routine(TypedDict):
    id: str
    title: str
    goal: str
    limits: JsonObject
    fields: JsonObject
    used: JsonObject
    is_live: bool
    ends_at: str
    prose: NotRequired[str]


class Tool(TypedDict):
    name: str
    description: str
    effect: str
    gated: bool
    replay_safe: bool
    args_schema: JsonObject


Interruption = TypedDict("Interruption", {"kind": str, "class": Literal["resumable", "halting"], "message": str})


class FrameRef(TypedDict):
    frame: int
    node: str


class Waiting(FrameRef):
    reason: Literal["time", "confirm", "changed", "repeat"]
    until: str | None
    calls: list[JsonObject] | None


WAITS_FOR = {
    "time": "a time, or the next check of a condition",
    "confirm": "a person to confirm it",
    "changed": "a person, since it is not the call that the preview showed",
    "repeat": "a person, since the plan's family may have made this call already",
}
"""What each `reason` of a wait means."""


class ItemLeft(FrameRef):
    index: int
    status: Literal["failed", "unattempted"]
    item: Json
    args: Json
    error: JsonObject | None


class RunDetail(TypedDict):
    url: str
    outcome: Literal["running", "completed", "halted", "aborted"]
    interruption: Interruption | None
    frontier: list[FrameRef]
    waiting: list[Waiting]
    indeterminate: list[FrameRef]
    possible_double_effects: list[FrameRef]
    steps: int
    handled_failures: int
    failed_items: int
    unattempted_items: int


class Event(TypedDict):
    seq: int
    type: str
    node: NotRequired[str]
    status: NotRequired[str]
    value: NotRequired[Json]
    reused_from: NotRequired[JsonObject | None]
