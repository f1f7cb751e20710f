import secrets

from django.db import models

from plangate.plans.models import Plan


def new_message_id() -> str:
    return f"msg_{secrets.token_hex(16)}"


class Delivery(models.Model):
    """The outbox: one webhook or notice for one receiver. It is stored with its cause, and deleted once it is taken.

    It holds no text of a plan but its id, and no URL or secret.
    """

    message_id = models.CharField(max_length=36, default=new_message_id)
    """The same at every attempt, so that a receiver can tell a repeat."""
    # A constraint would lock the plan's row from within a run's commit.
    plan = models.ForeignKey(Plan, models.PROTECT, related_name="+", db_constraint=False, db_index=False)
    event = models.CharField(max_length=16)
    at = models.DateTimeField()
    path = models.TextField()
    """The page that it links to."""
    content = models.TextField()
    """A notice's title, or the JSON of a webhook's `data` without the link."""

    receiver = models.CharField(max_length=32)
    """A hash of its URL as `plangate.toml` writes it, so that reordering that file misdirects nothing."""
    place = models.TextField()
    """Where the receiver stood in that file, such as `webhooks.0`."""

    queued_at = models.DateTimeField()
    """When it was stored, or last sent again by an admin."""
    due_at = models.DateTimeField(null=True)
    """When it is tried next. Null once it has failed for good."""
    leased_until = models.DateTimeField(null=True)
    """Set while a worker is sending it."""
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(default="")
    """Why the last attempt failed. It never quotes the receiver."""
    was_refused = models.BooleanField(default=False)
    """Whether the receiver was up and did not want this one. Then the plan's later ones don't wait for it."""

    class Meta:
        indexes = [
            models.Index(fields=["receiver", "due_at", "id"], name="delivery_due"),
            models.Index(fields=["plan", "receiver"], name="delivery_order"),
            models.Index(fields=["receiver"], name="delivery_leased", condition=models.Q(leased_until__isnull=False)),
        ]
