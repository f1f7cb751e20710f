"""Checks that the calls which a stored preview showed the approver really follow from the plan.

A *preview* is a dry run (a `Walk`) that makes only *look-ups*, which are read-only calls that need no approval. The
check repeats the dry run with the recorded look-up results. A preview does not record reused results, files, or how
timing affected a failed look-up, so the check treats those as unknown. It therefore takes every path that the preview
took, and any value that it knows must equal the preview's.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, NoReturn

from msgspec import Raw

from plangate.common.jsontext import Json, encode
from plangate.plans.core.preview import Preview, ShownCall
from plangate.runs.core.frames import NEVER
from plangate.runs.core.handles import Handle, replace_handles
from plangate.runs.core.heavy import Job
from plangate.runs.core.matching import CallIndex
from plangate.runs.core.payloads import Payload
from plangate.runs.core.preview.merging import Reach
from plangate.runs.core.preview.unknowns import LimitReached
from plangate.runs.core.preview.walk import Answers, Walk
from plangate.runs.core.program import Program


class Recheck(NamedTuple):
    """The ids of the nodes whose calls in the preview could not be verified."""

    wrong: list[str]
    """Nodes with a shown call that the plan does not lead to."""
    unchecked: list[str]
    """Nodes with a shown argument that depends on something which the preview does not record."""


def recheck(preview: Preview, program: Program) -> Recheck:
    if preview.cut_short:  # The preview hit one of its limits, at a point that can't be reproduced.
        return Recheck([], sorted({call.node for call in preview.calls}))
    derived, shown = _by_node(_RecordedWalk(preview, program).calls()), _by_node(preview.calls)
    wrong, unchecked = set(), set()
    for node, calls in shown.items():
        for later in {frozenset(call.later) for call in calls}:  # `later` names the arguments left unknown
            index: CallIndex[ShownCall] = CallIndex()
            for call in derived[node]:
                index.add(call, "", call.args, later.union(call.later))
            matches = index.match("", [call.args for call in calls if call.later.keys() == later], shared=True)
            if not all(matches):
                wrong.add(node)
            elif any(match and match.later.keys() - later for match in matches):
                unchecked.add(node)
    return Recheck(sorted(wrong), sorted(unchecked))


def _by_node(calls: list[ShownCall]) -> dict[str, list[ShownCall]]:
    by_node = defaultdict(list)
    for call in calls:
        by_node[call.node].append(call)
    return by_node


class _RecordedWalk(Walk):
    """A dry run that answers look-ups from the preview's record, and treats unrecorded ones as unknown."""

    def __init__(self, preview: Preview, program: Program) -> None:
        super().__init__(program, frozenset(preview.ungated), _NoFiles(), Job.evaluate)
        self._is_out_of_time = True  # so that it makes no look-up of its own
        self._lookups, self.state.now = preview.lookups, NEVER
        self._answers = recorded_answers(preview, with_failures=False)
        # Marks the path from the entry node as uncertain, so that a failing node does not end the walk.
        self._queue.reach[self.state.frontier.last_id] = Reach(is_as_previewed=False)

    def calls(self) -> list[ShownCall]:
        while not self.is_over:
            self.decide([])
        return self.preview().calls


def recorded_answers(preview: Preview, *, with_failures: bool) -> Answers:
    """The preview's look-ups, in the form from which a dry run answers its calls."""
    answers: Answers = {}
    for position, lookup in enumerate(preview.lookups):
        if with_failures or lookup.status == "ok":
            answer = Payload(Raw(encode(lookup.value)), artifacts=_handles_in(lookup.value))
            answers[lookup.node, lookup.item, encode(lookup.args)] = position, answer
    return answers


def _handles_in(value: Json) -> tuple[Handle, ...]:
    handles: list[Handle] = []
    replace_handles(value, lambda handle, _: handles.append(handle))
    return tuple(handles)


class _NoFiles:
    """An empty artifact (file) store. It raises LimitReached, which makes the walk treat the value as unknown."""

    def put(self, json: bytes) -> None:
        return None

    def put_stream(self, json: Iterable[bytes]) -> NoReturn:
        raise LimitReached("bytes")

    def read(self, handle: Handle) -> NoReturn:
        raise LimitReached("bytes")

    read_masked = read

    def check(self, handle: Handle) -> None:
        """Always passes, since a call's arguments hold only a reference to the file."""
