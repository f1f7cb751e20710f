"""What people and agents do to a run: start it, abort it, resume it, and say whether an uncertain call happened.

Each request appends events to the run's log, which a `Journal` reads into a `RunState`. A run's *stop* is the event
that says why it is not running. Only the worker that has a run's *lease* executes it. A plan's *family* is an original
plan and all its clones, and a *frame* is one execution of a node.
"""

import logging
from functools import partial
from typing import TYPE_CHECKING

from django.db import transaction
from django.utils import timezone
from msgspec import Raw

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, forbidden
from plangate.catalog.registry import catalog
from plangate.catalog.secret_search import SecretSearch
from plangate.catalog.secrets import masked
from plangate.common.chain import Actor
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject, decode, encode, same
from plangate.plans import refusals
from plangate.plans.access import authorize, may
from plangate.plans.lifecycle import claim, ensure_startable, is_past_lifetime
from plangate.plans.models import Plan
from plangate.runs.artifacts.storage import ResolverStore
from plangate.runs.core import events as ev
from plangate.runs.core.batches import Head
from plangate.runs.core.conclusion import conclusion
from plangate.runs.core.frames import Frame
from plangate.runs.core.inputs import input_to_start, refuse_fields
from plangate.runs.core.scheduler import Scheduler
from plangate.runs.core.state import RunState
from plangate.runs.core.stops import RunBlocked
from plangate.runs.executor.results import ResultWriter
from plangate.runs.family import cancel_related_runs, lock_family, unreadable_to
from plangate.runs.journal import Journal, PendingBatch, append_transaction, program_at
from plangate.runs.models import Run
from plangate.runs.offloading import evaluate_in_child
from plangate.runs.readiness import why_blocked
from plangate.runs.selectors import run_of
from plangate.runs.store.contract import NewLease
from plangate.runs.store.sql import SqlStore
from plangate.runs.tasks import local_worker_for, wake_after_commit

if TYPE_CHECKING:
    from plangate.runs.executor.worker import Worker

logger = logging.getLogger(__name__)

RunIdAndState = tuple[int, RunState]
"""A run's id, and its state just after the request."""


def start(account: Account, plan_id: str, given: JsonObject, digest: str | None = None) -> RunIdAndState:
    """Starts the plan's one run, on the input `given`. With `digest`, only if that is still the hash of the plan.

    Everything that can refuse comes before the run is committed, so a refused start leaves the plan runnable.
    """
    plan = authorize(account, Action.CONTROL, plan_id)
    if plan.digest and digest not in (None, plan.digest):
        raise refusals.digest_mismatch(plan)
    approval = ensure_startable(plan)
    refuse_secrets(given)
    values = input_to_start(program_at(plan.digest), approval.input, given)
    with transaction.atomic():
        lock_family(plan)
        return create_run(account, plan, values)


def refuse_secrets(given: JsonObject) -> None:
    """Refuses an input that holds a secret. Masking the secret instead would change the value that tools receive."""
    if not given or not (search := SecretSearch(catalog().mask)):
        return
    problems = {
        field: f"it holds the secret {found[0].name}"
        for field, value in given.items()
        if (found := search.find(encode(value)))
    }
    fix = "An input stays in the history for good. Have the tool read the secret from its environment."
    refuse_fields(problems, fix)


def create_run(account: Account, plan: Plan, values: JsonObject) -> RunIdAndState:
    """Creates the plan's one run. The caller has checked its input `values`, and holds `lock_family`'s lock."""
    program = program_at(plan.digest)
    claim(plan)
    relatives = cancel_related_runs(plan, account)
    # Reusing a result would show it to the plan's author.
    unreadable = tuple(pk for pk in unreadable_to(plan.author, plan) if pk in relatives) if relatives else ()
    given = Raw(encode(values))
    started = ev.RunStarted(
        plan.digest, plan.head, plan.nonce, account.actor, given, relatives, unreadable, plan.preview_id
    )
    now, worker = timezone.now(), local_worker_for(program.frozen.facts)
    lease = worker.new_lease() if worker else None
    first, head = Head().write([started], now, new_epoch=bool(lease))
    run_id = SqlStore().claim(plan.id, account.pk, now, first, lease)
    return _hand_to_worker(worker, lease, Journal(run_id, RunState).begin(program, started, head), plan)


def abort(account: Account, plan_id: str, *, final: bool = False, seen: int | None = None) -> RunIdAndState:
    """Asks the run to stop. With `final` it can never be resumed.

    If the run has already ended for good, `final` only records that nobody will finish its work.
    `seen` is the number of the last event that the caller saw. If the log has newer events, the request is refused.
    """
    run = run_of(authorize(account, Action.CONTROL, plan_id))
    request, journal = ev.AbortRequested(account.actor, final), Journal(run.pk, RunState)
    with append_transaction(SqlStore(), journal) as pending:
        state = _ensure_not_completed(pending.state)
        _ensure_no_newer_events(journal, seen)
        if (final or state.outcome == "running") and not state.is_closed and request not in state.aborts:
            _add_abort(pending, request)
    if state.outcome == "running":
        wake_after_commit(run.pk, state.program.frozen.facts)
    return run.pk, state


def cancel(run: Run, by: Actor | None, reason: str) -> None:
    """Stops a run for good, unless it is over. The caller has checked that `by` may bring this about.

    No worker is woken, since that needs the tool catalog, which may fail to load. Workers find the request in the log.
    """
    with append_transaction(SqlStore(), Journal(run.pk, RunState)) as pending:
        state = pending.state
        if not (state.is_over or state.is_closed):
            _add_abort(pending, ev.AbortRequested(by, True, reason))


def resume(account: Account, plan_id: str, *, seen: int | None = None) -> RunIdAndState:
    """Lets a stopped run go on. If it can't, it stays stopped, and its stop says why. `seen` is as for `abort`."""
    plan = authorize(account, Action.CONTROL, plan_id)
    run = run_of(plan)
    journal = Journal(run.pk, RunState).catch_up(SqlStore())
    state = _ensure_not_completed(journal.state)

    def may_go_on() -> bool:
        _ensure_no_newer_events(journal, seen)
        if state.outcome == "running" or state.is_over:
            return False
        if refusal := why_not_resume(account, plan, state):
            raise refusal
        return not state.indeterminate()

    if may_go_on():
        # These two may ask other servers, so they come before the log is locked.
        blocker = why_blocked(state) or _artifact_still_missing(journal)
        worker = local_worker_for(state.program.frozen.facts)
        with append_transaction(SqlStore(), journal) as pending:
            if may_go_on():
                _add_resume(pending, account, blocker)
                pending.lease = worker.new_lease() if worker and state.outcome == "running" else None
        if state.outcome == "running":
            return _hand_to_worker(worker, pending.lease, journal, plan)
    return run.pk, state


def _hand_to_worker(
    worker: "Worker | None", lease: NewLease | None, journal: Journal[RunState], plan: Plan
) -> RunIdAndState:
    """Once this transaction commits, hands the run to the worker that has its lease, or else wakes any worker."""
    if not (worker and lease):
        wake_after_commit(journal.run_id, journal.state.program.frozen.facts)
        return journal.run_id, journal.state
    state = journal.state.copy_for_reading()
    transaction.on_commit(partial(worker.adopt, journal, lease.holder, plan.author_id))
    return journal.run_id, state


def _add_resume(pending: PendingBatch[RunState], account: Account, blocker: RunBlocked | None) -> None:
    """Adds the resume, or else a new stop that names what blocks the run."""
    # After repeated crashes, resume even if blocked. That resets their count, so that the stop can name the blocker.
    if not blocker or pending.state.is_crash_looping:
        pending.add(ev.RunResumed(account.actor))
    if blocker and (stop := conclusion(pending.state, blocker)) and stop != pending.state.stop:
        pending.add(stop)


def resolve(
    account: Account,
    plan_id: str,
    frame_id: int,
    verdict: ev.Verdict,
    reason: str,
    *,
    value: Json = None,
    attempt: int | None = None,
    replaces: int | None = None,
) -> RunIdAndState:
    """Records a person's answer for a call that may or may not have happened. It takes effect at the resume.

    Until then another answer replaces it. A call's answers are numbered from 1, and `replaces` is the latest that the
    caller saw, or 0 for none. Without `replaces`, callers can replace only their own answer.
    """
    plan = authorize(account, Action.ANSWER, plan_id)
    if not reason.strip():
        raise Refusal("invalid_request", "`reason` is empty.", "Say how you know what happened.")
    if verdict != "happened" and value is not None:
        raise Refusal("invalid_request", "Only a call that happened has a value.", "Leave `value` out.")
    # Secrets are masked by their fingerprints, since the web process need not hold the secrets themselves.
    run, writer = run_of(plan), ResultWriter(SecretSearch(catalog().mask).masked_text)
    with append_transaction(SqlStore(), Journal(run.pk, RunState)) as pending:
        state = pending.state
        frame = next((frame for frame in state.indeterminate() + state.answered() if frame.id == frame_id), None)
        if not frame or attempt not in (None, frame.attempt):
            which = f"Frame {frame_id}" if attempt is None else f"Attempt {attempt} of frame {frame_id}"
            fix = "Read the run again, and answer for a call whose outcome is still unknown."
            raise Refusal("not_indeterminate", f"{which} is not waiting for an answer.", fix)
        if verdict == "did_not_happen" and frame.late:
            message = f"`{frame.step.id}` did happen: its result arrived late."
            raise Refusal("call_happened", message, "Answer `happened`, with the late result as its value.")
        recorded, words = writer.masked_raw(masked(value, catalog().mask)), writer.masked_text(reason)
        answer = ev.CallResolved(frame.id, frame.step.id, frame.attempt, verdict, recorded, words, account.actor)
        if not _is_same_answer(answer, frame.answer):
            _ensure_may_replace(account, frame, replaces)
            pending.add(answer)
    return run.pk, state


def _is_same_answer(answer: ev.CallResolved, earlier: ev.CallResolved | None) -> bool:
    return bool(
        earlier
        and (answer.by.id, answer.verdict, answer.reason) == (earlier.by.id, earlier.verdict, earlier.reason)
        and same(decode(answer.value), decode(earlier.value))
    )


def _ensure_may_replace(account: Account, frame: Frame, replaces: int | None) -> None:
    if not (earlier := frame.answer):
        return
    has_seen_it = earlier.by.id == account.pk if replaces is None else replaces == frame.answers
    if not has_seen_it:
        message = f"{earlier.by.name} has answered that `{frame.step.id}` {earlier.verdict.replace('_', ' ')}."
        fix = f"Read that answer. To replace it, answer again (in the API, with `replaces` set to {frame.answers})."
        raise Refusal("changed_meanwhile", message, fix)


def stop_after_restore() -> int:
    """After a backup is restored, stops every unfinished run, which only an admin can resume. Returns how many."""
    stopped = 0
    for run_id in Run.objects.filter(plan__is_erased=False).exclude(outcome="completed").values_list("pk", flat=True):
        try:
            stopped += _stop_restored_run(run_id)
        except Refusal as refusal:
            # A run whose log can't be read can't go on either, so the restore need not fail.
            logger.warning("%s", refusal.message, extra={"run": run_id})
    return stopped


def _stop_restored_run(run_id: int) -> bool:
    reason = (
        "This install was restored from a backup, which does not know what ran after it was taken. "
        "An admin must check whether the remaining calls happened before resuming."
    )
    with transaction.atomic(), append_transaction(SqlStore(), Journal(run_id, RunState)) as pending:
        if pending.state.in_flight:
            pending.add(ev.RunInterrupted("process_death", "The run was under way when the backup was taken."))
        if not pending.state.is_over:
            _add_abort(pending, ev.AbortRequested(None, False, reason))
    return bool(pending.events)


def _add_abort(pending: PendingBatch[RunState], request: ev.AbortRequested) -> None:
    """Adds the abort request, and the stop too if no call is in flight. Otherwise the worker adds the stop later."""
    pending.add(request)
    state = pending.state
    if not (state.in_flight or state.is_over) and (last := conclusion(state)):
        pending.add(last)


def _ensure_not_completed(state: RunState) -> RunState:
    if state.outcome == "completed":
        raise Refusal("run_completed", "The run has completed.", "To do the work again, clone the plan.")
    return state


def _ensure_no_newer_events(journal: Journal[RunState], seen: int | None) -> None:
    if seen not in (None, journal.head.seq):
        message = "Something has happened to this run since you opened it, so nothing was changed."
        raise Refusal("changed_meanwhile", message, "Read how it stands now, and decide again.")


def why_not_resume(account: Account, plan: Plan, state: RunState) -> Refusal | None:
    """Why someone who may control this stopped run may still not resume it. None if they may."""
    stoppers = [abort.by for abort in state.aborts]  # None stands for the restore of a backup
    if None in stoppers and not may(account, Action.RESUME_RESTORED, plan):
        return forbidden(Action.RESUME_RESTORED)
    if may(account, Action.RESUME_ANY, plan):
        return None
    fix = "Ask an approver or an admin to resume it."
    if other := next((stopper for stopper in stoppers if stopper and stopper.id != account.pk), None):
        return Refusal("forbidden", f"{other.name} aborted this run.", fix)
    if is_past_lifetime(plan):
        return Refusal("forbidden", "The run's approval is older than the policy allows.", fix)
    return None


def _artifact_still_missing(journal: Journal[RunState]) -> RunBlocked | None:
    """For a run that lacked an artifact: tries its next step on a copy of the state, and commits nothing."""
    if not (journal.state.stop and journal.state.stop.kind == "artifact_unavailable"):
        return None
    state = Journal(journal.run_id, RunState).catch_up(SqlStore()).state
    state.apply(ev.RunResumed(state.started.by))
    artifacts = ResolverStore(state.program.frozen.plan)
    scheduler = Scheduler(state, artifacts, ensure_tool_unchanged=lambda _: None, offload=evaluate_in_child)
    scheduler.decide([])
    return scheduler.blocker
