"""Checks that each call which needed a person's go-ahead had it, and was made with the arguments that they saw."""

from collections import Counter
from collections.abc import Collection

from plangate.audit.evidence.approval import check_authorship, check_voters
from plangate.audit.evidence.evaluation import ReplayEvaluator
from plangate.audit.evidence.pack import require
from plangate.runs.core import events as ev
from plangate.runs.core.frames import Frame
from plangate.runs.core.matching import signature
from plangate.runs.core.payloads import Payload
from plangate.runs.core.stops import RunBlocked


class Confirmations:
    """Follows a replayed run's votes and held calls. `decided` gathers the votes that settled a wait."""

    def __init__(self, evaluator: ReplayEvaluator, authors: Collection[int]) -> None:
        self._evaluator, self._state, self._authors = evaluator, evaluator.state, authors
        self.decided: list[ev.ConfirmationVote] = []
        self._shown: dict[int, Counter[str]] = {}
        """By frame: the signatures of its held calls that have not been made yet."""

    def check_vote(self, vote: ev.ConfirmationVote) -> None:
        frame = self._state.held.get(vote.frame)
        require(frame and frame.step.id == vote.node, "that call was not waiting for a person")
        assert frame
        assert frame.hold
        require(self._state.now < frame.hold.until, "the time to answer had run out")
        if vote.verdict == "confirm":
            check_authorship(vote, self._authors)
        if vote.voters:
            check_voters(vote, {each.by.id for each in (*frame.hold.votes, vote)})
        if vote.voters or vote.verdict == "decline":
            self.decided.append(vote)

    def check_call(self, frame: Frame, args: Payload) -> None:
        """Checks the first attempt at a call."""
        node_frame, node = frame.node_frame, frame.step.id
        if not node_frame.hold:
            require(not frame.step.confirm, f"`{node}` was called without asking a person")
            return
        require(node_frame.hold.verdict == "confirm", f"`{node}` was called although nobody had confirmed it")
        store = self._evaluator.artifact_store
        try:
            if node_frame.id not in self._shown:
                held = self._state.values.read(node_frame.hold.calls).load(store)
                self._shown[node_frame.id] = Counter(signature("", call) for call in held)
            made = signature("", args.load(store))
        except RunBlocked:
            self._evaluator.unchecked[node] = None
            return
        require(self._shown[node_frame.id][made], f"`{node}` got other arguments than the ones that were confirmed")
        self._shown[node_frame.id][made] -= 1
