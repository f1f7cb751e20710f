"""What follows an erasure's commit: its artifacts, the caches, and what SQLite's files keep of deleted rows.

Each step is listed as a `PendingRemoval` until it has succeeded, and is safe to repeat.
"""

import logging
import threading
from collections import Counter
from collections.abc import Collection
from itertools import chain

from django.db import Error, connection, transaction
from django.db.models import Min, QuerySet
from django.dispatch import Signal

from plangate.audit.artifacts import artifacts_in, events_in
from plangate.audit.models import PendingRemoval
from plangate.catalog.registry import catalog
from plangate.common.caches import clear_content_caches
from plangate.common.hidden import reveal
from plangate.plans.models import Plan
from plangate.runs.artifacts.resolvers import FileResolver, MemoryResolver, find_resolver
from plangate.runs.core.handles import MARKER, Handle
from plangate.runs.models import Batch, Lookup

logger = logging.getLogger(__name__)

erased = Signal()
"""Sent with `plan_ids` after an erasure has committed, for whoever keeps copies of their content in the database."""
wanted = threading.Event()
"""Asks this process's upkeep to do the pending cleanups now."""

_READER_WAIT_MILLISECONDS = 2000
_MOST_FAILURES = 3
"""After this many, a resolver counts as down, and its other artifacts wait for the next try."""
_ROWS_PER_WRITE = 500


def schedule(subject: str, artifacts: Collection[Handle]) -> None:
    """Lists the cleanup of a family or a look-up, in the transaction that erases it."""
    places = {(handle.tag, handle.locator) for handle in artifacts} | {("", "")}
    rows = (PendingRemoval(subject=subject, tag=tag, locator=locator) for tag, locator in places)
    PendingRemoval.objects.bulk_create(rows, batch_size=_ROWS_PER_WRITE)


def pending_for(subject: str) -> QuerySet[PendingRemoval]:
    """The steps that are left, without duplicates. Several rows can wait for the same rewrite of SQLite's files."""
    steps = PendingRemoval.objects.filter(subject=subject).values("tag", "locator").annotate(first=Min("pk"))
    return PendingRemoval.objects.filter(pk__in=steps.values("first"))


def finish_for(subject: str) -> None:
    finish(PendingRemoval.objects.filter(subject=subject))


def finish(pending: QuerySet[PendingRemoval]) -> None:
    """Does these steps. One that fails stays listed, with its problem."""
    # In a random order, so that a few which always fail can't keep the others from being tried.
    if not (rows := list(pending.order_by("?"))):
        return
    try:
        plan_ids = _plan_ids({row.subject for row in rows if not row.tag})
        if any(not row.tag for row in rows):
            clear_content_caches()
            erased.send(PendingRemoval, plan_ids=plan_ids)
        _remove_artifacts([row for row in rows if row.tag], plan_ids)
        if last_steps := [row.pk for row in rows if not row.tag]:
            _rewrite_sqlite_files()
            with transaction.atomic():
                for start in range(0, len(last_steps), _ROWS_PER_WRITE):
                    PendingRemoval.objects.filter(pk__in=last_steps[start : start + _ROWS_PER_WRITE]).delete()
    except (OSError, Error) as error:
        logger.warning("An erasure is not finished yet, and will be tried again: %s", error)
        pending.filter(tag="").update(problem=_described(error))


def _plan_ids(families: set[str]) -> list[str]:
    listed = Plan.objects.filter(is_erased=True, family__in=PendingRemoval.objects.values("subject"))
    return [pk for pk, family in listed.values_list("pk", "family") if family in families]


def _remove_artifacts(rows: list[PendingRemoval], plan_ids: list[str]) -> None:
    """Removes all but those that another history names too, which go with the last such history."""
    for plan_id in plan_ids:
        MemoryResolver(plan_id).erase_all()
    # A file's name says whose it is, which also finds those that a crash or a failed call kept out of the log.
    files = [locator for plan_id in plan_ids for locator in FileResolver(plan_id).locators()]
    in_use = _named_by_histories() if files or rows else set()
    for locator in files:
        if ("file", locator) not in in_use:
            FileResolver().erase(locator)
    failures: Counter[str] = Counter()
    for row in rows:
        if failures[row.tag] >= _MOST_FAILURES:
            row.problem = "It was not tried, since its resolver failed on others."
            continue
        try:
            if (row.tag, row.locator) not in in_use:
                _erase(row.tag, row.locator)
        except Exception as error:
            row.problem = _described(error)
            failures[row.tag] += 1
        else:
            # A locator can be content too, so the row stays until SQLite's files have been rewritten without it.
            row.tag = row.locator = row.problem = ""
    PendingRemoval.objects.bulk_update(rows, ["tag", "locator", "problem"], batch_size=100)


def _erase(tag: str, locator: str) -> None:
    if not (resolver := find_resolver(tag)):
        raise LookupError("No resolver is registered for its tag.")
    resolver.erase(locator)


def _described(error: Exception) -> str:
    return reveal(catalog().mask(str(error) or type(error).__name__))


def _named_by_histories() -> set[tuple[str, str]]:
    """The tag and locator of every artifact that is still part of a history."""
    batches = Batch.objects.filter(text__contains=MARKER).values_list("text", flat=True).iterator(100)
    handles = (handle for text in batches for event in events_in(text) for handle in artifacts_in(event))
    looked_up = (
        handle for lookup in Lookup.objects.exclude(artifacts="").only("artifacts") for handle in lookup.handles
    )
    return {(handle.tag, handle.locator) for handle in chain(handles, looked_up)}


def _rewrite_sqlite_files() -> None:
    """Builds the database file anew, and empties its write-ahead log.

    `secure_delete` would not do, even if it had always been on. It zeroes a row where it lies, but not the copies that
    SQLite left in the unused space of other pages when it moved that row.
    """
    if connection.vendor == "sqlite":
        _empty_write_ahead_log()  # first, or each try during a long read would add the whole database to it
        with connection.cursor() as cursor:
            cursor.execute("VACUUM")
        _empty_write_ahead_log()


def _empty_write_ahead_log() -> None:
    """It waits only briefly for readers, since writers wait for it."""
    with connection.cursor() as cursor:
        ((usual_wait,),) = cursor.execute("PRAGMA busy_timeout").fetchall()
        cursor.execute(f"PRAGMA busy_timeout = {_READER_WAIT_MILLISECONDS}")
        try:
            ((is_busy, _, _),) = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual_wait}")
    if is_busy:
        raise OSError("A long read, such as a backup, still uses the database's old pages.")
