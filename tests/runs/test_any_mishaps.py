"""One payment through random endings, deaths, late results, answers and days, held to the promises about doubt."""

from datetime import timedelta
from random import Random

import pytest
from msgspec import Raw

from plangate.common.chain import Actor
from plangate.runs.core import events as ev
from plangate.runs.core.doubt import after_late_result
from plangate.runs.core.holds import Safeguards
from plangate.runs.core.scheduler import AttemptResult, Scheduler
from plangate.runs.core.state import RunState
from tests.runs.test_any_timing import APPROVER, Simulation
from tests.support.documents import branch, plan, send, store

ADMIN = Actor(2, "admin")
ENDINGS = [("unknown", "timeout")] * 3 + [("failed", code) for code in ("tool_failed", "rate_limited", "tool_changed")]


class Payment(Simulation):
    def __init__(self, node, random):
        self.is_replay_safe, self.may_pay = node["tool"] == "test.store", not node.get("confirm")
        self.fails_in_doubt = node.get("on_indeterminate") == "fail"
        self.open_attempts = {}
        """When each attempt was made that may have happened, and that nobody has answered for."""
        self.overdue, self.call = [], None
        document = plan("start>pay:error>voucher", pay=node, voucher=send())
        if "for_each" in node:
            paths = "start>pay:error>voucher pay>unpaid:match>voucher"
            document = plan(paths, pay=node, unpaid=branch("len(pay.failed) > 0"), voucher=send())
        super().__init__(document, 1, random)

    def step(self):
        self.now += timedelta(hours=self.random.choice([0, 0, 0, 13]))
        state = self.fold(RunState)
        if self.overdue and self.random.random() < 0.15:
            self.return_late(state, self.overdue.pop())
        elif state.held and self.random.random() < 0.3:
            self.vote(*state.held.values())
        elif state.outcome == "running":
            self.work(state)
        elif not state.is_over:
            self.answer_or_resume(state)

    def vote(self, frame):
        assert not self.may_pay, "asked a second time"
        if self.now < frame.until:
            self.may_pay = self.random.random() < 0.8
            verdict, voters = ("confirm", (APPROVER,)) if self.may_pay else ("decline", ())
            self.commit([ev.ConfirmationVote(frame.id, "pay", verdict, "", APPROVER, 1, voters)])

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
        scheduler = Scheduler(
            state, None, lambda step: None, lambda step: 24, safeguards=Safeguards(time_to_answer=timedelta(1))
        )
        decision = scheduler.decide(endings, is_paused=lambda frame: is_paused)
        self.commit(decision.events)
        for call in decision.invocations:
            if call.step.id == "voucher":
                is_told = self.fails_in_doubt and any("outcome_unknown" in row.text for row in self.rows)
                assert is_told or not self.open_attempts, "paid by voucher while in doubt"
                self.overdue.clear()
                self.commit(scheduler.decide([AttemptResult(call, "ok")]).events)
                return
            assert self.may_pay, "paid with no confirmation"
            assert (self.is_replay_safe and not self.fails_in_doubt) or not self.open_attempts, "repeated in doubt"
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


ONE_ITEM = {"items": [1], "max_items": 1, "on_error": "continue"}
PAYMENTS = [
    send(),
    store(),
    store(retries=2),
    store(retries=2, on_indeterminate="halt"),
    store(retries=2, on_indeterminate="fail"),
    store(retries=2, confirm=True),
    send(confirm=True, for_each=ONE_ITEM),
    send(on_indeterminate="fail", for_each=ONE_ITEM),
]


@pytest.mark.parametrize("node", PAYMENTS)
def test_nothing_goes_on_past_a_doubt_and_every_history_verifies(node):
    outcomes = set()
    for seed in range(200):
        payment = Payment(node, Random(seed))
        for _ in range(25):
            payment.step()
        assert not payment.verify().failed_in_doubt or payment.fails_in_doubt
        outcomes.add(payment.fold().outcome)
    assert "completed" in outcomes
