"""The types of the API's responses. They are plain dicts, so a field that a later server adds is not lost.

Times are ISO 8601 text, and amounts are decimal text.
"""

from typing import Literal, NotRequired, TypedDict

from plangate.common.jsontext import Json, JsonObject

State = Literal["editable", "reviewable", "executable"]
Outcome = Literal["running", "completed", "halted", "aborted"]


class Person(TypedDict):
    id: int
    name: str


class Decision(TypedDict):
    type: Literal["froze", "voted", "approved", "authorized", "rejected", "unfroze", "expired"]
    at: str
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
    state: State
    state_since: str
    revision: int
    has_run: bool
    is_routine: bool
    url: str


class Change(TypedDict):
    tool: str
    effect: str
    calls: int


class ListedPlan(PlanBrief):
    title: str
    author: str
    changes: list[Change]


class PreviewState(TypedDict):
    id: str
    state: Literal["pending", "ready"]


class Votes(TypedDict):
    needed: int
    given: list[Person]
    missing: list[JsonObject]


class PlanStatus(PlanBrief):
    votes: Votes | None
    preview: PreviewState | None
    decisions: list[Decision]


def is_preview_pending(plan: PlanStatus) -> bool:
    return bool(plan["preview"] and plan["preview"]["state"] == "pending")


class Plan(PlanStatus):
    author: str
    digest: str
    document: JsonObject
    provenance: JsonObject | None
    routine: JsonObject | None
    issues: list[Issue]


class Applied(TypedDict):
    revision: int
    digest: str
    clock: int
    issues: list[Issue]


class Edit(TypedDict):
    type: Literal["edited"]
    at: str
    revision: int
    digest: str
    by: Person
    owner: Person | None
    ops: list[JsonObject]


class Lookup(TypedDict):
    node: str
    item: int | None
    tool: str
    args: Json
    at: str
    status: Literal["ok", "failed"]
    value: Json


class ShownCall(TypedDict):
    node: str
    item: int | None
    tool: str
    args: JsonObject
    later: list[str]
    why_later: list[Json]
    says: str | None
    amount: str | None
    unit: str | None
    list_later: bool
    certain: bool
    on_failure: bool
    times: int


class Failure(TypedDict):
    node: str
    code: str
    message: str
    stops_run: bool
    certain: bool


class ExpectedStop(TypedDict):
    kind: str
    node: str
    message: str


class Effects(TypedDict):
    preview: PreviewState | None
    lookups: list[Lookup]
    calls: list[ShownCall]
    totals: dict[str, str]
    reused: list[ShownCall]
    failures: list[Failure]
    expected_stop: ExpectedStop | None
    cut_short: str | None


class Routine(TypedDict):
    id: str
    digest: str
    title: str
    goal: str
    author: str
    approved_by: list[Person]
    limits: JsonObject
    fields: JsonObject
    used: JsonObject
    is_live: bool
    ends_at: str
    may_use: bool


class RoutineDetail(Routine):
    prose: str


class Tool(TypedDict):
    name: str
    description: str
    effect: str
    gated: bool
    replay_safe: bool
    args_schema: JsonObject
    version: str
    target: str
    format: NotRequired[int]
    places: NotRequired[dict[str, str]]
    says: NotRequired[str]
    amount: NotRequired[str]
    unit: NotRequired[str]


class Model(TypedDict):
    name: str
    model: str
    target: str
    default: bool
    gated: bool
    format: NotRequired[int]


class CallAnswer(TypedDict):
    status: Literal["done", "failed", "pending", "rejected", "unknown"]
    value: Json
    error: JsonObject | None
    message: str
    plan: str | None
    url: str | None


Interruption = TypedDict("Interruption", {"kind": str, "class": Literal["resumable", "halting"], "message": str})


class FrameRef(TypedDict):
    frame: int
    node: str


class Waiting(FrameRef):
    reason: Literal["time", "confirm", "changed", "repeat"]
    reasons: list[str]
    until: str | None
    calls: list[JsonObject] | None
    voted: list[Person]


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


class Indeterminate(FrameRef):
    attempt: int
    cause: JsonObject


class Answered(FrameRef):
    attempt: int
    number: int
    verdict: str
    value: Json
    reason: str
    by: Person


class RunBrief(TypedDict):
    id: int
    plan: str
    digest: str
    url: str
    outcome: Outcome
    handled_failures: int
    skipped: int
    failed_items: int
    unattempted_items: int


class ListedRun(RunBrief):
    title: str
    routine: str | None
    approved_by: list[str]
    started_by: str
    started_at: str
    stopped_at: str | None
    stop_kind: str | None
    needs_person: bool
    tools: list[str]


class RunDetail(RunBrief):
    interruption: Interruption | None
    frontier: list[FrameRef]
    waiting: list[Waiting]
    indeterminate: list[Indeterminate]
    answered: list[Answered]
    possible_double_effects: list[FrameRef]
    steps: int


def has_items_left(run: RunBrief) -> bool:
    return bool(run["failed_items"] or run["unattempted_items"])


class Event(TypedDict):
    seq: int
    type: str
    node: NotRequired[str]
    status: NotRequired[str]
    value: NotRequired[Json]
    reused_from: NotRequired[JsonObject | None]
