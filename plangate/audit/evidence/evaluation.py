"""Works a run's values out again, from what a pack holds."""

import hashlib
from collections.abc import Callable, Iterable

from msgspec import Raw

from plangate.common.jsontext import Json, decode, same
from plangate.plans.core.nodes import Call, Reason
from plangate.plans.core.values import is_expr_or_literal
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.frames import Frame
from plangate.runs.core.handles import Handle
from plangate.runs.core.payloads import Payload
from plangate.runs.core.program import Formula
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked


class PackValues:
    """The verifier's artifact store: the pack's large values, which stay in the file until one is needed."""

    def __init__(self) -> None:
        self.readers: dict[str, Callable[[], bytes]] = {}
        """By SHA-256."""

    def put(self, json: bytes) -> None:
        return None

    def put_stream(self, json: Iterable[bytes]) -> Handle:
        """Stores nothing. The handle has only the value's size and hash."""
        sha256, size = hashlib.sha256(), 0
        for piece in json:
            sha256.update(piece)
            size += len(piece)
        return Handle("", "", size, sha256.hexdigest(), "", "")

    def read(self, handle: Handle) -> bytes:
        if handle.sha256 not in self.readers:
            raise RunBlocked("artifact_unavailable", "It is not in the pack.")
        return self.readers[handle.sha256]()

    def read_masked(self, handle: Handle) -> bytes:
        raise RunBlocked("artifact_unavailable", "Files that tools made are not in a pack.")

    def check(self, handle: Handle) -> None:
        """Handing an artifact to a tool takes only its handle."""


def is_same_value(recorded: Payload, expected: Payload) -> bool:
    if recorded.spilled or expected.spilled:
        return recorded.sha256 == expected.sha256
    return recorded.raw == expected.raw or same(decode(recorded.raw), decode(expected.raw))


class ReplayEvaluator(Evaluator):
    """Evaluates as the run did, from what the pack holds.

    An argument that depends on something outside the pack is taken as it was recorded, and then still has to pass
    its guard and the tool's schema. The other arguments of that call are worked out as usual.
    """

    def __init__(self, state: RunState, artifact_store: PackValues) -> None:
        super().__init__(state, artifact_store)
        self.recorded: Payload | None = None
        """The arguments of the attempt that is being checked."""
        self.opens_list = False
        """Whether that attempt queues the items of a list."""
        self.unchecked: dict[str, None] = {}
        """The nodes of which something was taken on trust."""

    def _evaluate(self, frame: Frame, formula: Formula | None = None) -> Json:
        node = frame.step.node
        try:
            return super()._evaluate(frame, formula)
        except RunBlocked:
            if formula or not self.recorded or not isinstance(node, Call | Reason):
                raise
        self.unchecked[frame.step.id] = None
        recorded = self.recorded.load(self.artifact_store)
        if is_expr_or_literal(node.args):
            return recorded
        return {name: self._argument(frame, template, recorded.get(name)) for name, template in node.args.items()}

    def check_items(self, frame: Frame) -> int:
        """A list that was opened has each item checked at its own entry, as release 0.1.0 did."""
        return len(self.items(frame)) if self.opens_list else super().check_items(frame)

    def _needs_integers(self, json: bytes) -> bool:
        """Release 0.1.0 sent `500.0` as it was."""
        return super()._needs_integers(json) and not (
            self.recorded and is_same_value(self.recorded, Payload(Raw(json)))
        )

    def _argument(self, frame: Frame, template: Json, recorded: Json) -> Json:
        try:
            return super()._evaluate(frame, Formula(template))
        except RunBlocked:
            return recorded
