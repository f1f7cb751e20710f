"""The list of calls on a run's page, each with a bar for the time that it took."""

import threading
from collections.abc import Hashable, Sequence
from datetime import datetime

from cachetools import LRUCache, cached
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from plangate.common.caches import holds_content
from plangate.common.limits import MIB
from plangate.console.runs.badges import BADGES
from plangate.console.runs.display import sentence_for
from plangate.console.times import duration
from plangate.runs.core.history import CallRecord, History


def attempts_to_list(history: History) -> list[CallRecord]:
    """Each attempt at a call. Of a poll's checks that only found it too early, the latest stands for all."""
    return [call for call in history.calls if call.status != "not_yet" or call.attempt is call.frame.attempts[-1]]


def timeline(history: History, calls: Sequence[CallRecord], now: datetime, query: str) -> SafeString:
    """A row for each call, with bars on one scale from the first call's start to the last one's end.

    `query` ends each link.
    """
    if not calls:
        return SafeString()
    begins = min(call.attempt.entered_at for call in calls)
    span = (max(call.attempt.ended_at or now for call in calls) - begins).total_seconds() or 1
    rows = []
    for call in calls:
        left = min((call.attempt.entered_at - begins).total_seconds() / span, 0.985)
        width = 1 - left if (seconds := call.seconds) is None else max(seconds / span, 0.015)
        rows.append(_row(history, call, query).replace("<rect", f'<rect x="{left:.2%}" width="{width:.2%}"'))
    return SafeString("".join(rows))


def _row_key(history: History, call: CallRecord, query: str) -> Hashable:
    attempt, plan = call.attempt, history.program.frozen.plan
    return plan, call.frame.id, attempt.number, attempt.entered_at, attempt.ended_at, call.status, query


@holds_content
@cached(LRUCache(16 * MIB, lambda row: len(row) + 400), _row_key, threading.Lock())
def _row(history: History, call: CallRecord, query: str) -> str:
    """A call's row, with a bar that has no place yet. Rendering these would be most of a live page's work."""
    context = {
        "plan_id": history.program.frozen.plan,
        "frame": call.frame,
        "step": call.frame.step,
        "attempt": call.attempt.number,
        "status": BADGES[call.status],
        "duration": duration(call.seconds),
        "sentence": sentence_for(call.frame, history),
        "query": query,
    }
    return render_to_string("runs/timeline_row.html", context)
