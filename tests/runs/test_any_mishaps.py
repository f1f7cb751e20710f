"""One payment through random endings, deaths, late results, answers and days, held to the promises about doubt."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from msgspec import Raw

from plangate.audit.evidence.evaluation import PackValues
from plangate.audit.evidence.replay import Replay
from plangate.common.chain import Actor
from plangate.runs.core import events as ev
from plangate.runs.core.doubt import after_late_result
from plangate.runs.core.scheduler import AttemptResult, Scheduler
from plangate.runs.core.state import RunState
from tests.runs.test_any_timing import Simulation
from tests.support.documents import plan, send, store

ADMIN = Actor(2, "admin")
ENDINGS = [("unknown", "timeout")] * 3 + [("failed", code) for code in ("tool_failed", "rate_limited", "tool_changed")]


class Payment(Simulation):
    def __init__(self, node, random):
        self.now, self.is_replay_safe = datetime.now(UTC), node["tool"] == "test.store"
        self.open_attempts = {}
        """When each attempt was made that may have happened, and that nobody has answered for."""
        self.overdue, self.call = [], None
        super().__init__(plan("start>pay:error>voucher", pay=node, voucher=send()), 1, random)

    def commit(self, events):
        if events:
            row, self.head = self.head.write(events, self.now)
            self.rows.append(row)

    def step(self):
        self.now += timedelta(hours=self.random.choice([0, 0, 0, 13]))
        state = self.fold(RunState)
        if self.overdue and self.random.random() < 0.15:
            self.return_late(state, self.overdue.pop())
        elif state.outcome == "running":
            self.work(state)
        elif not state.is_over:
            self.answer_or_resume(state)

    def return_late(self, state, call):
        state.apply(late := AttemptResult(call, "ok").as_late())
        self.commit([late, *filter(None, [after_late_result(state, late)])])
        self.open_attempts.setdefault(call.attempt, self.now)

    def work(self, state):
        call, self.call, endings = self.call, None, []
        if call:
            status, code = self.random.choice([*ENDINGS, ("died", ""), ("ok", "")])
            if status in ("unknown", "died"):
                self.open_attempts[call.attempt] = self.called_at
                self.overdue.append(call)
            if status == "died":
                self.commit([ev.RunInterrupted("process_death", "")])
                return
            endings = [AttemptResult(call, status, error=ev.Error(code, "") if code else None)]
        state.now, is_paused = self.now, self.random.random() < 0.5
        scheduler = Scheduler(state, None, lambda step: None, lambda step: 24)
        decision = scheduler.decide(endings, is_paused=lambda frame: is_paused)
        self.commit(decision.events)
        for call in decision.invocations:
            assert not (call.step.id == "voucher" and self.open_attempts), "paid by voucher while in doubt"
            assert self.is_replay_safe or not self.open_attempts, "repeated while in doubt"
            if call.step.id == "voucher":
                self.overdue.clear()
                self.commit(scheduler.decide([AttemptResult(call, "ok")]).events)
                return
            has_returned = state.in_flight[call.frame].late
            assert has_returned or all(self.now - at < timedelta(1) for at in self.open_attempts.values())
            self.call, self.called_at = call, self.now

    def answer_or_resume(self, state):
        frames = state.indeterminate() or (state.answered() if self.random.random() < 0.3 else [])
        if not frames:
            self.commit([ev.RunResumed(ADMIN)])
            return
        (frame,) = frames
        verdict = self.random.choice(["happened", "failed"] + ["did_not_happen"] * (0 if frame.late else 6))
        self.commit([ev.CallResolved(frame.id, "pay", frame.attempt, verdict, Raw(b"null"), "Seen.", ADMIN)])
        self.open_attempts.clear()

    def verify(self):
        replay, head = Replay(self.program, PackValues()), type(self.head)()
        for row in self.rows:
            batch, head = head.read(row)
            for event in batch.events:
                replay.follow(event)
        assert not replay.failed_in_doubt


@pytest.mark.parametrize("node", [send(), store(), store(retries=2), store(retries=2, on_indeterminate="halt")])
def test_nothing_goes_on_past_a_doubt_and_every_history_verifies(node):
    outcomes = set()
    for seed in range(300):
        payment = Payment(node, Random(seed))
        for _ in range(25):
            payment.step()
        payment.verify()
        outcomes.add(payment.fold().outcome)
    assert "completed" in outcomes
