from typing import Any

from django.db import models
from django.dispatch import receiver

from plangate.accounts.models import Account
from plangate.plans.core.records import Approved, Record
from plangate.plans.models import Plan
from plangate.plans.signals import recorded
from plangate.review.audit.people import inherited_authors


class Credit(models.Model):
    """A cache, for searching runs, of who wrote and who approved a plan as of its latest approval."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="+")
    account = models.ForeignKey(Account, models.PROTECT, related_name="+", db_index=False)
    part = models.CharField(max_length=8)
    """`wrote`, which also goes to the owner of an agent that did and to the authors of ancestors, or `approved`."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "part", "plan"], name="one_credit_for_a_part")]


@receiver(recorded)
def _credit(plan: Plan, record: Record, **_: Any) -> None:
    """In the approval's own transaction."""
    if isinstance(record, Approved):
        writers = plan.records.filter(type="edited").values_list("by", "owner").distinct()
        parts = {(account, "wrote") for pair in writers for account in pair if account}
        parts |= {(author.id, "wrote") for author in inherited_authors(plan)}
        parts |= {(voter.id, "approved") for voter in record.voters}
        Credit.objects.filter(plan=plan).delete()
        Credit.objects.bulk_create(Credit(plan=plan, account_id=account, part=part) for account, part in parts)
