"""Checks that each call which no person confirmed was one that the approver had been shown."""

from plangate.audit.evidence.evaluation import ReplayEvaluator
from plangate.audit.evidence.pack import require
from plangate.common.jsontext import Json, same
from plangate.runs.core.events import NodeSettled
from plangate.runs.core.frames import Frame
from plangate.runs.core.payloads import Payload
from plangate.runs.core.preview.shown import Shown
from plangate.runs.core.stops import RunBlocked


class ShownCalls:
    """Compares a replayed run's calls with its preview. `shown` is None for a run that release 0.1.0 began."""

    def __init__(self, shown: Shown | None, evaluator: ReplayEvaluator) -> None:
        self._shown, self._evaluator = shown, evaluator
        self._made: dict[Frame, list[Json]] = {}
        """The arguments of each open frame's calls. Those of a list are matched together, as the run matched them."""

    def add(self, frame: Frame, args: Payload) -> None:
        """Takes note of the first attempt at a call."""
        if not (self._shown and self._shown.applies_to(frame.step)):
            return
        try:
            self._made.setdefault(frame.node_frame, []).append(args.load(self._evaluator.artifact_store))
        except RunBlocked:
            self._evaluator.unchecked[frame.step.id] = None
        if not frame.loop:
            self._check_calls(frame)

    def check_settling(self, frame: Frame, event: NodeSettled) -> None:
        if frame.is_list:
            self._check_calls(frame)
        calls, step = self._made.pop(frame, []), frame.step
        if step.model and calls and self._shown and (lookup := self._shown.answer(step, calls[0])):
            try:
                answer = Payload(event.value, event.spilled).load(self._evaluator.artifact_store)
            except RunBlocked:
                return  # The replay reports that the value is not in the pack.
            require(
                event.previewed and same(answer, lookup.value), f"`{step.id}` has another answer than in the preview"
            )
        else:
            is_unchecked = step.id in self._evaluator.unchecked
            require(not event.previewed or is_unchecked, f"the preview has no answer for `{step.id}`")

    def check_open_lists(self) -> None:
        """For the end of a pack, where a list may be only partly done."""
        for frame in self._made:
            self._check_calls(frame)

    def _check_calls(self, frame: Frame) -> None:
        if self._shown and not frame.hold:  # `Confirmations` checks the calls of a frame that was held.
            changed, unseen = self._shown.needing_a_person(
                frame, self._made.get(frame, []), self._evaluator.state.results
            )
            require(not changed, f"`{frame.step.id}` made a call that was neither in the preview nor confirmed")
            require(not unseen, f"`{frame.step.id}` got an argument that was neither shown, confirmed nor guarded")
