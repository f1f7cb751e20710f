"""A plan against the runs of its family."""

from plangate.plans.core.frozen import Frozen
from plangate.plans.models import Plan
from plangate.review.core.past import completed_nodes, past_calls
from plangate.review.core.repeats import Repeats, mark_calls
from plangate.runs.family import family_histories


def repeats_of(plan: Plan, content: Frozen) -> Repeats:
    """`content` is `content_of(plan).frozen`. A plan that has run repeats only what came before its approval."""
    before = plan.state_since if plan.has_run else None
    past, completed = [], []
    for _, history in family_histories(plan):
        past += past_calls(history, before)
        completed += completed_nodes(history, before)
    return Repeats(mark_calls(content, past) if past or plan.parent_id else [], completed, past)
