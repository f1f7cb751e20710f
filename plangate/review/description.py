"""What a plan means, worked out once for each digest."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from threading import Lock

from cachetools import LRUCache, cached

from plangate.accounts.models import Account
from plangate.catalog.registry import catalog
from plangate.common.limits import MIB
from plangate.plans import access, refusals
from plangate.plans.content import Content, content_of, findings
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.frozen import Frozen, named_tools
from plangate.plans.core.issues import Issue, blocking
from plangate.plans.models import Plan, State
from plangate.review.clones import repeats_of
from plangate.review.core.prose.steps import Effects, StepDescription, describe_steps
from plangate.review.core.prose.text import as_text, clone_warning, introduction
from plangate.review.core.repeats import Repeats

_CACHED_CHARACTERS = 6 * MIB


@dataclass(frozen=True, slots=True)
class PlanDescription:
    """Shared between readers, who must not change it. A draft with blocking issues has no steps and no effects."""

    steps: dict[str, StepDescription]
    effects: Effects | None


def describe(content: Content) -> PlanDescription:
    if any(issue.severity == "blocking" for issue in findings(content)):
        return PlanDescription({}, None)
    return _cached_description(content)[0]


@cached(LRUCache(_CACHED_CHARACTERS, itemgetter(1)), key=attrgetter("digest"), lock=Lock())
def _cached_description(content: Content) -> tuple[PlanDescription, int]:
    """With its weight in the cache. A small plan counts for more than its length, which bounds their number too."""
    steps = describe_steps(Analysis(content.document, content.frozen.facts, content.frozen.format))
    return PlanDescription(steps, Effects(list(steps.values()))), len(content.frozen.text()) + 50_000


def prose(account: Account, plan_id: str) -> str:
    plan = access.readable(account, plan_id)
    content = content_of(plan)
    description, frozen = describe(content), content.frozen
    return as_text(
        [clone_warning(frozen, repeats_of(plan, frozen)), introduction(frozen, description.effects)],
        description.steps.values(),
    )


def issues_of(plan: Plan, content: Content, repeats: Repeats | None = None) -> list[Issue]:
    """`content` is `content_of(plan)`, which every caller needs as well. So may `repeats` be."""
    changed = [] if plan.state == State.EDITABLE or plan.has_run else _changed_tools(content.frozen)
    return [*changed, *findings(content), *(repeats or repeats_of(plan, content.frozen)).issues]


def _changed_tools(frozen: Frozen) -> Iterator[Issue]:
    catalog().facts()  # asks the servers whose listings are old
    for facts, change in catalog().changes(frozen.facts):
        calls = (node for node, tool, _ in named_tools(frozen.document) if frozen.tools[tool] is facts)
        yield blocking("tool_changed", change, refusals.RESTORE_THE_TOOL, next(calls, None))
