"""What a plan holds now, and its issues. A draft is built from its edits, and a frozen plan is read from its text."""

from collections.abc import Set
from dataclasses import dataclass
from threading import Lock

from cachetools import LRUCache, cached
from django.utils import timezone
from msgspec.structs import replace

from plangate.catalog.core.facts import Facts
from plangate.catalog.registry import catalog
from plangate.common.caches import holds_content
from plangate.plans.core.checks import check
from plangate.plans.core.checks.waits import distant_waits
from plangate.plans.core.document import Document
from plangate.plans.core.fold import Folded
from plangate.plans.core.frozen import Frozen, digest_of, facts_used, format_for, named_tools
from plangate.plans.core.issues import Issue
from plangate.plans.drafts import draft_of
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.plans.selectors import frozen_at

_CACHED_ISSUES = 100_000


@dataclass(frozen=True, slots=True)
class Content:
    """A plan's document with the facts of its tools, in one shape for a draft and for a frozen plan."""

    frozen: Frozen
    """For a draft, what freezing it now would store."""
    digest: str
    checked_against: Facts
    """The part of the catalog that its checks see."""
    fold_issues: tuple[Issue, ...] = ()
    """Found while its edits were applied, such as an edge to no node."""
    is_draft: bool = False

    @property
    def document(self) -> Document:
        return self.frozen.document


def content_of(plan: Plan) -> Content:
    if plan.state == State.EDITABLE:
        return draft(plan, draft_of(plan).folded, plan.revision)
    frozen = frozen_at(plan.digest)
    return Content(frozen, plan.digest, frozen.facts)


def draft(plan: Plan, folded: Folded, revision: int) -> Content:
    # Asked first, to spare a query for the author.
    offered = offered_to(plan.author.groups, folded.document) if policy().hides_tools else catalog().facts()
    used, complete = facts_used(folded.document, offered)
    tools, models, summaries = dict(used.tools), dict(used.models), dict(used.summaries)
    frozen = Frozen(
        plan.pk, revision, folded.document, plan.provenance, tools, models, summaries, format_for(folded.document)
    )
    # The rest of the catalog serves only to suggest names. Leaving it out lets a draft and its freeze share findings.
    return Content(frozen, digest_of(frozen.text()), used if complete else offered, folded.issues, is_draft=True)


def offered_to(groups: Set[str], document: Document) -> Facts:
    """The catalog that a document is checked against, for an author in these groups."""
    facts, named = catalog().facts(), (name for _, name, _ in named_tools(document))
    hidden = policy().hidden_from(groups, facts.tools)
    tools = {name: tool for name, tool in facts.tools.items() if name not in hidden}
    return replace(facts, tools=tools, forbidden=frozenset(policy().hidden_from(groups, named)))


def _findings_cache_key(content: Content) -> tuple[object, ...]:
    facts = content.checked_against
    names = frozenset(facts.tools), frozenset(facts.models), frozenset(facts.unavailable.items()), facts.ungated
    return (
        content.digest,
        content.fold_issues,
        names,
        facts.forbidden,
        tuple(distant_waits(content.document, timezone.now())),
    )


@holds_content
@cached(LRUCache(_CACHED_ISSUES, getsizeof=lambda issues: len(issues) + 20), key=_findings_cache_key, lock=Lock())
def _checked(content: Content) -> tuple[Issue, ...]:
    facts, frozen = content.checked_against, content.frozen
    return tuple(check(frozen.document, facts, content.fold_issues, frozen.format, timezone.now()))


def findings(content: Content) -> tuple[Issue, ...]:
    """The issues that the checks find. A blocking one keeps a draft from being frozen."""
    issues = _checked(content)
    if content.is_draft:
        return *policy().routine_issues(content.document), *issues
    # A frozen text passed the checks of its day, so what a later release finds in it blocks nothing. It does not say
    # which tools were ungated then, and an argument that was let off its guard is shown or confirmed.
    return tuple(replace(issue, severity="advisory") for issue in issues if issue.code != "unguarded_argument")


def has_blocking_issues(content: Content) -> bool:
    return any(issue.severity == "blocking" for issue in findings(content))
