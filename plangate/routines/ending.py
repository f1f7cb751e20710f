"""What follows when a routine's approval ends. `plans.lifecycle` decides when that is, as for any approval."""

import logging

from django.db import transaction

from plangate.common.errors import Refusal
from plangate.plans.core.records import Expired, Record, Unfroze
from plangate.plans.lifecycle import end_void_routines
from plangate.plans.models import Plan
from plangate.routines.budget import IS_OVER
from plangate.runs import control
from plangate.runs.models import Run

logger = logging.getLogger(__name__)


def cancel_instances(plan: Plan, record: Record, **_: object) -> None:
    """Cancels a routine's unfinished instances, in the transaction that ends it.

    That transaction holds the routine's lock, and so does one that makes an instance. So an instance is either
    found here, or refused.
    """
    if not (plan.is_routine and isinstance(record, Unfroze | Expired)):
        return
    by, why = (None, record.why) if isinstance(record, Expired) else (record.by, f"{record.by.name} stopped it")
    for run in Run.objects.filter(plan__routine=plan).exclude(IS_OVER).order_by("pk"):
        try:
            with transaction.atomic():
                control.cancel(run, by, f"Its routine `{plan.pk}` has ended: {why}.")
        except Refusal as refusal:
            # Its log is damaged, so it can't go on either. That must not keep the routine alive.
            logger.warning("%s", refusal.message, extra={"run": run.pk})


def count_votes_again(**_: object) -> None:
    """After any change to an account, ends the routines that it leaves without their votes."""
    transaction.on_commit(end_void_routines, robust=True)
