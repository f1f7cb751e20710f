"""The tables of runs, their logs of events, the live workers, and the calls made outside any run.

An *erasure* removes stored content for good, on request or when its retention period ends.
"""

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

    # A cache of the state that results from the run's log, written with each batch of events that changes it.
    outcome = models.CharField(max_length=10, db_default="running")
    stop_kind = models.CharField(max_length=24, db_default="")  # why it stopped, if it did not complete
    stopped_at = models.DateTimeField(null=True)
    """When the run stopped. Events appended to a stopped run do not change this time."""
    needs_person = models.BooleanField(db_default=False)
    """Whether someone must look at the run. While it is `running`, this means that a worker could not read its log."""
    handled_failures = models.PositiveIntegerField(db_default=0)  # nodes that failed and took an `error` edge
    skipped = models.PositiveIntegerField(db_default=0)  # calls passed over because their outcome was unknown
    failed_items = models.PositiveIntegerField(db_default=0)  # entries of `for_each` lists whose call failed
    unattempted_items = models.PositiveIntegerField(db_default=0)  # entries not tried, as their list or the run stopped
    double_effects = models.PositiveIntegerField(db_default=0)  # calls a person said had no effect, but which had
    tools = models.TextField(db_default="")
    """The names of the tools that the run has called, each with a space on both sides."""
    seal = models.CharField(max_length=128, db_default="")
    """This installation's signature over the last hash of a stopped run's log, in hex."""
    waits_until = models.DateTimeField(null=True)
    """While it runs and has nodes that wait for a time or a person: when the first of those waits ends."""
    held_since = models.DateTimeField(null=True)
    """While it runs and has *held* calls, which wait for a person to confirm them: when the oldest began to wait."""
    held_until = models.DateTimeField(null=True)
    """When the oldest held call counts as declined."""
    held_tools = models.TextField(db_default="")
    """The tools of the held calls, each with a space on both sides."""

    # The lease: which worker (`holder`) may execute the run, and until when. It is no part of the history.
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
        """Whether the run only waits, and needs no worker before `waits_until`."""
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
    """The plan whose preview (dry run) made the call, if any."""
    tool = models.TextField()
    """The name of the tool or the model."""
    args = models.TextField()
    """The arguments as JSON. For a model, an object with `prompt` and `args`."""
    status = models.CharField(max_length=8, db_default="unknown")
    """`ok` or `failed`. It is `unknown` while the call is under way, and stays so if its process dies."""
    result_sha256 = models.CharField(max_length=64, db_default="")
    """The hash of the result's JSON, with secrets masked. A failure's JSON is `{"error": {"code", "message"}}`."""
    artifacts = models.TextField(db_default="", default="")
    """A JSON list of references (`Handle`) to the result's stored files, so that an erasure can remove the files."""

    erased_at = models.DateTimeField(null=True)
    erased_by = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+", db_index=False)
    """Null if the call was erased because its retention period ended."""
    erasure_reason = models.TextField(db_default="", default="")

    @property
    def handles(self) -> list[Handle]:
        return msgspec.json.decode(self.artifacts or "[]", type=list[Handle])
