"""A run's page. It polls its own address, and opens at once however long the run is."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from plangate.accounts.permissions import Action
from plangate.audit.log import quick_summary_of_run
from plangate.audit.outcome import failed_or_skipped, summary_of_run
from plangate.audit.people import people_of
from plangate.common.errors import Refusal
from plangate.console.plans.status import Badge, status_of, with_status
from plangate.console.runs import polling
from plangate.console.runs.activity import activity
from plangate.console.runs.badges import node_states
from plangate.console.runs.questions import questions
from plangate.console.runs.tables import Tables, tables_elsewhere, tables_of_run
from plangate.console.runs.timeline import attempts_to_list, timeline
from plangate.console.runs.waits import waits_of
from plangate.console.submissions import number_in
from plangate.console.views import Request, page, slice_of
from plangate.plans import access
from plangate.plans.models import Plan
from plangate.plans.selectors import frozen_at
from plangate.runs import control, selectors
from plangate.runs.core.history import History
from plangate.runs.models import Run

QUICK_EVENTS = 3000
QUICK_NODES = 40
"""The most events that are folded, and nodes drawn, before a page is sent. A larger run loads afterwards."""
QUICK_CALLS = 1000
"""The most calls that the page shows as tables. More get a page of their own."""
_MOST_PROBLEMS = 8
_MOST_SUCCESSORS = 5
_CALLS_A_PAGE = 50


def run_page(request: Request, plan_id: str) -> HttpResponse:
    run = selectors.readable_run(request.user, plan_id)
    if only := request.GET.get("table"):
        return _tables_page(request, run, only)
    newest, plan = selectors.last_batch_seq(run.pk), run.plan
    is_poll = bool(request.htmx) and "seen" in request.GET
    context: dict[str, Any] = run_context(request, run) | {
        "newest": newest,
        "seen": polling.poll_token(run.pk, newest, is_whole=True),
        "is_poll": is_poll,
        "pause": 1.5 if newest < polling.LONG_RUN_EVENTS else 5,
        "may_control": access.may(request.user, Action.CONTROL, plan),
        "may_clone": access.may(request.user, Action.EDIT, plan),
        "may_decide": access.may(request.user, Action.DECIDE, plan),
        "may_answer": access.may(request.user, Action.ANSWER, plan),
    }
    frozen = frozen_at(plan.digest)
    nodes = len(frozen.document.nodes)
    if not request.htmx:
        context |= {"people": people_of(plan), "frozen": frozen, "draws": nodes <= QUICK_NODES}
    template = "runs/live.html" if request.htmx else "runs/run.html"
    # htmx asks for the details right after a page that came without them, and `whole` does so without JavaScript.
    may_take_long = not is_poll and (request.refusal or context["batch"] or request.htmx or "whole" in request.GET)
    if not (may_take_long or _folds_quickly(run, newest, nodes)):
        # The outcome must be no older than `newest`, or a page could miss the run's end and poll for ever.
        run.refresh_from_db(fields=[field.name for field in Run._meta.fields if not field.is_relation])
        return render(request, template, context | {"summary": quick_summary_of_run(run)})
    with requested_history(request, run) as history:
        context |= _details(request, run, history)

        def whole() -> HttpResponse:
            return render(request, template, context | {"tables": _tables(request, run, history)})

        if not (is_poll and context["summary"].is_running and newest < polling.LONG_RUN_EVENTS):
            return whole()
        # The tables cost more than all the rest, so a busy process sends the news without them.
        if response := polling.throttle.run(whole):
            return response
        return render(request, template, context | {"seen": polling.poll_token(run.pk, newest, is_whole=False)})


def _tables(request: Request, run: Run, history: History) -> Tables:
    is_short = sum(frame.items or 1 for frame in history.frames.values() if frame.item is None) <= QUICK_CALLS
    return tables_of_run(run.plan, history, _batch(request)) if is_short else tables_elsewhere(_batch(request))


def _tables_page(request: Request, run: Run, only: str) -> HttpResponse:
    with requested_history(request, run) as history:
        context = {"history": history, "tables": tables_of_run(run.plan, history, _batch(request), only)}
        return render(request, "runs/tables_page.html", run_context(request, run) | context)


def _folds_quickly(run: Run, newest: int, nodes: int) -> bool:
    """Whether little is left to fold. The nodes count too, since a first fold also compiles the plan."""
    folded = selectors.cached_event_count(run)
    return (newest - folded if folded else newest + nodes) <= QUICK_EVENTS


def _details(request: Request, run: Run, history: History) -> dict[str, Any]:
    attempts, problems, batch = attempts_to_list(history), failed_or_skipped(history), _batch(request)
    found = slice_of(request, attempts, _CALLS_A_PAGE)
    now, query = (history.last_batch.at, f"?batch={batch}") if batch else (timezone.now(), "")
    return {
        "history": history,
        "summary": summary_of_run(history),
        "waits": waits_of(history),
        "is_asleep": history.only_waits
        and all(frame.until and frame.until > timezone.now() for frame in history.waiting()),
        "reused": Counter(source.plan for source in history.reused).most_common(),
        "problems": problems[:_MOST_PROBLEMS],
        "more_problems": max(len(problems) - _MOST_PROBLEMS, 0),
        "questions": questions(history, request.typed, number_in(request.typed or request.GET, "frame")),
        "last_event": history.seq,
        "resume_refusal": control.why_not_resume(request.user, run.plan, history),
        "successors": _successors(request, run) if (history.stop or history.failed_items) and not batch else [],
        "states": node_states(history),
        "found": found,
        "last_page": math.ceil(len(attempts) / _CALLS_A_PAGE),
        "timeline": timeline(history, found.rows, now, query),
        "activity": activity(history),
    }


def _successors(request: Request, run: Run) -> list[tuple[Plan, Badge]]:
    """The relatives that have run since this run began, the latest first, and then this plan's other clones."""
    family = access.visible(request.user).filter(family=run.plan.family)
    later = with_status(family.filter(Q(run__pk__gt=run.pk) | Q(parent=run.plan, has_run=False)))
    latest = later.order_by("-has_run", "-run__pk", "-created_at")[:_MOST_SUCCESSORS]
    return [(plan, status_of(plan)) for plan in latest]


@page
def graph(request: Request, plan_id: str) -> HttpResponse:
    run = selectors.readable_run(request.user, plan_id)
    with requested_history(request, run) as history:
        states, taken = node_states(history), set(history.edges_taken)
    context = {"frozen": history.program.frozen, "states": states, "taken": taken}
    return render(
        request, "runs/graph.html" if request.htmx else "runs/graph_page.html", run_context(request, run) | context
    )


def run_context(request: Request, run: Run) -> dict[str, Any]:
    """The template context that every page of a run needs."""
    batch = _batch(request)
    query = f"batch={batch}" if batch else ""
    return {
        "run": run,
        "plan": run.plan,
        "batch": batch,
        "batch_query": query and f"?{query}",
        "step_link": f"{reverse('run_step', args=[run.plan_id])}?{query and query + '&'}node=",
        "may_export": access.may(request.user, Action.EXPORT, run.plan),
    }


@contextmanager
def requested_history(request: Request, run: Run) -> Iterator[History]:
    """The run as it stands, or as it stood after the batch that the address names."""
    if not (batch := _batch(request)):
        with selectors.history_of(run) as history:
            yield history
        return
    history = selectors.history_as_of(run, batch)
    if (last := history.last_batch.batch) != batch:
        raise Refusal("not_found", f"This run has no batch {batch:,}.", f"Choose one from 1 to {last:,}.")
    yield history


def _batch(request: Request) -> int | None:
    asked = request.GET.get("batch", "")
    if asked and not (asked.isascii() and asked.isdecimal() and len(asked) < 10 and int(asked)):
        raise Refusal("invalid_request", "`batch` is not the number of a batch.", "Batches are counted from 1.")
    return int(asked) if asked else None
