"""Copies a plan's history into a pack, exactly as it is stored. Judging it is left to the verifier."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile

import msgspec
from django.db.models import OuterRef, Subquery
from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action
from plangate.audit.artifacts import events_in, spilled_in
from plangate.audit.evidence import pack
from plangate.common.keys import signing_key
from plangate.common.limits import MIB
from plangate.plans.access import authorize
from plangate.plans.core.records import Authorized
from plangate.plans.models import Plan, PlanRecord
from plangate.plans.selectors import approval_of, erased, log_of
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.handles import Handle
from plangate.runs.core.stops import RunBlocked
from plangate.runs.models import Batch, Run
from plangate.runs.store.sql import SqlStore

_LARGEST_VALUE = 32 * MIB
_CHUNK = 256 * 1024
_RECORDS_A_READ = 100


def export(account: Account, plan_id: str) -> Iterator[bytes]:
    authorize(account, Action.EXPORT, plan_id)
    # One statement reads where both logs end, with the seal. They only grow, so what is before those ends is a
    # snapshot, and no transaction has to stay open.
    newest = Batch.objects.filter(run=OuterRef("run")).order_by("-seq").values("seq")[:1]
    plan = Plan.objects.select_related("run").annotate(newest=Subquery(newest)).get(pk=plan_id)
    return _in_chunks(pack.written(_lines(account, plan, plan.newest or 0), signing_key()))


def download(account: Account, plan_id: str) -> StreamingHttpResponse:
    """The same answer for the console and the API."""
    content = export(account, plan_id)
    disposition = content_disposition_header(True, f"{plan_id}.evidence.jsonl")
    return StreamingHttpResponse(content, headers={"Content-Type": pack.MEDIA_TYPE, "Content-Disposition": disposition})


def _lines(account: Account, plan: Plan, newest: int) -> Iterator[pack.Line]:
    run: Run | None = getattr(plan, "run", None)
    key, outcome = pack.key_name(signing_key().public_key()), run.outcome if run else None
    yield pack.Header(pack.FORMAT, plan.pk, key, timezone.now(), account.actor, plan.head, plan.has_run, outcome)
    copied = [plan.pk]
    if plan.routine and plan.routine.is_erased:
        yield pack.RoutineTombstoneLine(plan.routine.tombstone.text)
    elif plan.routine:
        copied.append(plan.routine.pk)
        yield from map(pack.RoutineLine, _routine_log(plan, plan.routine))
    yield from _plan_log(plan)
    if run:
        included: set[str] = set()
        for row in takewhile(lambda row: row.seq <= newest, SqlStore().read(run.pk)):
            yield from _values(_spills(row.text), included)
            yield pack.BatchLine(row.seq, row.hash, row.text)
        if run.seal:
            yield pack.Seal(run.seal)
    # A signed copy of a log that was emptied meanwhile would read as a forgery, so the download breaks off instead.
    if gone := Plan.objects.filter(pk__in=copied, is_erased=True).first():
        raise erased(gone.pk)


def _routine_log(instance: Plan, routine: Plan) -> Iterator[pack.PlanLine]:
    """The routine's log up to the approval that the instance names, and the record that ended that approval."""
    # An instance whose log was damaged goes out all the same, for the verifier to name.
    with suppress(msgspec.DecodeError, IndexError, PlanRecord.DoesNotExist):
        if isinstance(record := approval_of(instance), Authorized):
            approved = routine.records.get(type="approved", hash=record.approval).position
            routine.log_length = min(routine.log_length, approved + 1)
    return _plan_log(routine)


def _plan_log(plan: Plan) -> Iterator[pack.PlanLine]:
    records = remaining = log_of(plan)
    while some := list(remaining[:_RECORDS_A_READ]):
        for record in some:
            yield pack.RecordLine(record.hash, record.text)
            if record.type == "froze":
                texts = plan.frozen_texts.filter(revision=record.revision).values_list("text", flat=True)
                yield from map(pack.FrozenLine, texts)
            elif record.type == "previewed":
                previews = plan.preview_texts.filter(position=record.position).values_list("text", flat=True)
                yield from map(pack.PreviewLine, previews)
        remaining = records.filter(position__gt=some[-1].position)


def _spills(batch: str) -> list[Handle]:
    """The handles of the values in this batch that were too large for the log."""
    return list(filter(None, map(spilled_in, events_in(batch)))) if '"spilled":true' in batch else []


def _values(handles: list[Handle], included: set[str]) -> Iterator[pack.Line]:
    """A line for each value not yet included. One that is lost or huge is left out, and the verifier says so."""
    for handle in handles:
        if handle.sha256 not in included and handle.size <= _LARGEST_VALUE:
            included.add(handle.sha256)
            with suppress(RunBlocked, UnicodeDecodeError):
                yield pack.ValueLine(handle.sha256, ARTIFACT_STORE.read(handle).decode())


def _in_chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Joins lines into large chunks, because each piece of a response costs the server a switch of threads."""
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
