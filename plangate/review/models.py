from django.db import models

from plangate.accounts.models import Account
from plangate.plans.models import Plan


class Credit(models.Model):
    """A cache, for searching runs, of who wrote and who approved a plan as of its latest approval."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="+")
    account = models.ForeignKey(Account, models.PROTECT, related_name="+", db_index=False)
    part = models.CharField(max_length=8)
    """`wrote`, which also goes to the owner of an agent that did and to the authors of ancestors, or `approved`."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "part", "plan"], name="one_credit_for_a_part")]
