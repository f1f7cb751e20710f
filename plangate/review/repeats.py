"""A plan against the runs of its family."""

from threading import Lock

from cachetools import LRUCache, cached

from plangate.plans.core.frozen import Frozen, digest_of
from plangate.plans.models import Plan
from plangate.review.core.past import completed_nodes, past_calls
from plangate.review.core.repeats import Repeats, mark_calls, signatures_of
from plangate.runs.family import family_histories

_CACHED_SIGNATURES = 50_000


@cached(
    LRUCache(_CACHED_SIGNATURES, lambda planned: sum(map(len, planned.values())) + 100),
    key=lambda content: digest_of(content.text()),
    lock=Lock(),
)
def _planned(content: Frozen) -> dict[str, set[str]]:
    """It follows from the text alone. What the family has done is read afresh every time."""
    return signatures_of(content)


def repeats_of(plan: Plan, content: Frozen) -> Repeats:
    """`content` is `content_of(plan).frozen`. A plan that has run repeats only what came before its approval."""
    before = plan.state_since if plan.has_run else None
    past, completed = [], []
    for _, history in family_histories(plan):
        past += past_calls(history, before)
        completed += completed_nodes(history, before)
    calls = mark_calls(content, _planned(content), past) if past or plan.parent_id else []
    return Repeats(calls, completed, past)
