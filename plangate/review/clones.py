"""Clones a plan, and finds the calls that the clone would repeat. A clone is a copy that needs its own approval.

A *family* is an original plan and all its clones. A node with `reuse` set *keeps* a result that a run of the family
recorded, in place of making that call again.
"""

from collections.abc import Sequence
from typing import NamedTuple

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject, decode
from plangate.common.wording import quoted
from plangate.plans import access, refusals
from plangate.plans.content import Content, content_of, has_blocking_issues
from plangate.plans.core.frozen import Provenance
from plangate.plans.editing import apply_ops, store_new_plan
from plangate.plans.models import Plan, State
from plangate.plans.selectors import lineage
from plangate.review.core.repeats import Repeats, compare
from plangate.review.effects import effects_at, effects_of
from plangate.runs.family import family_of
from plangate.runs.selectors import history_as_of, run_of

_EDIT_BY_HAND = "Edit the plan yourself, or leave the call in and let the approver acknowledge the repeat."


def clone(account: Account, plan_id: str, clone_id: str | None = None) -> tuple[Plan, bool]:
    """Copies a plan, and returns the clone and whether it is new. The same `clone_id` twice makes one clone."""
    parent = access.authorize(account, Action.EDIT, plan_id)
    content = content_of(parent)
    return store_new_plan(account, content.document, clone_id, Provenance(parent.pk, content.digest))


class EarlierInput(NamedTuple):
    """The input `values` with which an earlier plan was run, and that plan's id."""

    plan: str
    values: JsonObject


def earlier_input(account: Account, plan: Plan) -> EarlierInput | None:
    """The run input of the nearest plan that this one descends from, which has run and which the account may read."""
    ancestors = lineage(plan)[1:]
    ran = {each.pk: each for each in access.visible(account).filter(pk__in=ancestors, has_run=True)}
    if not (nearest := next((ran[pk] for pk in ancestors if pk in ran), None)):
        return None
    return EarlierInput(nearest.pk, decode(history_as_of(run_of(nearest), batch=1).started.input))


def repeats_of(plan: Plan, content: Content | None = None) -> Repeats:
    """Compares the plan's calls with those that its family has made. Pass its `content` if that is already loaded."""
    if not (family := family_of(plan)).calls:
        return Repeats(family, [], {}, None)
    content = content or content_of(plan)
    if plan.state != State.EDITABLE:
        return compare(content.frozen, family, effects_of(plan))
    effects = None if has_blocking_issues(content) else effects_at(plan, content, preview_id="")
    return compare(content.frozen, family, effects)


def keep_results(
    account: Account, plan_id: str, nodes: Sequence[str] | None = None, revision: int | None = None
) -> list[str]:
    """Sets `reuse` on these nodes, in one edit, so that no call which the family completed is made again.

    `nodes` defaults to every node that has such a call, except those that poll, which need a fresh answer. The edit is
    refused if the plan has changed since `revision`. Returns the ids of the edited nodes.
    """
    plan = access.authorize(account, Action.EDIT, plan_id)
    if plan.state != State.EDITABLE:
        raise refusals.not_editable(plan)
    compared = {each.node: each for each in repeats_of(plan).nodes}
    if nodes is None:
        nodes = [each.node for each in compared.values() if each.can_keep and not each.is_poll]
    for node in nodes:
        if not (node in compared and (compared[node].can_keep or compared[node].has_reuse)):
            why = "it is not a call that completed in a relative which the plan's author may read"
            raise Refusal("cannot_keep", f"The result of {quoted(node)} can't be kept: {why}.", _EDIT_BY_HAND)
    if not nodes:
        raise Refusal("cannot_keep", f"No call of `{plan.pk}` has a recorded result left to keep.", _EDIT_BY_HAND)
    ops = [{"op": "set_field", "node": node, "field": "reuse", "value": True} for node in dict.fromkeys(nodes)]
    apply_ops(account, plan_id, ops, revision=revision or plan.revision)
    return list(nodes)
