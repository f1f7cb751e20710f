from django.db import models

from plangate.accounts.models import Account
from plangate.plans.models import Plan


class Participant(models.Model):
    """Someone who wrote or approved a plan, as of its latest approval. A cache of its log, for searching runs."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="+")
    account = models.ForeignKey(Account, models.PROTECT, related_name="+", db_index=False)
    part = models.CharField(max_length=8)
    """`wrote`, for each author as `plans.authorship` counts them, or `approved`."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "part", "plan"], name="one_participant_for_a_part")]
