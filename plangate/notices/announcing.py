"""Stores the webhooks and notices for what happens to a plan or a run, in the transaction that makes it happen.

They hold no text from a plan but its id, whose few characters can't form a mention or a link. So nothing has to be
escaped for each service's own markup, and no argument leaves the install.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from django import db

from plangate.common.jsontext import JsonObject, encode
from plangate.notices import outbox, recipients
from plangate.notices.models import Delivery
from plangate.notices.receivers import Occasion, Receiver, has_receivers
from plangate.plans import access
from plangate.plans.core.records import Approved, Expired, Froze, Previewed, Record, Rejected
from plangate.plans.models import Plan
from plangate.plans.policy import Rule, policy
from plangate.plans.votes import rules_of
from plangate.review.held import rules_of_held_calls
from plangate.review.undone import item_notes
from plangate.runs.core.events import Event, NodeParked, RunCompleted, RunInterrupted, RunResumed
from plangate.runs.core.history import History
from plangate.runs.core.state import RunState
from plangate.runs.journal import Journal, needs_person
from plangate.runs.store.sql import SqlStore

logger = logging.getLogger(__name__)

_FOR_RECORD: dict[type[Record], tuple[str, Occasion, str]] = {
    Froze: ("plan.waiting", "waiting", "waits for review"),
    Previewed: ("plan.waiting", "waiting", "waits for review"),
    Approved: ("plan.approved", "decided", "was approved"),
    Rejected: ("plan.rejected", "decided", "was rejected"),
    Expired: ("plan.expired", "decided", "has not started, and needs a new approval"),  # only as a notice
}


class _News(NamedTuple):
    event: str
    at: datetime
    data: JsonObject
    """For webhooks."""
    occasion: Occasion | None = None
    """For notices, like `title`. None where only webhooks are told."""
    title: str = ""


def on_record(plan: Plan, record: Record, **_: Any) -> None:
    if isinstance(record, Froze) and record.preview:  # Approvers are told once that is ready.
        return
    # Nobody is asked about an instance, and nobody decides on it.
    if plan.routine_id or type(record) not in _FOR_RECORD or not has_receivers():
        return
    event, occasion, words = _FOR_RECORD[type(record)]
    if plan.is_routine and isinstance(record, Expired):
        words = "has ended as a routine, and needs a new approval"
    news = _News(event, record.at, {}, occasion, f"Plan {plan.pk} {words}")
    with _logging_errors(plan.pk):
        _store(plan, news, plan.console_path, rules_of(plan, record.digest), access.restricted_to(plan))


def on_batch(journal: Journal[RunState], events: list[Event], **_: Any) -> Callable[[], None] | None:
    """If a run stops or begins to wait for a person in this batch, gives a function that stores the deliveries."""
    if not (has_receivers() and (news := _news_of(journal.state, events))):
        return None
    plan_id, is_held = journal.state.program.frozen.plan, news.event == "run.waiting"
    # The long read comes before the transaction, and only where the run's total can bring in another rule.
    history = journal.read_again(History) if is_held and _has_threshold(journal.state) else None

    def store() -> None:
        with _logging_errors(plan_id):
            plan = Plan.objects.get(pk=plan_id)
            rules, groups = rules_of(plan) if news.occasion else [], access.restricted_to(plan)
            if history:
                held = rules_of_held_calls(history.catch_up(SqlStore()).state)
                rules += held
                # Those who must confirm are let into a restricted family.
                groups = groups and groups.union(*(rule.approvers for rule in held))
            _store(plan, news, plan.run_path, rules, groups)

    return store


def _news_of(state: RunState, events: list[Event]) -> _News | None:
    subject, routine = f"The run of plan {state.program.frozen.plan}", state.program.frozen.routine
    data: JsonObject = {
        "routine": routine.id if routine else None,
        "outcome": state.outcome,
        "stop": state.stop.kind if state.stop else None,
        "needs_person": needs_person(state),
        "handled_failures": state.handled_failures,
        "skipped": state.skipped,
        "failed_items": state.failed_items,
        "unattempted_items": state.unattempted_items,
    }
    if state.outcome == "running":
        if state.held and any(isinstance(it, RunResumed) or (isinstance(it, NodeParked) and it.why) for it in events):
            title = f"{subject} waits for a confirmation"
            return _News("run.waiting", state.now, data | {"needs_person": True}, "needs_person", title)
    elif any(isinstance(event, RunCompleted | RunInterrupted) for event in events):
        undone = item_notes(state)
        if not state.stop:
            title = f"{subject} completed with {' and '.join(undone)}"
            return _News("run.completed", state.now, data, "needs_person" if undone else None, title)
        title = ", ".join([f"{subject} needs a person ({state.stop.kind})", *undone])
        return _News("run.stopped", state.now, data, "needs_person" if needs_person(state) else None, title)
    return None


def _has_threshold(state: RunState) -> bool:
    tools = {frame.step.tool.name for frame in state.held.values() if frame.step.tool}
    return any(rule.above is not None and any(map(rule.matches, tools)) for rule in policy().rules)


@contextmanager
def _logging_errors(plan_id: str) -> Iterator[None]:
    """Logs any error but the database's. Raising it would fail the run, and the others that share its commit."""
    try:
        yield
    except db.Error:
        raise
    except Exception:
        logger.exception("Its webhooks and notices could not be stored", extra={"plan": plan_id})


def _store(plan: Plan, news: _News, path: str, rules: list[Rule], restricted_to: frozenset[str]) -> None:
    def deliveries(to: list[Receiver], content: str, path: str) -> Iterator[Delivery]:
        common = {"plan": plan, "event": news.event, "at": news.at, "path": path, "content": content}
        return (Delivery(receiver=each.key, place=each.place, **common) for each in to)

    by_name, without_name = recipients.for_webhook(news.event, news.occasion, restricted_to)
    rows = [
        *deliveries(by_name, encode({"plan": plan.pk} | news.data).decode(), path),
        *deliveries(without_name, encode(dict.fromkeys(["plan", *news.data])).decode(), "/"),
    ]
    if news.occasion:
        by_name, without_name = recipients.for_notice(news.occasion, rules, restricted_to)
        unnamed = f"A restricted plan {'waits for review' if news.occasion == 'waiting' else 'needs a person'}"
        rows += [*deliveries(by_name, news.title, path), *deliveries(without_name, unnamed, "/")]
    outbox.add(rows)
