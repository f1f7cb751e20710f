"""Reading a plan's log and frozen texts. Each answer is as of the `Plan` given, whatever has been appended since."""

from datetime import datetime
from threading import Lock
from typing import cast

import msgspec
from cachetools import LRUCache, cached
from django.db.models import QuerySet
from django.utils.timezone import localtime

from plangate.catalog.core.facts import Facts
from plangate.common.caches import holds_content
from plangate.common.errors import Refusal
from plangate.common.jsontext import decode
from plangate.common.limits import MIB
from plangate.common.rows import row_where, rows_where
from plangate.common.weighted_cache import cached_by_weight, text_weight
from plangate.common.wording import one_line, timestamp
from plangate.plans.core.document import Routine
from plangate.plans.core.frozen import Frozen, digest_of, read_frozen
from plangate.plans.core.records import Approved, Decision, Record
from plangate.plans.models import FrozenText, Plan, PlanRecord, State, TombstoneText

_CACHED_CHARACTERS = 24 * MIB
_DECISIONS = ("froze", "voted", "approved", "authorized", "rejected", "unfroze", "expired")


def damaged(what: str) -> Refusal:
    message = f"{what} is missing from the database, or was changed there."
    return Refusal("damaged_plan", message, "Restore the database from a backup, and find out who changed it.")


def erased(plan_id: str) -> Refusal:
    """The refusal for an erased plan. It quotes the tombstone, which is all that is left of it."""
    tombstone = decode(TombstoneText.objects.get(plan=plan_id).text)
    who = (tombstone["erased_by"] or {"name": "retention"})["name"]
    when, digest = localtime(datetime.fromisoformat(tombstone["erased_at"])), tombstone["digest"]
    message = f"`{plan_id}` was erased by {who} at {timestamp(when)}: {one_line(tombstone['reason'])}"
    fix = f"Only its tombstone is left, with the digest {digest}. To do the work again, write a new plan."
    return Refusal("erased", message, fix, tombstone=tombstone)


def frozen_text(digest: str) -> str:
    stored = row_where(FrozenText, "digest = %s", digest)
    if not stored or digest_of(stored.text) != digest:
        raise damaged(f"The frozen text with the digest {digest}")
    return stored.text


@cached_by_weight(_CACHED_CHARACTERS)
def frozen_at(digest: str) -> tuple[Frozen, int]:
    """The parsed frozen text with this digest. Callers share it, and must not change it."""
    text = frozen_text(digest)
    return read_frozen(text), text_weight(len(text), _CACHED_CHARACTERS)


@holds_content
@cached(LRUCache(1000), lock=Lock())
def frozen_facts(digest: str) -> Facts:
    """The tools and models of a frozen text. It skips the document, so it is cheap however large that is."""
    return msgspec.json.decode(frozen_text(digest), type=Facts)


def routine_terms(plan: Plan) -> Routine | None:
    """The limits of a frozen routine. None for any other plan."""
    return frozen_at(plan.digest).document.routine or None if plan.is_routine and plan.digest else None


def live_routines() -> QuerySet[Plan]:
    return Plan.objects.filter(is_routine=True, state=State.EXECUTABLE, has_run=False)


def log_of(plan: Plan) -> QuerySet[PlanRecord]:
    return plan.records.filter(position__lte=plan.log_length).order_by("position")


def decisions(plan: Plan) -> list[Decision]:
    """Every transition and vote, oldest first."""
    condition = f"plan_id = %s AND position <= %s AND type IN {_DECISIONS} ORDER BY position"
    return [cast(Decision, row.record) for row in rows_where(PlanRecord, condition, plan.pk, plan.log_length)]


def record_at(plan: Plan, position: int) -> Record:
    """One record of the plan's log. It refuses if the plan has been erased since it was read."""
    if row := row_where(PlanRecord, "plan_id = %s AND position = %s", plan.pk, position):
        return row.record
    if Plan.objects.filter(pk=plan.pk, is_erased=True).exists():
        raise erased(plan.pk)
    raise damaged(f"Record {position} of `{plan.pk}`")


def approval_of(plan: Plan) -> Approved:
    """The approval of an executable plan, which is the last record of its log."""
    return cast(Approved, record_at(plan, plan.log_length))


def lineage(plan: Plan) -> list[str]:
    """The plan's id, and then those of its ancestors, back to the original."""
    line = [plan.pk]
    if plan.parent_id:
        parents = dict(Plan.objects.filter(family=plan.family).values_list("pk", "parent_id"))
        while parent := parents[line[-1]]:
            line.append(parent)
    return line
