"""What a reviewer is told about a stored plan: its steps (nodes) in words, and its issues (errors and warnings).

A draft is *frozen* when it is submitted for review, which fixes its `Content`: the document and its tools' definitions.
`Repeats` compares a plan's calls with those already made by its *family*: the original plan and all its clones.
A *routine* is a plan that is approved once for many runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from plangate.accounts.models import Account
from plangate.catalog.registry import catalog
from plangate.common.limits import MIB
from plangate.common.weighted_cache import cached_by_weight
from plangate.common.wording import listed
from plangate.plans import access, refusals, votes
from plangate.plans.content import Content, content_of, findings, has_blocking_issues
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.document import Document
from plangate.plans.core.frozen import Frozen, named_tools
from plangate.plans.core.issues import Issue, advisory, blocking
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.review.clones import repeats_of
from plangate.review.core.prose.clones import clone_warning
from plangate.review.core.prose.phrases import Phrase
from plangate.review.core.prose.routine import WorstDay, describe_worst_day
from plangate.review.core.prose.steps import StepDescription, most_calls
from plangate.review.core.prose.text import as_text, describe_steps, introduction
from plangate.review.core.repeats import Repeats
from plangate.runs.family import unreadable_to

_CACHED_CHARACTERS = 6 * MIB


@dataclass(frozen=True, slots=True)
class PlanDescription:
    """A plan's steps in words. It is cached and shared, so it must not be changed."""

    steps: dict[str, StepDescription]  # by node id
    analysis: Analysis | None = None
    """What can be worked out about the plan without running it. None for a draft with blocking issues."""
    calls: dict[str, int] | None = None
    """For each tool that changes something, the most calls that a run can make. None where `analysis` is."""
    worst_day: WorstDay | None = None
    """For a routine, the most that its runs can do in one day."""


def describe(content: Content) -> PlanDescription:
    """Describes a plan. A draft with blocking issues gets no steps."""
    if has_blocking_issues(content):
        return PlanDescription({})
    return _cached_description(content)


@cached_by_weight(_CACHED_CHARACTERS, key=attrgetter("digest"))
def _cached_description(content: Content) -> tuple[PlanDescription, int]:
    """The description, and the characters that it counts for in the cache. The fixed 50,000 bounds small plans too."""
    analysis = Analysis.of(content.frozen)
    steps = describe_steps(analysis)
    calls, terms = most_calls(steps.values()), content.document.routine
    worst_day = describe_worst_day(analysis, terms, calls) if terms else None
    return PlanDescription(steps, analysis, calls, worst_day), len(content.frozen.text()) + 50_000


def prose(account: Account, plan_id: str) -> str:
    """The whole plan as numbered plain text."""
    plan = access.readable(account, plan_id)
    content = content_of(plan)
    repeats = repeats_of(plan, content)
    unreadable = set(unreadable_to(account, plan) if repeats.family.calls else ())
    return prose_of(content, clone_warning(content.frozen, repeats, unreadable))


def prose_of(content: Content, warning: Sequence[Phrase] = ()) -> str:
    """Like `prose`, with no check of access. The lines of `warning` go above the introduction."""
    description = describe(content)
    worst_day = description.worst_day.lines if description.worst_day else []
    opening = introduction(content.frozen, description.calls)
    return as_text([worst_day, list(warning), opening], description.steps.values())


def issues_of(reader: Account, plan: Plan, content: Content, repeats: Repeats | None = None) -> list[Issue]:
    """All of a plan's issues: what changed since it was frozen, what the checks find, and earlier calls it repeats.

    `content` is `content_of(plan)`. A caller that already has `repeats` passes them, so that they are not read twice.
    """
    is_frozen_and_not_run = plan.state != State.EDITABLE and not plan.has_run
    changed = [*_changed_tools(content.frozen), *votes.author_issues(plan)] if is_frozen_and_not_run else []
    unapprovable = votes.approver_issues(plan) if plan.state == State.REVIEWABLE else []
    if is_frozen_and_not_run:
        changed += policy().routine_issues(content.document)
    unapprovable += _unknown_groups(content.document)
    repeats = repeats or repeats_of(plan, content)
    repeated = repeats.issues(set(unreadable_to(reader, plan))) if repeats.repeating else []
    return [*changed, *unapprovable, *findings(content), *repeated]


def _unknown_groups(document: Document) -> Iterator[Issue]:
    """Warns if a group that may use a routine (`callers`) has no member. It only warns, as someone may join later."""
    if not (document.routine and document.routine.callers):
        return
    known = {group for account in Account.objects.filter(is_active=True) for group in account.groups}
    if unknown := [group for group in document.routine.callers if group not in known]:
        message = f"`callers` names {listed(unknown)}, which nobody is in. Whoever joins later may use the routine."
        yield advisory("unknown_group", message, "Correct the name, or remove it.").at("routine", "callers")


def _changed_tools(frozen: Frozen) -> Iterator[Issue]:
    """An issue for each tool or model that the operator has changed or removed since the plan was frozen."""
    catalog().facts()  # refreshes any MCP server's list of tools that is out of date
    for facts, change in catalog().changes(frozen.facts):
        calls = (node for node, tool, _ in named_tools(frozen.document) if frozen.tools[tool] is facts)
        yield blocking("tool_changed", change, refusals.RESTORE_THE_TOOL, next(calls, None))
