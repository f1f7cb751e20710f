import secrets

from django.db import models
from django.utils import timezone

from plangate.accounts.models import Account


class State(models.TextChoices):
    EDITABLE = "editable"
    REVIEWABLE = "reviewable"
    EXECUTABLE = "executable"


def new_nonce() -> str:
    return secrets.token_hex(16)


class Plan(models.Model):
    """Every change begins with a conditional UPDATE of this row, which is what puts changes in order."""

    id = models.CharField(primary_key=True, max_length=64)
    nonce = models.CharField(max_length=32, default=new_nonce)
    """Seeds idempotency keys, so that they differ even where an id is used again in another install."""
    author = models.ForeignKey(Account, models.PROTECT, related_name="plans")
    created_at = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=10, choices=State, default=State.EDITABLE)
    state_since = models.DateTimeField(default=timezone.now)
    revision = models.PositiveIntegerField(default=0)
    digest = models.CharField(max_length=64, blank=True)
    """Of the frozen text. Blank while the plan is editable, because a draft's digest follows the catalog."""
    head = models.CharField(max_length=64, blank=True)
    """The hash of the newest record in the plan's log. While the plan is executable, that is its approval."""
    has_run = models.BooleanField(default=False)

    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="clones")
    parent_digest = models.CharField(max_length=64, blank=True)
    family = models.CharField(max_length=64, db_index=True)
    """The id of the original that this plan descends from, or its own."""

    title = models.TextField(blank=True)


class FrozenText(models.Model):
    """The canonical text of one freeze. Append-only."""

    digest = models.CharField(primary_key=True, max_length=64)
    plan = models.ForeignKey(Plan, models.PROTECT, related_name="frozen_texts")
    revision = models.PositiveIntegerField()
    text = models.TextField()
