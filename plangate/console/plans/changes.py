"""What has changed in a plan since a text that its reader knows."""

from typing import Any, NamedTuple

from plangate.accounts.models import Account
from plangate.plans.content import Content, content_of
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.records import Approved, Decision, Froze, Rejected, Voted
from plangate.plans.log import as_of
from plangate.plans.models import Plan
from plangate.plans.selectors import frozen_at
from plangate.review.core.diff import Diff, diff

PARENT = "parent"
"""Stands in an address for the text that the plan was cloned from."""
_MOST_CHANGES = 60


class Comparison(NamedTuple):
    since: str
    """A revision, or PARENT."""
    heading: str
    changed: Diff

    @property
    def changes(self) -> dict[str, Any]:
        return changes_context(self.changed, _MOST_CHANGES)


def changes_context(changed: Diff, most: int) -> dict[str, Any]:
    """The context for plans/changes.html, with at most `most` rows."""
    parts = {"tool or model": changed.facts, "plan": changed.plan, "step": changed.nodes, "edge": changed.edges}
    rows = [(subject, change) for subject, changes in parts.items() for change in changes]
    return {"rows": rows[:most], "count": len(rows), "more": len(rows[most:])}


def since_revision(plan: Plan, content: Content, revision: int, heading: str = "") -> Comparison | None:
    """The changes since that revision. None unless it is an earlier revision of the plan."""
    if not 0 < revision < plan.revision:
        return None
    changed = diff(text_at(plan, revision), content.frozen)
    return Comparison(str(revision), f"{heading}revision {revision}", changed)


def since_last_review(reader: Account, plan: Plan, content: Content, decided: list[Decision]) -> Comparison | None:
    """The changes since the reader's last decision, or else the last freeze, or else the clone's parent.

    The reader's own decision comes first, so that freezing twice hides no change from them.
    """
    earlier = [each for each in reversed(decided) if each.digest != content.digest]
    for each in earlier:
        if isinstance(each, Voted | Approved | Rejected) and each.by.id == reader.pk:
            return since_revision(plan, content, each.revision, "your last decision, at ")
    for each in earlier:
        if isinstance(each, Froze):
            return since_revision(plan, content, each.revision, "it was last frozen, at ")
    parent = parent_text(plan)
    return Comparison(PARENT, parent.plan, diff(parent, content.frozen)) if parent else None


def text_at(plan: Plan, revision: int) -> Frozen:
    """What the plan held at one of its revisions: the text that was frozen, or else the draft."""
    if digest := plan.frozen_texts.filter(revision=revision).values_list("pk", flat=True).first():
        return frozen_at(digest)
    last = plan.records.filter(revision__lte=revision).latest("position")
    return content_of(as_of(plan, last.position)).frozen


def parent_text(plan: Plan) -> Frozen | None:
    """The frozen text that the plan was cloned from. None for an original, and for the clone of a draft."""
    was_frozen = plan.parent and plan.parent.frozen_texts.filter(pk=plan.parent_digest).exists()
    return frozen_at(plan.parent_digest) if was_frozen else None
