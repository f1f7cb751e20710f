"""All of a plan's issues: what the checks find in its content, which tools have changed, and what it would repeat."""

from collections.abc import Iterator

from plangate.catalog.registry import catalog
from plangate.plans import refusals
from plangate.plans.content import Content, findings
from plangate.plans.core.frozen import Frozen, named_tools
from plangate.plans.core.issues import Issue, blocking
from plangate.plans.models import Plan, State
from plangate.review.core.repeats import Repeats
from plangate.review.repeats import repeats_of


def issues_of(plan: Plan, content: Content, repeats: Repeats | None = None) -> list[Issue]:
    """`content` is `content_of(plan)`, which every caller needs as well. So may `repeats` be."""
    changed = [] if plan.state == State.EDITABLE or plan.has_run else _changed_tools(content.frozen)
    return [*changed, *findings(content), *(repeats or repeats_of(plan, content.frozen)).issues]


def _changed_tools(frozen: Frozen) -> Iterator[Issue]:
    catalog().facts()  # asks the servers whose listings are old
    for facts, change in catalog().changes(frozen.facts):
        calls = (node for node, tool, _ in named_tools(frozen.document) if frozen.tools[tool] is facts)
        yield blocking("tool_changed", change, refusals.RESTORE_THE_TOOL, next(calls, None))
