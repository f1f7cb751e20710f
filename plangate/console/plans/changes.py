"""What has changed in a plan since a text that its reader knows."""

from typing import Any, NamedTuple

from plangate.accounts.models import Account
from plangate.console.plans.seen import Seen
from plangate.plans.content import Content, content_of
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.records import Approved, Decision, Froze, Rejected, Voted
from plangate.plans.log import as_of
from plangate.plans.models import Plan, PreviewState
from plangate.plans.previews import previews_made
from plangate.plans.selectors import frozen_at
from plangate.review.core.calls.changes import CallChange
from plangate.review.core.calls.planned import PlannedCalls
from plangate.review.core.calls.tables import CallTable
from plangate.review.core.diff import Diff, diff
from plangate.review.planned_calls import compare_calls, planned_calls_of

PARENT = "parent"
"""Stands in an address for the text that the plan was cloned from."""
_MOST_CHANGES = 60
_MOST_CALLS = 20


class Comparison(NamedTuple):
    since: str
    """A revision, or PARENT."""
    heading: str
    changed: Diff
    calls: list[CallChange] | None = None
    """None where the calls can't be compared, as with a draft."""
    marked: PlannedCalls | None = None
    """The calls as they are now, with marks on those that differ."""
    has_other_data: bool = False
    """Whether the look-ups gave other results."""
    comment: str = ""
    """What the reader wrote at the time."""
    is_own: bool = False
    """Whether it is with something that this reader has seen."""

    @property
    def changes(self) -> dict[str, Any]:
        return changes_context(self.changed, _MOST_CHANGES)

    @property
    def first_calls(self) -> list[tuple[CallChange, str]]:
        """The first calls that differ, each with its sentence."""
        assert self.marked
        facts = self.marked.analysis.facts
        return [(change, CallTable([change.row], facts).headline) for change in (self.calls or [])[:_MOST_CALLS]]


def changes_context(changed: Diff, most: int) -> dict[str, Any]:
    """The context for plans/changes.html, with at most `most` rows."""
    parts = {"tool or model": changed.facts, "plan": changed.plan, "step": changed.nodes, "edge": changed.edges}
    rows = [(subject, change) for subject, changes in parts.items() for change in changes]
    return {"rows": rows[:most], "count": len(rows), "more": len(rows[most:])}


def since_seen(plan: Plan, content: Content, seen: Seen) -> Comparison | None:
    """The changes since a page showed that version. None unless it is an earlier revision or preview of the plan."""
    if 0 < seen.revision < plan.revision:
        return _since(plan, content, seen.revision, seen.preview, f"revision {seen.revision}")._replace(is_own=True)
    if seen.revision == plan.revision and _is_earlier_preview(plan, seen.preview):
        return _since(plan, content, seen.revision, seen.preview, "you last looked")._replace(is_own=True)
    return None


def since_last_review(reader: Account, plan: Plan, content: Content, decided: list[Decision]) -> Comparison | None:
    """The changes since the reader's last decision, or else the last freeze, or else the clone's parent.

    The reader's own decision comes first, so that freezing twice hides no change from them.
    """
    for each in reversed(decided):
        if isinstance(each, Voted | Approved | Rejected) and each.by.id == reader.pk:
            verb, preview = ("rejected", "") if isinstance(each, Rejected) else ("approved", each.preview)
            if each.digest != content.digest or _is_earlier_preview(plan, preview):
                found = _since(plan, content, each.revision, preview, f"you {verb} it")
                return found._replace(comment=each.comment, is_own=True)
    for each in reversed(decided):
        if isinstance(each, Froze) and each.digest != content.digest:
            return _since(plan, content, each.revision, "", "it was last up for review")
    parent = parent_text(plan)
    return Comparison(PARENT, parent.plan, diff(parent, content.frozen)) if parent else None


def _is_earlier_preview(plan: Plan, preview_id: str) -> bool:
    if plan.preview_state != PreviewState.READY or preview_id in ("", plan.preview_id):
        return False
    return any((each.preview, each.digest) == (preview_id, plan.digest) for each in previews_made(plan))


def _since(plan: Plan, content: Content, revision: int, preview_id: str, heading: str) -> Comparison:
    """Compares with that preview of the revision, or else with its last one."""
    text = text_at(plan, revision)
    comparison = Comparison(str(revision), heading, diff(text, content.frozen))
    digest = _digest_at(plan, revision)
    if not digest or content.is_draft or plan.preview_state == PreviewState.PENDING:
        return comparison
    made = [each.preview for each in previews_made(plan) if each.revision == revision] or [""]
    earlier = planned_calls_of(plan, Content(text, digest, text.facts), preview_id if preview_id in made else made[-1])
    now = planned_calls_of(plan, content, plan.preview_id)
    assert earlier
    assert now
    calls, marked = compare_calls(earlier, now)
    return comparison._replace(calls=calls, marked=marked, has_other_data=now.lookup_results_differ(earlier))


def _digest_at(plan: Plan, revision: int) -> str | None:
    return plan.frozen_texts.filter(revision=revision).values_list("pk", flat=True).first()


def text_at(plan: Plan, revision: int) -> Frozen:
    """What the plan held at one of its revisions: the text that was frozen, or else the draft."""
    if digest := _digest_at(plan, revision):
        return frozen_at(digest)
    last = plan.records.filter(revision__lte=revision).latest("position")
    return content_of(as_of(plan, last.position)).frozen


def parent_text(plan: Plan) -> Frozen | None:
    """The frozen text that the plan was cloned from. None for an original, and for the clone of a draft."""
    was_frozen = plan.parent and plan.parent.frozen_texts.filter(pk=plan.parent_digest).exists()
    return frozen_at(plan.parent_digest) if was_frozen else None
