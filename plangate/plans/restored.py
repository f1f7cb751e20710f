"""What becomes of approvals when a backup is restored."""

from django.utils import timezone

from plangate.plans.core.records import Expired
from plangate.plans.log import append, locked
from plangate.plans.models import Plan, State


def withdraw_approvals() -> int:
    """A plan that was approved and unstarted in the backup may have run since, so its approval lapses."""
    plans = list(Plan.objects.filter(state=State.EXECUTABLE, has_run=False))
    for plan in plans:
        with locked(plan):
            append(plan, Expired(at=timezone.now(), revision=plan.revision, digest=plan.digest, cause="restore"))
    return len(plans)
