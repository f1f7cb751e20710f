"""Takes one plan through the gate and a worker, and plays the people and the clock that its run waits for."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from unittest import mock

from django.utils import timezone

from plangate.accounts.models import Account
from plangate.common.environment import environment
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.plans import editing, lifecycle
from plangate.plans.core.amounts import sentence_of
from plangate.plans.models import Plan, PreviewState, State
from plangate.plans.policy import policy
from plangate.review import confirmations, gate
from plangate.review.effects import effects_of
from plangate.review.held import held_calls
from plangate.routines.instances import use_routine
from plangate.runs import control, selectors
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.history import History
from plangate.runs.executor import driver
from plangate.runs.executor.worker import Worker
from plangate.runs.models import Run
from plangate.testing.result import Call, Question, Result, Shown


def _person(role: str, number: int = 1) -> Account:
    """Someone with this role, who is in every group that the policy names."""
    groups = sorted({group for rule in policy().rules for group in (*rule.authors, *rule.approvers)})
    defaults = {"roles": [role], "assigned_groups": groups}
    return Account.objects.update_or_create(username=f"{role}-{number}", defaults=defaults)[0]


def approve_and_run(document: Json, run_input: JsonObject, confirm: Mapping[str, bool], seconds: float) -> Result:
    author, clock, give_up = _person("author"), _Clock(), time.monotonic() + seconds
    plan = lifecycle.freeze(author, editing.create(author, document, None)[0].pk)

    def look_again(row: Plan | Run, late: str) -> None:
        if time.monotonic() > give_up:
            raise AssertionError(f"{late} within {seconds:g} s.")
        time.sleep(0.002)
        row.refresh_from_db()

    with mock.patch.object(timezone, "now", clock.now), _working() as worker:
        try:
            while plan.preview_state == PreviewState.PENDING:
                look_again(plan, "The preview was not ready")
            while plan.state == State.REVIEWABLE and (count := gate.tally(plan)):
                voter = _person("approver", len(count.voters) + 1)
                plan = gate.approve(voter, plan.pk, plan.digest, preview=plan.preview_id, acknowledge_routine=True)
            if plan.is_routine:
                plan, _ = use_routine(author, plan.pk, run_input)
            else:
                control.start(author, plan.pk, run_input)
            run = selectors.run_of(plan)
            worker.wake(run.pk)
            while run.outcome == "running":
                if run.held_since:
                    _vote(plan, run, confirm)
                    worker.wake(run.pk)
                elif run.waits_until and not run.holder:
                    clock.skip_to(run.waits_until)
                    Run.objects.filter(pk=run.pk, holder="", outcome="running").update(due_at=0)
                    worker.wake(run.pk)
                look_again(run, "The run did not stop")
        except BaseException:
            # Or the worker of the next test would take over its preview or its run.
            with suppress(Refusal):
                lifecycle.unfreeze(author, plan.pk)
            with suppress(Refusal):
                control.abort(author, plan.pk, final=True)
            raise
    with selectors.history_of(run) as history:
        return _result(plan, run, history)


class _Clock:
    """Plangate's time, which can be put forward. Tools still see the real time."""

    def __init__(self) -> None:
        self._ahead = timedelta()

    def now(self) -> datetime:
        return datetime.now(UTC) + self._ahead

    def skip_to(self, moment: datetime) -> None:
        self._ahead += max(moment - self.now(), timedelta())


@contextmanager
def _working() -> Iterator[Worker]:
    worker = Worker(environment().lease_seconds)
    # Even for the shortest wait a run then leaves the worker, which is when the clock is put forward.
    with mock.patch.object(driver, "SHORTEST_SLEEP_SECONDS", 0):
        worker.start()
        try:
            yield worker
        finally:
            worker.stop(grace_seconds=1)


def _vote(plan: Plan, run: Run, confirm: Mapping[str, bool]) -> None:
    """Casts one more vote on each frame that waits for a person."""
    with selectors.history_of(run) as history:
        held = [(frame.id, frame.step.id, hold) for frame in history.held.values() if (hold := frame.hold)]
    for frame, node, hold in held:
        if node not in confirm:
            fix = f'Pass `confirm={{"{node}": True}}` to confirm its call, or False to decline it.'
            raise AssertionError(f"`{node}` waits for a person ({', '.join(hold.why)}). {fix}")
        try:
            voter = _person("approver", len(hold.votes) + 1)
            confirmations.answer(voter, plan.pk, frame, "confirm" if confirm[node] else "decline")
        except Refusal as refusal:
            if refusal.code != "not_waiting":  # Another branch may have stopped the run.
                raise


def _result(plan: Plan, run: Run, history: History) -> Result:
    frames, stop = history.frames.values(), history.stop
    values = {
        frame.step.id: frame.result.load(ARTIFACT_STORE) for frame in frames if frame.result and frame.item is None
    }
    calls = [
        Call(frame.step.id, frame.step.tool.name, args.load(ARTIFACT_STORE))
        for frame in frames
        for attempt in frame.attempts
        if frame.step.tool and (args := attempt.args)
    ]
    tools = history.program.frozen.tools
    shown = [
        Shown(call.node, call.tool, call.args, sentence_of(tools[call.tool], call.args, call.later))
        for call in effects_of(plan).calls
        if history.program.steps[call.node].tool
    ]
    questions = [
        Question(frame.step.id, next(iter(frame.hold.why)), held_calls(history, frame.hold) or [])
        for frame in frames
        if frame.hold
    ]
    return Result(
        outcome=history.outcome,
        stop=stop.kind if stop else None,
        message=stop.message if stop else None,
        values=values,
        shown=shown,
        calls=calls,
        questions=questions,
        failed_items=history.failed_items,
        unattempted_items=history.unattempted_items,
        duration=history.now - run.started_at,
    )
