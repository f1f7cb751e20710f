"""Exports the calls that a search finds, one to a row, as CSV or JSON Lines. Only one run is in memory at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

import msgspec
from msgspec import Raw

from plangate.accounts.models import Account
from plangate.audit.people import people_of
from plangate.audit.search import Search, find_runs
from plangate.common.errors import Refusal
from plangate.common.hidden import reveal
from plangate.common.jsontext import encode
from plangate.runs.core.events import NULL
from plangate.runs.core.payloads import Payload
from plangate.runs.models import Run
from plangate.runs.selectors import history_after

_RUNS_A_READ = 200
_ROWS_A_WRITE = 50
_CELL_CHARACTERS = 30_000
"""Excel holds 32,767 in a cell, and reads the rest as new rows."""
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_STAYS_TEXT = re.compile(rf"(?!(true|false)\s*$|({_MONTHS})[a-z]*\W*\d)[a-z{{\[]", re.IGNORECASE)


class Row(msgspec.Struct, kw_only=True):
    plan: str
    title: str
    at: datetime | None = None
    tool: str = ""
    model: str = ""
    status: str
    arguments: Raw = NULL
    result: Raw = NULL
    late_result: Raw = NULL
    approved_by: list[str] = []
    written_by: list[str] = []
    started_by: str = ""
    answered_by: str = ""
    node: str = ""
    frame: int | None = None
    item: int | None = None
    attempt: int | None = None
    seconds: float | None = None
    idempotency_key: str = ""
    run_outcome: str
    digest: str
    possible_double_effect: bool = False
    routine: str = ""
    routine_digest: str = ""
    routine_approved_by: list[str] = []
    """An instance has these in place of `approved_by`, since nobody saw it."""


def find_calls(reader: Account, search: Search) -> Iterator[list[Row]]:
    """Yields the matching calls of each run, newest run first. No cursor stays open, as a download may be slow."""
    runs = remaining = find_runs(reader, search)
    while some := list(remaining[:_RUNS_A_READ]):
        for run in some:
            calls = _calls(run, search)
            while rows := list(islice(calls, _ROWS_A_WRITE)):
                yield rows
        remaining = runs.filter(pk__lt=some[-1].pk)


def _calls(run: Run, search: Search) -> Iterator[Row]:
    plan = run.plan
    blank = Row(plan=plan.pk, title=plan.title, status="", run_outcome=run.outcome, digest=plan.digest)
    try:
        history, people = history_after(run, None), people_of(plan)
    except Refusal as refusal:
        # The download has begun, and a run that is silently left out would pass for one with no calls.
        yield msgspec.structs.replace(blank, status=refusal.code, result=Raw(encode(refusal.body())))
        return
    approved_by, written_by = [vote.by.name for vote in people.votes], [author.name for author in people.authors]
    if authorized := people.authorized:
        routine, voters = authorized.routine, [voter.name for voter in authorized.voters]
        blank = msgspec.structs.replace(
            blank, routine=routine.id, routine_digest=routine.digest, routine_approved_by=voters
        )
    for call in history.calls:
        if search.finds(call):
            step, attempt = call.frame.step, call.attempt
            yield msgspec.structs.replace(
                blank,
                at=attempt.entered_at,
                tool=step.tool.name if step.tool else "",
                model=step.model.name if step.model else "",
                status=call.status,
                arguments=_json(attempt.args),
                result=_json(call.result),
                late_result=_json(attempt.late_result),
                approved_by=approved_by,
                written_by=written_by,
                started_by=history.started.by.name,
                answered_by=attempt.answer.by.name if attempt.answer else "",
                node=step.id,
                frame=call.frame.id,
                item=call.frame.item,
                attempt=attempt.number,
                seconds=call.seconds,
                idempotency_key=call.frame.key,
                possible_double_effect=call.frame.id in history.double_effects,
            )


def _json(payload: Payload | None) -> Raw:
    return payload.raw if payload else NULL


def as_json_lines(found: Iterable[list[Row]]) -> Iterator[bytes]:
    return map(msgspec.json.Encoder().encode_lines, found)


def as_csv(found: Iterable[list[Row]]) -> Iterator[bytes]:
    # Without the BOM, Excel does not read it as UTF-8.
    yield _csv_lines([Row.__struct_fields__]).encode("utf-8-sig")
    for rows in found:
        yield _csv_lines(map(_cell, msgspec.structs.astuple(row)) for row in rows).encode()


def _csv_lines(rows: Iterable[Iterable[object]]) -> str:
    lines = io.StringIO()
    csv.writer(lines, quoting=csv.QUOTE_ALL).writerows(rows)
    return lines.getvalue()


def _cell(value: object) -> object:
    match value:
        case Raw():
            return "" if value is NULL else as_text(bytes(value).decode())
        case list():
            return as_text(", ".join(value))
        case str():
            return as_text(value)
        case datetime():
            return value.isoformat()
    return value


def as_text(text: str) -> str:
    """A CSV cell. An apostrophe goes first if a spreadsheet could read it as a formula, number, date or boolean."""
    shown = reveal(text[: _CELL_CHARACTERS + 1])
    if len(shown) > _CELL_CHARACTERS:
        shown = f"{shown[:_CELL_CHARACTERS]}… (cut: JSON Lines has all {len(text):,} characters)"
    return shown if not shown or _STAYS_TEXT.match(shown) else f"'{shown}"
