from django.db import models
from django.utils import timezone

from plangate.plans.models import Plan


class SingleCall(models.Model):
    """Lets a repeated request find the plan that the first one made. It holds only hashes, so an erasure leaves it."""

    plan = models.OneToOneField(Plan, models.PROTECT, primary_key=True, related_name="+")
    identity = models.CharField(max_length=64, unique=True)
    """A hash of the caller with their key, or else of `fingerprint` with how many calls came before it.

    Two requests that mean the same call work out the same one, so the constraint lets only one of them make a plan.
    """
    fingerprint = models.CharField(max_length=64)
    """A hash of the caller, the tool and the arguments."""
    number = models.PositiveIntegerField(null=True)
    """Counts the calls with this fingerprint and no key, from 1. Null for a call with a key."""
    twin = models.ForeignKey(Plan, models.PROTECT, null=True, related_name="+", db_index=False)
    """The plan of the same call before this one, if that was within 24 hours."""
    made_at = models.DateTimeField(default=timezone.now)
    delivered_at = models.DateTimeField(null=True)
    """When the caller was first told that it was done, had failed or was rejected."""

    class Meta:
        indexes = [models.Index(fields=["fingerprint", "made_at"], name="calls_by_fingerprint")]
