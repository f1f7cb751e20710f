"""The events of a run's log. Their shapes are a stored format: see docs/evidence.md before changing one.

A *frame* is one execution of a node, on one *route* (path of edges) through the plan. It is *entered* once for each
attempt, *parks* while it waits, and *settles* once, with its value or its error. In an event, `frame` is its number and
`node` the node's id. A *join* is a node that waits for parallel routes. An *artifact* is content stored outside the
log, which a `Handle` refers to. The *preview* is the dry run that the approver saw.

Add an event to `Event`, and mypy names each `match` that must handle it.
"""

from datetime import datetime
from typing import Literal, TypeAlias

import msgspec
from msgspec import Raw

from plangate.common.chain import Actor
from plangate.runs.core.handles import Handle
from plangate.runs.core.stops import StopKind

# Values stay encoded until something reads them. That is quick, and no tool can alter a recorded value.
ABSENT = Raw(b"")  # the field is left out
NULL = Raw(b"null")

SettledStatus: TypeAlias = Literal["ok", "failed", "skipped"]
Verdict: TypeAlias = Literal["happened", "did_not_happen", "failed"]
"""What a person says of a call whose outcome was unknown. After `did_not_happen` the call is made again. After `failed`
it is not, and its frame settles with an error."""
HoldReason: TypeAlias = Literal["repeat", "changed", "confirm"]
"""Why a call is *held* until a person confirms it, gravest first. `repeat`: a related plan has made it. `changed`: it
differs from the preview. `confirm`: the plan or the operator asks for that, or the approver saw neither an
argument's value nor any bound on it."""
ParkReason: TypeAlias = Literal["join", "time"] | HoldReason
Confirmation: TypeAlias = Literal["confirm", "decline"]


class Error(msgspec.Struct, frozen=True):
    code: str
    message: str

    @property
    def sent_nothing(self) -> bool:
        """Whether no request was sent, because the tool was changed or unusable, or the call never began."""
        return self.code in ("tool_changed", "not_started")


class CallRef(msgspec.Struct, frozen=True):
    """Names a call in the run of another plan of the same *family*: an original plan and its clones."""

    plan: str
    frame: int


class _Event(msgspec.Struct, frozen=True, tag_field="type", omit_defaults=True):
    pass


class RunStarted(_Event, frozen=True, tag="run_started"):
    """The first event. It queues the frame of the entry node."""

    digest: str  # of the approved plan's text
    approval: str
    """The hash of the approval's record in the plan's log."""
    seed: str
    """The value from which the run's idempotency keys are derived."""
    by: Actor
    input: Raw
    relatives: tuple[str, ...] = ()
    """The other plans of the family that have run. This run's calls are compared with theirs."""
    unreadable_relatives: tuple[str, ...] = ()
    """The `relatives` that the plan's author had no right to read, and whose results are therefore not reused."""
    preview: str = ""
    """The id of the preview that the approval named, and that the run's calls must match."""


class NodeEntered(_Event, frozen=True, tag="node_entered"):
    """An attempt at a frame begins. A call is made only after this event has been committed."""

    frame: int
    node: str
    attempt: int
    args: Raw = ABSENT
    """Present exactly when a tool or a model is invoked."""
    spilled: bool = False
    """`args` is the handle of an artifact that holds the arguments."""
    items: int | None = None
    """A `for_each` node has its own frame, and one for each item. On the former: how many items there are."""
    item: int | None = None
    """On an item's frame: its index."""
    unattempted: int = 0
    """On a `for_each` node's own frame that fails before any call: how many items it has."""
    repeats: CallRef | None = None
    """The family's call that this one repeats, as the approver acknowledged."""


class AttemptEnded(_Event, frozen=True, tag="attempt_ended"):
    """An attempt ended without settling its frame, which will be tried again, skipped, or put to a person."""

    frame: int
    node: str
    attempt: int
    status: Literal["failed", "unknown"]
    """What is known of the call. If an earlier attempt may have had its effect, a failed retry is still `unknown`."""
    error: Error
    retry_after: float = 0
    """The seconds that the service asked its client to wait."""
    exchange: Raw = ABSENT  # as in `NodeSettled`


class CallPolled(_Event, frozen=True, tag="call_polled"):
    """A call that repeats until a condition holds (`poll`) has returned. The frame then settles, or parks to retry."""

    frame: int
    node: str
    attempt: int
    value: Raw
    spilled: bool = False  # this and `artifacts` are as in `NodeSettled`
    artifacts: tuple[Handle, ...] = ()


class NodeParked(_Event, frozen=True, tag="node_parked"):
    """A frame begins to wait, while other frames go on. A wait for a person comes before the frame is entered."""

    frame: int
    node: str
    reason: ParkReason
    until: datetime | None = None
    """When a timed wait ends, or the deadline after which a person's silence counts as a decline. None at a join."""
    calls: Raw = ABSENT
    """In a wait for a person: a list of the arguments of each held call."""
    spilled: bool = False
    """`calls` is the handle of an artifact that contains that list."""
    why: dict[HoldReason, list[int]] = {}
    """In a wait for a person: each reason for asking, with the positions in `calls` that it applies to."""
    items: int | None = None
    """On a `for_each` node's own frame: how many items it has."""


class ConfirmationVote(_Event, frozen=True, tag="confirmation_vote"):
    """A person confirms or declines a frame's held calls. One decline decides, and so does the last vote needed."""

    frame: int
    node: str
    verdict: Confirmation
    comment: str
    by: Actor
    needed: int  # how many votes it takes to confirm
    voters: tuple[Actor, ...] = ()
    """Only on the last vote needed to confirm: everyone whose vote counted, ending with `by`."""
    self_approval: bool = False
    """Whether the voter wrote part of the plan, which only `allow_self_approval` permits."""


class NodeWoken(_Event, frozen=True, tag="node_woken"):
    """A parked frame's wait is over. At a join only the last frame to arrive wakes, and continues for all routes."""

    frame: int
    node: str


class NodeSettled(_Event, frozen=True, tag="node_settled"):
    """A frame has its final value or error, and is never entered again."""

    frame: int
    node: str
    status: SettledStatus
    value: Raw
    spilled: bool = False
    """`value` is the handle of an artifact that holds it."""
    artifacts: tuple[Handle, ...] = ()
    """The artifacts that the call made, which later frames on its route may open."""
    exchange: Raw = ABSENT
    """What a model was asked, and what it answered."""
    reused_from: CallRef | None = None
    """The family's call whose recorded result this is. Nothing was invoked."""
    previewed: bool = False
    """Whether `value` is the answer that the model gave in the preview, so that the model was not asked again."""


class EdgeTaken(_Event, frozen=True, tag="edge_taken"):
    """The frame that has just settled queues a new frame, for the edge's target."""

    edge: str
    from_frame: int
    to_frame: int


class FrontierSnapshot(_Event, frozen=True, tag="frontier_snapshot"):
    """Lists the frames that are queued or not yet settled, as inclusive ranges of ids. It changes no state."""

    frames: list[tuple[int, int]]


class AbortRequested(_Event, frozen=True, tag="abort_requested"):
    """Someone asks the run to stop. With `final`, it can never be resumed."""

    by: Actor | None
    """None if restoring a backup stopped the run. Only an admin may then resume it."""
    final: bool
    reason: str = ""


class RunInterrupted(_Event, frozen=True, tag="run_interrupted"):
    """The run stops. If `kind` is `process_death` it goes on instead, and each attempt in flight ends as `unknown`."""

    kind: StopKind
    message: str


class RunResumed(_Event, frozen=True, tag="run_resumed"):
    by: Actor


class AnswerNeeded(_Event, frozen=True, tag="answer_needed"):
    """The frame can't go on until a person says if its call happened. It withdraws any earlier `CallResolved`."""

    frame: int
    node: str
    cause: Error


class CallResolved(_Event, frozen=True, tag="call_resolved"):
    """A person answers whether a call happened. The answer takes effect when the run is resumed."""

    frame: int
    node: str
    attempt: int
    verdict: Verdict
    value: Raw  # the call's result, if it happened
    reason: str  # how the person knows
    by: Actor


class LateResult(_Event, frozen=True, tag="late_result"):
    """The result of an attempt that the run had stopped waiting for. It is evidence, and settles nothing."""

    frame: int
    node: str
    attempt: int
    status: Literal["ok", "failed", "unknown"]
    value: Raw
    spilled: bool = False  # this and `artifacts` are as in `NodeSettled`
    artifacts: tuple[Handle, ...] = ()


class RunCompleted(_Event, frozen=True, tag="run_completed"):
    pass


Event: TypeAlias = (
    RunStarted
    | NodeEntered
    | AttemptEnded
    | CallPolled
    | NodeParked
    | ConfirmationVote
    | NodeWoken
    | NodeSettled
    | EdgeTaken
    | FrontierSnapshot
    | AbortRequested
    | RunInterrupted
    | RunResumed
    | AnswerNeeded
    | CallResolved
    | LateResult
    | RunCompleted
)
