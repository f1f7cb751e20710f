"""Clones. A clone is a new plan, which needs its own approval. It may repeat calls that its family has made, unless
their recorded results are kept in their place. A family is an original plan and all its clones."""

from collections.abc import Sequence
from threading import Lock

from cachetools import LRUCache, cached

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action
from plangate.common.caches import holds_content
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.common.wording import quoted
from plangate.plans import access, refusals
from plangate.plans.content import Content, content_of, findings
from plangate.plans.core.frozen import Frozen, Provenance, digest_of
from plangate.plans.editing import apply_ops, originate
from plangate.plans.models import Plan, State
from plangate.review.core.past_calls import completed_nodes, past_calls
from plangate.review.core.recorded_results import RecordedResult, results_in
from plangate.review.core.repeats import Repeats, mark_calls, signatures_of
from plangate.runs.family import family_histories

_CACHED_SIGNATURES = 50_000
_EDIT_BY_HAND = "Edit the plan yourself, or leave the call in and let the approver acknowledge the repeat."


def clone(account: Account, plan_id: str, clone_id: str | None = None) -> tuple[Plan, bool]:
    """Copies a plan, and returns the clone and whether it is new. The same `clone_id` twice makes one clone."""
    parent = access.authorize(account, Action.EDIT, plan_id)
    content = content_of(parent)
    return originate(account, content.document, clone_id, Provenance(parent.pk, content.digest))


def recorded_results(account: Account, plan: Plan, content: Content) -> dict[str, RecordedResult]:
    """The newest result of each of the plan's calls that completed in a relative which this account may read."""
    readable = set(access.visible(account).filter(family=plan.family).values_list("pk", flat=True))
    repeating_nodes = {issue.node for issue in findings(content) if issue.code == "runs_more_than_once"}
    found: dict[str, RecordedResult] = {}
    for run, history in family_histories(plan):
        if run.plan_id in readable:
            found |= results_in(history, content.document, repeating_nodes)
    return found


def keep_results(
    account: Account, plan_id: str, nodes: Sequence[str] | None = None, revision: int | None = None
) -> list[str]:
    """Replaces these calls with their recorded results, in one edit, and returns the nodes that it replaced.

    Without `nodes`, it replaces every call that it can. With `revision`, it is refused if the plan has changed since.
    """
    plan = access.authorize(account, Action.EDIT, plan_id)
    if plan.state != State.EDITABLE:
        raise refusals.not_editable(plan)
    results = recorded_results(account, plan, content_of(plan))
    if nodes is None:
        nodes = [node for node, result in results.items() if not result.why_not_keep]
    kept = {node: _replacement(node, results.get(node)) for node in nodes}
    if not kept:
        raise Refusal("cannot_keep", f"No call of `{plan.pk}` has a recorded result that can be kept.", _EDIT_BY_HAND)
    ops = [{"op": "put_node", "node": node, "definition": definition} for node, definition in kept.items()]
    apply_ops(account, plan_id, ops, revision=revision or plan.revision)
    return list(kept)


def _replacement(node: str, result: RecordedResult | None) -> JsonObject:
    if result and not result.why_not_keep:
        return result.replacement
    why_not_keep = result.why_not_keep if result else "it is not a call that completed in a relative that you may read"
    raise Refusal("cannot_keep", f"The result of {quoted(node)} can't be kept: {why_not_keep}.", _EDIT_BY_HAND)


@holds_content
@cached(
    LRUCache(_CACHED_SIGNATURES, lambda planned: sum(map(len, planned.values())) + 100),
    key=lambda content: digest_of(content.text()),
    lock=Lock(),
)
def _cached_signatures(content: Frozen) -> dict[str, set[str]]:
    """Signatures depend only on the text, so they can be cached. What the family has done is always read anew."""
    return signatures_of(content)


def repeats_of(plan: Plan, content: Frozen) -> Repeats:
    """Compares the plan's calls with those that its family has made. `content` is `content_of(plan).frozen`.

    For a plan that has run, only the calls made before its approval count.
    """
    before = plan.state_since if plan.has_run else None
    past, completed = [], []
    for _, history in family_histories(plan):
        past += past_calls(history, before)
        completed += completed_nodes(history, before)
    calls = mark_calls(content, _cached_signatures(content), past) if past or plan.parent_id else []
    return Repeats(calls, completed, past)
