"""What an approver is told around a single call: its twin, what its caller had looked up, and their other calls."""

from datetime import timedelta

from django.db.models import QuerySet

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.calls.models import SingleCall
from plangate.plans import access
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.runs.models import Lookup

_JUST_BEFORE = timedelta(minutes=10)
_MOST_LOOKUPS = 5


def waiting_calls(reader: Account, caller_id: int) -> QuerySet[Plan]:
    """The caller's single calls that wait for review and that the reader may read, oldest first."""
    waiting = access.visible(reader).filter(author=caller_id, state=State.REVIEWABLE, is_single_call=True, revision=1)
    return waiting.order_by("state_since", "id")


def twin_of(plan: Plan) -> str | None:
    """The id of the plan with which the same caller made the same call shortly before."""
    return SingleCall.objects.filter(pk=plan.pk).values_list("twin", flat=True).first()


def looked_up_before(reader: Account, plan: Plan) -> list[Lookup]:
    """The author's last single calls to ungated tools, newest first. A rule's `approvers` restrict these too."""
    period = (plan.created_at - _JUST_BEFORE, plan.created_at)
    found = Lookup.objects.filter(account=plan.author_id, at__range=period, plan=None, erased_at=None)
    return [lookup for lookup in found.order_by("-at")[:_MOST_LOOKUPS] if _may_see(reader, plan.author, lookup.tool)]


def _may_see(reader: Account, caller: Account, tool: str) -> bool:
    groups = {group for rule in policy().rules if rule.matches(tool) for group in rule.approvers}
    is_own = reader.pk in (caller.pk, caller.owner_id)
    return is_own or not groups or bool(groups & reader.groups) or allows(reader, Action.READ_RESTRICTED)
