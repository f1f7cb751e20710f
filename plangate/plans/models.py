import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import models
from django.utils import timezone

from plangate.accounts.models import Account
from plangate.common.rows import prepared_cursor, update_row
from plangate.plans.core.frozen import Provenance
from plangate.plans.core.records import Record, read_record


class State(models.TextChoices):
    EDITABLE = "editable"
    REVIEWABLE = "reviewable"
    EXECUTABLE = "executable"


class PreviewState(models.TextChoices):
    PENDING = "pending"
    READY = "ready"


def new_nonce() -> str:
    return secrets.token_hex(16)


class Plan(models.Model):
    """A plan's current state, cached from its log. Every change first locks this row, which orders the changes."""

    id = models.CharField(primary_key=True, max_length=64)
    nonce = models.CharField(max_length=32, default=new_nonce)
    """Seeds idempotency keys, so that they differ even where an id is used again in another install."""
    author = models.ForeignKey(Account, models.PROTECT, related_name="plans", db_index=False)
    created_at = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=10, choices=State, default=State.EDITABLE)
    state_since = models.DateTimeField(default=timezone.now)
    revision = models.PositiveIntegerField(default=0)
    digest = models.CharField(max_length=64, blank=True)
    """The hash of its frozen text. Blank while it is editable, because a draft's digest changes with the catalog."""
    head = models.CharField(max_length=64, blank=True)
    """The hash of the newest record in the plan's log. While the plan is executable, that is its approval."""
    log_length = models.PositiveIntegerField(default=0)
    has_run = models.BooleanField(default=False)
    stored_bytes = models.PositiveBigIntegerField(default=0)
    """The size of its log, its frozen texts and its previews together."""

    preview_id = models.CharField(max_length=16, blank=True, db_default="", default="")
    """Blank, like `preview_state`, for a draft and where there is nothing to look up."""
    preview_state = models.CharField(max_length=7, choices=PreviewState, blank=True, db_default="", default="")
    preview_lease = models.DateTimeField(null=True)
    """Until when a worker has taken the pending preview, by the database's clock."""

    is_erased = models.BooleanField(default=False, db_default=False)
    """Its content is gone, and it has a tombstone. The row stays, so that the id stays taken."""

    parent = models.ForeignKey("self", models.PROTECT, null=True, related_name="clones")
    parent_digest = models.CharField(max_length=64, blank=True)
    family = models.CharField(max_length=64, db_index=True)
    """The id of the original that this plan descends from, or its own."""

    is_routine = models.BooleanField(default=False, db_default=False)
    # No constraint, since a routine can be erased while its instances stay.
    routine = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, related_name="instances", db_constraint=False, db_index=False
    )
    """The routine (a plan that was approved for many runs) that this plan is one run of."""

    is_single_call = models.BooleanField(default=False, db_default=False)
    """Whether Plangate wrote it around one call that its author asked for."""

    title = models.TextField(blank=True)
    """The title for lists: shortened, with hidden characters escaped. The document has the real one."""
    search_text = models.TextField(blank=True)
    """The id and the title, case-folded here because SQLite folds only ASCII."""
    summary = models.TextField(blank=True, db_default="", default="")
    """What it does, in a line for lists. Blank for a draft. See `review.planned_calls`."""
    totals = models.TextField(blank=True, db_default="", default="")
    """Its totals by unit, as JSON. See `plans.totals`."""
    ballot = models.TextField(blank=True, db_default="", default="")
    """While it is reviewable, the votes that it needs and has. See `plans.ballots`."""

    _unstored: set[str] | None = None

    class Meta:
        indexes = [
            models.Index(fields=["state_since", "id"], name="plans_by_age"),
            models.Index(fields=["state", "state_since", "id"], name="plans_by_state"),
            models.Index(fields=["author", "state_since", "id"], name="plans_by_author"),
            models.Index(
                fields=["state_since"], condition=models.Q(state="executable", has_run=False), name="plans_unstarted"
            ),
            models.Index(
                fields=["author", "state", "stored_bytes"], condition=models.Q(has_run=False), name="plans_in_quota"
            ),
            models.Index(
                fields=["state", "ballot", "author", "state_since", "id", "family", "parent", "is_erased"],
                condition=models.Q(state="reviewable"),
                name="plans_waiting",
            ),
            models.Index(fields=["preview_id"], condition=models.Q(preview_state="pending"), name="plans_to_preview"),
            models.Index(fields=["state_since"], condition=models.Q(is_routine=True), name="plans_routines"),
            models.Index(
                fields=["routine", "created_at"], condition=models.Q(routine__isnull=False), name="plans_instances"
            ),
        ]

    def store(self, *columns: str) -> None:
        """Writes these columns of the row: now, or at the end of `storing_once`."""
        if self._unstored is None:
            update_row(self, *columns)
        else:
            self._unstored.update(columns)

    @contextmanager
    def storing_once(self) -> Iterator[None]:
        """Makes one UPDATE of all that the block stores. No query in the block may depend on those columns."""
        self._unstored = columns = set[str]()
        try:
            yield
        finally:
            self._unstored = None
        self.store(*columns)

    @property
    def starts_when_approved(self) -> bool:
        """Whether its approval also starts it: true of a single call, until it has been a draft again."""
        return self.is_single_call and self.revision == 1

    @property
    def console_path(self) -> str:
        return f"/plans/{self.pk}/"

    @property
    def run_path(self) -> str:
        return f"{self.console_path}run/"

    @property
    def provenance(self) -> Provenance | None:
        return Provenance(self.parent_id, self.parent_digest) if self.parent_id else None

    @property
    def changes(self) -> list["ToolUse"]:
        """What it would change, gravest first. For many plans, prefetch `tool_uses`."""
        uses = (use for use in self.tool_uses.all() if use.effect != "read")
        return sorted(uses, key=lambda use: (use.effect != "destructive", use.tool))


class ToolUse(models.Model):
    """A cache, for lists and filters, of the tools that a plan's content names."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="tool_uses")
    tool = models.TextField()
    effect = models.CharField(max_length=11)
    calls = models.PositiveBigIntegerField()
    """The number of calls: one for each node, or its `max_items` if it has a list."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tool", "plan"], name="one_use_of_a_tool")]

    @staticmethod
    def names() -> list[str]:
        """Every tool that some plan names. It steps from name to name in the index, where DISTINCT reads each use."""
        with prepared_cursor() as cursor:
            cursor.execute(
                "WITH RECURSIVE names (name) AS (SELECT min(tool) FROM plans_tooluse UNION ALL "
                "SELECT (SELECT min(tool) FROM plans_tooluse WHERE tool > name) FROM names WHERE name IS NOT NULL) "
                "SELECT name FROM names WHERE name IS NOT NULL"
            )
            return [name for (name,) in cursor.fetchall()]


class Restriction(models.Model):
    """A group whose approvers read a family. Once a family has any, other approvers don't."""

    family = models.CharField(max_length=64)
    group = models.TextField()
    until_known = models.CharField(max_length=64, blank=True)
    """The plan whose total is not yet known, if the restriction rests only on that. Blank if it is permanent."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["family", "group", "until_known"], name="one_restriction")]


class PlanRecord(models.Model):
    """One link of a plan's hash chain. Append-only. `type`, `revision`, `by` and `owner` repeat parts of `text`."""

    plan = models.ForeignKey(Plan, models.PROTECT, related_name="records", db_index=False)
    position = models.PositiveIntegerField()
    """From 1, with no gaps."""
    type = models.CharField(max_length=10)
    revision = models.PositiveIntegerField()
    # No full index: SQLite would prefer it to the plan's, and read all of a busy approver's records for each plan.
    by = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+", db_index=False)
    owner = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+", db_index=False)
    hash = models.CharField(max_length=64)
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["plan", "position"], name="one_record_at_a_position")]
        indexes = [
            models.Index(fields=["plan", "type", "position"], name="plan_records_by_type"),
            models.Index(fields=["by", "plan"], condition=models.Q(type="edited", owner=None), name="edits_by_people"),
        ]

    @property
    def record(self) -> Record:
        return read_record(self.text)


class FrozenText(models.Model):
    """The canonical text of one freeze. Append-only."""

    digest = models.CharField(primary_key=True, max_length=64)
    plan = models.ForeignKey(Plan, models.PROTECT, related_name="frozen_texts")
    revision = models.PositiveIntegerField()
    text = models.TextField()


class PreviewText(models.Model):
    """The JSON of one preview. Append-only."""

    id = models.CharField(primary_key=True, max_length=16)
    plan = models.ForeignKey(Plan, models.PROTECT, related_name="preview_texts")
    position = models.PositiveIntegerField()
    """The position of the record in the plan's log that holds its hash."""
    text = models.TextField()


class TombstoneText(models.Model):
    """The signed record of a plan's erasure. Append-only. It alone lets the rows of the plan's logs be removed."""

    plan = models.OneToOneField(Plan, models.PROTECT, related_name="tombstone")
    run_id = models.BigIntegerField(null=True, unique=True)
    text = models.TextField()
