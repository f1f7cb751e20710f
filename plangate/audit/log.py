"""Pages of a run's events, and a quick summary of the run, read from its log without folding it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet

from plangate.audit import outcome
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, encode
from plangate.common.limits import MIB
from plangate.runs.core.batches import public_events
from plangate.runs.core.events import RunInterrupted
from plangate.runs.models import Batch, Run
from plangate.runs.selectors import history_of

END = 2**31 - 1
"""A number above every `seq`."""
PAGE_EVENTS = 100
_PAGE_BYTES = 2 * MIB
_ROWS_PER_READ = 50


class EventPage(NamedTuple):
    events: list[JsonObject]
    has_earlier: bool
    has_later: bool


@dataclass(frozen=True, slots=True)
class EventQuery:
    """Reads those events of a run that have these values in these fields."""

    run: Run
    fields: JsonObject

    def after(self, seq: int) -> EventPage:
        events, has_more = _one_page(self.later_than(seq))
        return EventPage(events, any(self.earlier_than(seq + 1)), has_more)

    def before(self, seq: int) -> EventPage:
        events, has_more = _one_page(self.earlier_than(seq))
        return EventPage(events[::-1], has_more, any(self.later_than(seq - 1)))

    def later_than(self, seq: int) -> Iterator[JsonObject]:
        begins = self.run.batches.filter(seq__lte=seq).order_by("-seq").values_list("seq", flat=True).first() or 0
        for text in self._texts("seq", "seq__gt", begins - 1):
            yield from (event for event in self._matching(text) if event["seq"] > seq)

    def earlier_than(self, seq: int) -> Iterator[JsonObject]:
        """The events before this one, newest first."""
        for text in self._texts("-seq", "seq__lt", seq):
            yield from (event for event in reversed(self._matching(text)) if event["seq"] < seq)

    def _texts(self, order: str, beyond: str, seq: int) -> Iterator[str]:
        batches: QuerySet[Batch] = self.run.batches.order_by(order)
        for name, value in self.fields.items():
            # This only spares reading batches: a tool's result may hold the same text.
            batches = batches.filter(text__contains=encode({name: value}).decode()[1:-1])
        while rows := list(batches.filter(**{beyond: seq}).values_list("seq", "text")[:_ROWS_PER_READ]):
            yield from (text for _, text in rows)
            seq = rows[-1][0]

    def _matching(self, text: str) -> list[JsonObject]:
        try:
            return [event for event in public_events(text) if self.fields.items() <= event.items()]
        except (ValueError, LookupError, TypeError):
            fix = "The database was altered. Export the evidence, and `plangate verify` names the batch."
            raise Refusal("history_broken", "A batch of this run's history can't be read.", fix) from None


def _one_page(events: Iterator[JsonObject]) -> tuple[list[JsonObject], bool]:
    page: list[JsonObject] = []
    size = 0
    for event in events:
        if len(page) == PAGE_EVENTS or size > _PAGE_BYTES:
            return page, True
        page.append(event)
        size += len(encode(event))
    return page, False


def quick_summary_of_run(run: Run) -> outcome.RunSummary:
    """A summary from the run's cached columns and the end of its log."""
    return outcome.with_double_effects(_summary_of_last_stop(run), run.double_effects)


def summary_of_waiting_run(run: Run) -> outcome.RunSummary:
    """The summary of a run that needs a person. Its log is folded only if its stop does not say it all."""
    if not run.needs_person:  # It runs, and holds a call for a confirmation.
        return quick_summary_of_run(run)
    try:
        last = next(EventQuery(run, {}).earlier_than(END), None)
        # A cancelled run needs a person only for a call in doubt, which its stop does not name.
        if run.outcome != "running" and last and last.get("type") == "run_interrupted" and run.stop_kind != "cancelled":
            return quick_summary_of_run(run)
        with history_of(run) as history:
            return outcome.unreadable(None) if run.outcome == "running" else outcome.summary_of_run(history)
    except Refusal as refusal:
        return outcome.unreadable(refusal)


def _summary_of_last_stop(run: Run) -> outcome.RunSummary:
    if run.outcome == "completed":
        return outcome.completed(run)
    if run.held_since or run.is_asleep:
        return outcome.waiting(for_a_person=bool(run.held_since))
    stops = EventQuery(run, {"type": "run_interrupted", "kind": run.stop_kind}).earlier_than(END)
    stop = next(stops, None) if run.stop_kind else None
    if not stop:
        return outcome.running()
    return outcome.with_items(outcome.stopped(msgspec.convert(stop, RunInterrupted)), run)
