"""Exports the calls that a search finds, one to a row, as CSV or JSON Lines. Only one run is in memory at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import islice

import msgspec
from msgspec import Raw

from plangate.accounts.models import Account
from plangate.audit.people import people_of
from plangate.audit.run_calls import RunCall, confirmers, run_calls
from plangate.audit.search import Search, find_runs
from plangate.common.errors import Refusal
from plangate.common.hidden import reveal
from plangate.common.jsontext import JsonObject, encode
from plangate.plans.core.amounts import amount_of, decimal_text, sentence_of
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.evaluation import Evaluator
from plangate.runs.core.events import NULL
from plangate.runs.core.history import CallRecord, FrameRecord, History
from plangate.runs.core.lists import arguments_of
from plangate.runs.core.payloads import Payload
from plangate.runs.models import Run
from plangate.runs.selectors import history_as_of

_RUNS_A_READ = 200
_ROWS_PER_WRITE = 50
_CELL_CHARACTERS = 30_000
"""Excel holds 32,767 in a cell, and reads the rest as new rows."""
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_STAYS_TEXT = re.compile(rf"(?!(true|false)\s*$|({_MONTHS})[a-z]*\W*\d)[a-z{{\[]", re.IGNORECASE)


class ExportedCall(msgspec.Struct, kw_only=True):
    """One row of the export. Its fields are the columns, which docs/evidence.md describes."""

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
    says: str = ""
    amount: Decimal | None = None
    unit: str = ""
    confirmed_by: list[str] = []
    reused_from: str = ""
    failed_items: int | None = None
    unattempted_items: int | None = None


def find_calls(reader: Account, search: Search) -> Iterator[list[ExportedCall]]:
    """Yields the matching calls of each run, newest run first. No cursor stays open, as a download may be slow."""
    runs = remaining = find_runs(reader, search)
    while some := list(remaining[:_RUNS_A_READ]):
        for run in some:
            calls = _calls(run, search)
            while rows := list(islice(calls, _ROWS_PER_WRITE)):
                yield rows
        remaining = runs.filter(pk__lt=some[-1].pk)


def _calls(run: Run, search: Search) -> Iterator[ExportedCall]:
    plan = run.plan
    blank = ExportedCall(plan=plan.pk, title=plan.title, status="", run_outcome=run.outcome, digest=plan.digest)
    try:
        history, people = history_as_of(run, None), people_of(plan)
    except Refusal as refusal:
        # The download has begun, and a run that is silently left out would pass for one with no calls.
        if refusal.code != "erased":  # since the download began, so even its title must not go out
            yield msgspec.structs.replace(blank, status=refusal.code, result=Raw(encode(refusal.body())))
        return
    approved_by, written_by = [vote.by.name for vote in people.votes], [author.name for author in people.authors]
    if authorized := people.authorized:
        routine, voters = authorized.routine, [voter.name for voter in authorized.voters]
        blank = msgspec.structs.replace(
            blank, routine=routine.id, routine_digest=routine.digest, routine_approved_by=voters
        )
    blank = msgspec.structs.replace(
        blank,
        approved_by=approved_by,
        written_by=written_by,
        started_by=history.started.by.name,
        failed_items=history.failed_items,
        unattempted_items=history.unattempted_items,
    )
    yield from (_attempt_row(blank, history, call) for call in history.calls if search.finds(call))
    unsent = run_calls(history, lambda each: search.finds_step(each.step, each.attempts[0].entered_at), invoked=False)
    yield from (_unsent_row(blank, call) for call in unsent if call.status != "to_come")


def _attempt_row(blank: ExportedCall, history: History, call: CallRecord) -> ExportedCall:
    frame, attempt = call.frame, call.attempt
    node_frame = history.node_frame(frame)
    tool = frame.step.tool
    args = arguments_of(Evaluator(history, ARTIFACT_STORE), frame) if tool and (tool.says or tool.amount) else None
    return msgspec.structs.replace(
        _described(blank, node_frame, args),
        at=attempt.entered_at,
        status=call.status,
        arguments=_json(attempt.args),
        result=_json(call.result),
        late_result=_json(attempt.late_result),
        answered_by=attempt.answer.by.name if attempt.answer else "",
        confirmed_by=confirmers(node_frame),
        frame=frame.id,
        item=frame.item,
        attempt=attempt.number,
        seconds=call.seconds,
        idempotency_key=frame.key,
        possible_double_effect=frame.id in history.double_effects,
    )


def _unsent_row(blank: ExportedCall, call: RunCall) -> ExportedCall:
    """A call that was reused, declined or never attempted."""
    frame = call.frame
    return msgspec.structs.replace(
        _described(blank, call.node_frame, call.args),
        confirmed_by=[] if call.status == "reused" else confirmers(call.node_frame),
        status=call.status,
        arguments=NULL if call.args is None else Raw(encode(call.args)),
        result=_json(frame.result if frame else None),
        frame=frame.id if frame else None,
        item=call.item,
        reused_from=frame.reused_from.plan if frame and frame.reused_from else "",
    )


def _described(blank: ExportedCall, node_frame: FrameRecord, args: JsonObject | None) -> ExportedCall:
    """The row with what the call is: its callee, its sentence and its amount."""
    step, tool = node_frame.step, node_frame.step.tool
    row = msgspec.structs.replace(
        blank,
        tool=tool.name if tool else "",
        model=step.model.name if step.model else "",
        node=step.id,
    )
    if tool and args is not None:
        amount = amount_of(tool, args)
        exact = None if amount is None else decimal_text(amount)
        row.says, row.unit = sentence_of(tool, args) or "", tool.unit or ""
        row.amount = Decimal(exact) if exact else None
    return row


def _json(payload: Payload | None) -> Raw:
    return payload.raw if payload else NULL


def as_json_lines(found: Iterable[list[ExportedCall]]) -> Iterator[bytes]:
    return map(msgspec.json.Encoder().encode_lines, found)


def as_csv(found: Iterable[list[ExportedCall]]) -> Iterator[bytes]:
    # Without the BOM, Excel does not read it as UTF-8.
    yield _csv_lines([ExportedCall.__struct_fields__]).encode("utf-8-sig")
    for rows in found:
        yield _csv_lines(map(_cell, msgspec.structs.astuple(row)) for row in rows).encode()


def _csv_lines(rows: Iterable[Iterable[object]]) -> str:
    lines = io.StringIO()
    csv.writer(lines, quoting=csv.QUOTE_ALL).writerows(rows)
    return lines.getvalue()


def _cell(value: object) -> object:
    match value:
        case Raw():
            return "" if value is NULL else csv_cell(bytes(value).decode())
        case list():
            return csv_cell(", ".join(value))
        case str():
            return csv_cell(value)
        case datetime():
            return value.isoformat()
    return value


def csv_cell(text: str) -> str:
    """A CSV cell. An apostrophe goes first if a spreadsheet could read it as a formula, number, date or boolean."""
    shown = reveal(text[: _CELL_CHARACTERS + 1])
    if len(shown) > _CELL_CHARACTERS:
        shown = f"{shown[:_CELL_CHARACTERS]}… (cut: JSON Lines has all {len(text):,} characters)"
    return shown if not shown or _STAYS_TEXT.match(shown) else f"'{shown}"
