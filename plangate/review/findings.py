"""All of a plan's issues: what the checks find in its content, and what it would repeat."""

from plangate.plans.content import Content, findings
from plangate.plans.core.issues import Issue
from plangate.plans.models import Plan
from plangate.review.repeats import repeats_of


def issues_of(plan: Plan, content: Content) -> list[Issue]:
    """`content` is `content_of(plan)`, which every caller needs as well."""
    return [*findings(content), *repeats_of(plan, content.frozen).issues]
