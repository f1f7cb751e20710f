"""The types of the API's responses, as far as clients use them. They stay plain dicts, so no other field is lost."""

from typing import Literal, NotRequired, TypedDict

from plangate.common.jsontext import Json, JsonObject


class Person(TypedDict):
    name: str


class Decision(TypedDict):
    type: Literal["froze", "voted", "approved", "rejected", "unfroze", "expired"]
    by: NotRequired[Person]
    comment: NotRequired[str]
    input: NotRequired[JsonObject]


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
    url: str


class ListedPlan(PlanBrief):
    title: str


class PlanStatus(PlanBrief):
    decisions: list[Decision]


class Plan(PlanStatus):
    digest: str
    document: JsonObject
    provenance: JsonObject | None
    issues: list[Issue]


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


class RunDetail(TypedDict):
    outcome: Literal["running", "completed", "halted", "aborted"]
    interruption: Interruption | None
    frontier: list[FrameRef]
    indeterminate: list[FrameRef]
    possible_double_effects: list[FrameRef]
    steps: int
    handled_failures: int


class Event(TypedDict):
    seq: int
    type: str
    node: NotRequired[str]
    status: NotRequired[str]
    value: NotRequired[Json]
