"""`[retention]`: erases what has not changed for a number of days. By default nothing expires."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from pydantic import Field

from plangate.audit.erasure import lookups
from plangate.audit.erasure.families import erase_unless_changed, is_live_routine, why_not_erase
from plangate.audit.erasure.survey import last_change, plans_of, survey
from plangate.common.config import Section, section
from plangate.common.errors import Refusal
from plangate.common.wording import counted
from plangate.plans.models import Plan
from plangate.runs.models import Lookup


class Retention(Section):
    days: int | None = Field(None, ge=1, le=36_500)


def retention_days() -> int | None:
    return section("retention", Retention).days


def erase_expired(should_stop: Callable[[], bool] = lambda: False) -> int:
    """Erases each family and look-up that has expired, and says how many. It leaves their cleanup pending."""
    if not (days := retention_days()):
        return 0
    cutoff, erased = timezone.now() - timedelta(days), 0
    reason = f"Retention: it had not changed for {counted(days, 'day')}."
    for family in _candidates(cutoff):
        if should_stop():
            break
        plans = list(plans_of(family))
        is_kept = plans[0].is_erased or any(map(is_live_routine, plans)) or why_not_erase(plans)
        if not is_kept and last_change(plans) < cutoff:
            erased += erase_unless_changed(survey(plans), None, reason)
    # A preview's look-ups go with their plan.
    for pk in list(Lookup.objects.filter(at__lt=cutoff, plan=None, erased_at=None).values_list("pk", flat=True)):
        if should_stop():
            break
        with suppress(Refusal):  # it is on hold, or another process was quicker
            lookups.erase_now(Lookup(pk=pk), None, reason)
            erased += 1
    return erased


def _candidates(cutoff: datetime) -> list[str]:
    """The families that may have expired, going by their cached columns."""
    recent = Q(state_since__gte=cutoff) | Q(run__stopped_at__gte=cutoff) | Q(run__outcome="running")
    originals = Plan.objects.filter(parent=None, is_erased=False, state_since__lt=cutoff)
    originals = originals.exclude(Exists(Plan.objects.filter(recent, family=OuterRef("pk"))))
    return list(originals.values_list("pk", flat=True))
