"""The tables of runs, their logs of events, the live workers, and the calls made outside any run."""

import msgspec
from django.db import models
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.plans.models import Plan
from plangate.runs.core.handles import Handle
from plangate.runs.core.stops import FINAL_STOPS

IS_OVER = models.Q(outcome="completed") | models.Q(stop_kind__in=FINAL_STOPS)
"""`Run.is_over`, as a filter."""


class Run(models.Model):
    """A plan's run. The `plan` column is unique, which is what makes a plan run only once."""

    plan = models.OneToOneField(Plan, models.PROTECT, related_name="run")
    started_by = models.ForeignKey(Account, models.PROTECT, related_name="+")
    started_at = models.DateTimeField(db_index=True)

    # A copy of the state that its log leads to, written with the batch of events that changes it.
    outcome = models.CharField(max_length=10, db_default="running")
    stop_kind = models.CharField(max_length=24, db_default="")
    stopped_at = models.DateTimeField(null=True)
    """When it stopped. An answer or a late result does not change it."""
    needs_person = models.BooleanField(db_default=False)
    """Whether someone must look at it. On a run that is `running`, it means that a worker could not read it."""
    handled_failures = models.PositiveIntegerField(db_default=0)  # nodes that failed and took an `error` edge
    skipped = models.PositiveIntegerField(db_default=0)  # calls passed over because their outcome was unknown
    failed_items = models.PositiveIntegerField(db_default=0)
    unattempted_items = models.PositiveIntegerField(db_default=0)
    double_effects = models.PositiveIntegerField(db_default=0)  # calls said to have had no effect, which did
    tools = models.TextField(db_default="")
    """The tools that it has invoked, each with a space on both sides."""
    seal = models.CharField(max_length=128, db_default="")
    """The install's signature over the last hash of a stopped run's log, in hex."""
    waits_until = models.DateTimeField(null=True)
    """While it runs and has nodes that wait for a time or a person: when the first of those waits ends."""
    held_since = models.DateTimeField(null=True)
    """While it runs and has calls that wait for a person: since when the oldest has waited."""
    held_until = models.DateTimeField(null=True)
    """When that oldest one counts as declined."""
    held_tools = models.TextField(db_default="")
    """The tools of those calls, each with a space on both sides."""

    # The lease: which worker may drive the run, and until when. It is no part of the history.
    holder = models.CharField(max_length=32, db_default="")
    due_at = models.FloatField(null=True)
    """From when any worker may take the run, in Unix seconds of the database's clock. Null once it has stopped."""

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], name="run_due", condition=models.Q(due_at__isnull=False)),
            models.Index(fields=["stopped_at"], name="run_needs_person", condition=models.Q(needs_person=True)),
            models.Index(fields=["held_since"], name="run_held", condition=models.Q(held_since__isnull=False)),
        ]

    @property
    def is_over(self) -> bool:
        """Whether it can never go on."""
        return self.outcome == "completed" or self.stop_kind in FINAL_STOPS

    @property
    def is_asleep(self) -> bool:
        """Whether it only waits, and needs no worker before `waits_until`."""
        return bool(self.waits_until and not self.holder and self.waits_until > timezone.now())


class Batch(models.Model):
    """Events that committed together. Append-only. Its key keeps two writers from both extending a log.

    An erasure empties `text` and `hash`, and leaves the key.
    """

    pk = models.CompositePrimaryKey("run", "seq")
    # A constraint would lock the run's row at every step.
    run = models.ForeignKey(Run, models.PROTECT, related_name="batches", db_constraint=False, db_index=False)
    seq = models.PositiveIntegerField()
    """The number of its first event in the log."""
    text = models.TextField()
    hash = models.CharField(max_length=64)


class WorkerSeen(models.Model):
    """A worker's latest status report, as JSON. See `presence.py`."""

    name = models.TextField(primary_key=True)
    alive_until = models.DateTimeField()
    report = models.TextField(db_default="{}")


class Lookup(models.Model):
    """A call outside any run, to a tool or model that needs no approval. See `lookups.py`."""

    account = models.ForeignKey(Account, models.PROTECT, related_name="+")
    at = models.DateTimeField(db_index=True)
    plan = models.ForeignKey(Plan, models.PROTECT, null=True, related_name="lookups")
    """The plan whose preview made it, if one did."""
    tool = models.TextField()
    """The name of the tool or the model."""
    args = models.TextField()
    """As JSON. A model's are its `prompt` and its `args`."""
    status = models.CharField(max_length=8, db_default="unknown")
    """`ok` or `failed`. It is `unknown` while the call is under way, and stays so if its process dies."""
    result_sha256 = models.CharField(max_length=64, db_default="")
    """The hash of the result's JSON, with secrets masked. That of a failure is `{"error": {"code", "message"}}`."""
    artifacts = models.TextField(db_default="", default="")
    """The handles of what its result stored, as a JSON list, so that an erasure can remove them."""

    erased_at = models.DateTimeField(null=True)
    erased_by = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+", db_index=False)
    """Null where retention erased it."""
    erasure_reason = models.TextField(db_default="", default="")

    @property
    def handles(self) -> list[Handle]:
        return msgspec.json.decode(self.artifacts or "[]", type=list[Handle])
