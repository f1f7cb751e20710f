from django.db import models
from django.utils import timezone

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


class Hold(models.Model):
    """An admin's order to keep a family or a look-up. It stays on record after its release."""

    subject = models.CharField(max_length=64, db_index=True)
    """A family's id, or `lookup/` and a look-up's."""
    reason = models.TextField()
    placed_by = models.ForeignKey(Account, models.PROTECT, related_name="+", db_index=False)
    placed_at = models.DateTimeField(default=timezone.now)
    released_by = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+", db_index=False)
    released_at = models.DateTimeField(null=True)


class PendingRemoval(models.Model):
    """A step that an erasure still has to take: one artifact, or with no `tag` everything else in the home."""

    subject = models.CharField(max_length=64, db_index=True)
    """As for a `Hold`."""
    tag = models.TextField(blank=True)
    locator = models.TextField(blank=True)
    problem = models.TextField(blank=True)
    """Why the last try failed."""
