from django.db import models

from plangate.plans.models import Plan


class Charge(models.Model):
    """What one instance took of its routine's limits. It holds only numbers, so an erasure leaves it.

    Once it has stopped counting, the routine's next use deletes it.
    """

    instance = models.OneToOneField(Plan, models.PROTECT, primary_key=True, related_name="+")
    routine = models.ForeignKey(Plan, models.PROTECT, related_name="+", db_index=False)
    amounts = models.TextField()
    """A JSON object of unit → decimal text, since SQLite has no exact decimals."""
    ended_at = models.DateTimeField(null=True)
    """When its run ended for good. The routine's next use fills it in, so that no run has to write here."""

    class Meta:
        indexes = [models.Index(fields=["routine", "ended_at"], name="charges_by_end")]


class Balance(models.Model):
    """The sum of a routine's charges, so that a use need not add up all the others of its day."""

    routine = models.OneToOneField(Plan, models.PROTECT, primary_key=True, related_name="+")
    runs = models.PositiveIntegerField(default=0)
    amounts = models.TextField(default="{}")
    """As in a `Charge`."""
