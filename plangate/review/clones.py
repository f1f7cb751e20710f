"""Recovery by clone: a new plan that needs its own approval, in which what is done can be kept instead of redone."""

from collections.abc import Sequence

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.common.wording import quoted
from plangate.plans import access, refusals
from plangate.plans.content import Content, content_of, findings
from plangate.plans.core.frozen import Provenance
from plangate.plans.editing import apply_ops, originate
from plangate.plans.models import Plan, State
from plangate.review.core.keeping import Result, results_in
from plangate.runs.family import family_histories

_BY_HAND = "Edit the plan yourself, or leave the call in and let the approver acknowledge the repeat."


def clone(account: Account, plan_id: str, clone_id: str | None = None) -> tuple[Plan, bool]:
    """The clone, and whether it is new. A form that carries `editing.new_plan_id()` can be sent twice safely."""
    parent = access.authorize(account, Action.EDIT, plan_id)
    content = content_of(parent)
    return originate(account, content.document, clone_id, Provenance(parent.pk, content.digest))


def recorded_results(account: Account, plan: Plan, content: Content) -> dict[str, Result]:
    """The newest result of each of the plan's calls that completed in a relative which this account may read."""
    readable = set(access.visible(account).filter(family=plan.family).values_list("pk", flat=True))
    many_routes = {issue.node for issue in findings(content) if issue.code == "runs_more_than_once"}
    found: dict[str, Result] = {}
    for run, history in family_histories(plan):
        if run.plan_id in readable:
            found |= results_in(history, content.document, many_routes)
    return found


def keep_results(
    account: Account, plan_id: str, nodes: Sequence[str] | None = None, revision: int | None = None
) -> list[str]:
    """One ordinary edit, which replaces these calls with their recorded results. Without `nodes`, it replaces every
    call that can be. Gives the nodes that were replaced. With `revision`, it is refused if the plan has changed."""
    plan = access.authorize(account, Action.EDIT, plan_id)
    if plan.state != State.EDITABLE:
        raise refusals.not_editable(plan)
    results = recorded_results(account, plan, content_of(plan))
    if nodes is None:
        nodes = [node for node, result in results.items() if not result.obstacle]
    kept = {node: _stand_in(node, results.get(node)) for node in nodes}
    if not kept:
        raise Refusal("cannot_keep", f"No call of `{plan.pk}` has a recorded result that can be kept.", _BY_HAND)
    ops = [{"op": "put_node", "node": node, "definition": definition} for node, definition in kept.items()]
    apply_ops(account, plan_id, ops, revision=revision or plan.revision)
    return list(kept)


def _stand_in(node: str, result: Result | None) -> JsonObject:
    if result and not result.obstacle:
        return result.stand_in
    obstacle = result.obstacle if result else "it is not a call that completed in a relative that you may read"
    raise Refusal("cannot_keep", f"The result of {quoted(node)} can't be kept: {obstacle}.", _BY_HAND)
