"""Notices that people keep approving plans of one shape, which a routine could cover."""

import hashlib
from datetime import timedelta
from functools import lru_cache

from django.utils import timezone

from plangate.accounts.models import Account
from plangate.plans import access
from plangate.plans.core.document import Document
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.plans.selectors import frozen_at
from plangate.routines.core.drafting import draft_routine, shape_of

ENOUGH_PLANS = 5
_LOOKS_BACK = timedelta(days=14)
_MOST_COMPARED = 100
_SMALL_PLAN_BYTES = 32 * 1024
"""Every review page asks, so only small plans are compared."""


def plans_alike(reader: Account, plan: Plan) -> list[Plan]:
    """Recently approved plans of this frozen plan's author and shape, newest first. Empty if there are only a few."""
    is_single = not (plan.is_routine or plan.routine_id or plan.parent_id)
    if not (is_single and plan.digest and plan.stored_bytes <= _SMALL_PLAN_BYTES and policy().routine_days):
        return []
    recent = access.visible(reader).filter(
        author=plan.author_id,
        state=State.EXECUTABLE,
        state_since__gt=timezone.now() - _LOOKS_BACK,
        stored_bytes__lte=_SMALL_PLAN_BYTES,
        is_routine=False,
        routine=None,
        parent=None,
    )
    candidates = list(recent.order_by("-state_since")[:_MOST_COMPARED])
    if len(candidates) < ENOUGH_PLANS:
        return []
    shape = _shape_at(plan.digest)
    alike = [each for each in candidates if _shape_at(each.digest) == shape]
    return alike if len(alike) >= ENOUGH_PLANS else []


@lru_cache(maxsize=4096)
def _shape_at(digest: str) -> bytes:
    return hashlib.sha256(shape_of(frozen_at(digest).document)).digest()


def suggested_routine(alike: list[Plan]) -> Document:
    plans = [(timezone.localdate(plan.state_since), frozen_at(plan.digest)) for plan in alike]
    return draft_routine(plans, min(policy().routine_days, 30))
