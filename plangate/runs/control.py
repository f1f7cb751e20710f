"""What people and agents do to a run: start it, abort it, answer for a call, and resume it."""

import logging

from django.db import transaction
from django.utils import timezone
from msgspec import Raw

from plangate.accounts.models import Account, Role
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject, encode
from plangate.plans.access import controllable, may_answer, readable
from plangate.plans.lifecycle import claim, ensure_startable
from plangate.runs.artifacts.shelf import SHELF
from plangate.runs.core import events as ev
from plangate.runs.core.batches import Head
from plangate.runs.core.conclusion import conclusion
from plangate.runs.core.inputs import completed_input
from plangate.runs.core.scheduler import Scheduler
from plangate.runs.core.state import RunState
from plangate.runs.executor.results import ResultWriter
from plangate.runs.family import lock_family, make_way_for
from plangate.runs.journal import Amendment, Journal, amending, program_at
from plangate.runs.models import Run
from plangate.runs.obstacles import obstacle_ahead
from plangate.runs.selectors import run_of
from plangate.runs.store.sql import SqlStore
from plangate.runs.tasks import wake_after_commit

logger = logging.getLogger(__name__)

Standing = tuple[int, RunState]
"""A run's id, and its state just after the request."""


def start(account: Account, plan_id: str, given: JsonObject) -> Standing:
    """Everything that can refuse comes before the claim commits, so a refused start leaves the plan runnable."""
    plan = controllable(account, plan_id)
    ensure_startable(plan)
    state = RunState(program_at(plan.digest))
    values = Raw(encode(completed_input(state.program, given)))
    started = ev.RunStarted(plan.digest, plan.head, plan.nonce, account.actor, values)
    state.apply(started)
    with transaction.atomic():
        lock_family(plan)
        claim(plan)
        make_way_for(plan, account)
        now = timezone.now()
        first, _ = Head().write([started], now)
        run_id = SqlStore().claim(plan.id, account.pk, now, first)
        wake_after_commit(run_id)
    return run_id, state


def abort(account: Account, plan_id: str, *, final: bool = False) -> Standing:
    run = run_of(controllable(account, plan_id))
    request = ev.AbortRequested(account.actor, final)
    with amending(SqlStore(), Journal(run.pk, RunState)) as amendment:
        state = _unfinished(amendment.state)
        if (final or state.outcome == "running") and not state.is_over and request not in state.aborts:
            _stop(amendment, request)
    if state.outcome == "running":
        wake_after_commit(run.pk)
    return run.pk, state


def resume(account: Account, plan_id: str) -> Standing:
    """Where the run can't go on, it is left as it stands."""
    run = run_of(controllable(account, plan_id))
    journal = Journal(run.pk, RunState).catch_up(SqlStore())
    state = _unfinished(journal.state)
    # These two may ask other servers, so they come before the turn.
    if _waits_only_for_resume(account, state) and not (obstacle_ahead(state) or _still_lacks_artifact(journal)):
        with amending(SqlStore(), journal) as amendment:
            if _waits_only_for_resume(account, state):
                amendment.add(ev.RunResumed(account.actor))
        wake_after_commit(run.pk)
    return run.pk, state


def resolve(
    account: Account,
    plan_id: str,
    frame_id: int,
    verdict: ev.Verdict,
    reason: str,
    *,
    value: Json = None,
    attempt: int | None = None,
) -> Standing:
    """Records a person's answer for a call that may or may not have happened. It takes effect at the resume."""
    plan = readable(account, plan_id)
    if not may_answer(account):
        raise Refusal("forbidden", "Only an admin can answer for a call.", "Ask an admin to answer in the console.")
    if not reason.strip():
        raise Refusal("invalid_request", "`reason` is empty.", "Say how you know what happened.")
    if verdict != "happened" and value is not None:
        raise Refusal("invalid_request", "Only a call that happened has a value.", "Leave `value` out.")
    run, writer = run_of(plan), ResultWriter(catalog().mask)
    with amending(SqlStore(), Journal(run.pk, RunState)) as amendment:
        frame = next((frame for frame in amendment.state.indeterminate() if frame.id == frame_id), None)
        if not frame or attempt not in (None, frame.attempt):
            which = f"Frame {frame_id}" if attempt is None else f"Attempt {attempt} of frame {frame_id}"
            fix = "Read the run again, and answer for a frame that it lists under `indeterminate`."
            raise Refusal("not_indeterminate", f"{which} is not waiting for an answer.", fix)
        if verdict == "did_not_happen" and frame.late:
            message = f"`{frame.step.id}` did happen: its result arrived late."
            raise Refusal("call_happened", message, "Answer `happened`, with the late result as its value.")
        recorded = writer.raw(value)
        amendment.add(
            ev.CallResolved(
                frame.id, frame.step.id, frame.attempt, verdict, recorded, writer.text(reason), account.actor
            )
        )
    return run.pk, amendment.state


def hold_after_restore() -> int:
    """Stops every run that could go on, until an admin resumes it. Gives how many there were."""
    held = 0
    for run_id in Run.objects.exclude(outcome="completed").values_list("pk", flat=True):
        try:
            held += _hold(run_id)
        except Refusal as refusal:
            # Nothing can make such a run go on, so it need not cost the operator the whole restore.
            logger.warning("%s", refusal.message, extra={"run": run_id})
    return held


def _hold(run_id: int) -> bool:
    reason = (
        "This install was restored from a backup, which does not know what ran after it was taken. "
        "An admin must check whether the remaining calls happened before resuming."
    )
    with transaction.atomic(), amending(SqlStore(), Journal(run_id, RunState)) as amendment:
        if amendment.state.flying:
            amendment.add(ev.RunInterrupted("process_death", "The run was under way when the backup was taken."))
        if not amendment.state.is_over:
            _stop(amendment, ev.AbortRequested(None, False, reason))
    return bool(amendment.events)


def _stop(amendment: Amendment[RunState], request: ev.AbortRequested) -> None:
    """With calls in flight, it is their executor that stops the run, once it has recorded them."""
    amendment.add(request)
    if not amendment.state.flying and (last := conclusion(amendment.state)):
        amendment.add(last)


def _unfinished(state: RunState) -> RunState:
    if state.outcome == "completed":
        raise Refusal("run_completed", "The run has completed.", "To do the work again, clone the plan.")
    return state


def _waits_only_for_resume(account: Account, state: RunState) -> bool:
    if state.outcome == "running" or state.is_over:
        return False
    for stopper in (abort.by for abort in state.aborts):
        if stopper is None and not account.has_role(Role.ADMIN):
            raise Refusal("forbidden", "The run is held after a restore.", "Ask an admin to check it and resume it.")
        if stopper and stopper.id != account.pk and not account.has_role(Role.APPROVER, Role.ADMIN):
            raise Refusal("forbidden", f"{stopper.name} aborted this run.", "Ask an approver or an admin to resume it.")
    return not state.indeterminate()


def _still_lacks_artifact(journal: Journal[RunState]) -> bool:
    """Tries the next step on a fold of its own, and throws that away."""
    if not (journal.state.stop and journal.state.stop.kind == "artifact_unavailable"):
        return False
    state = Journal(journal.run_id, RunState).catch_up(SqlStore()).state
    state.apply(ev.RunResumed(state.started.by))
    scheduler = Scheduler(state, SHELF, check_facts=lambda _: None)
    scheduler.decide([])
    return scheduler.obstacle is not None
