"""Finding routines, and who may use them.

A caller need not be able to read a routine's plan. They get what was approved, and nothing else of its history.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import QuerySet

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.common.errors import Refusal
from plangate.common.jsontext import JsonObject
from plangate.common.rows import row_where
from plangate.common.wording import listed
from plangate.plans import access
from plangate.plans.content import Content
from plangate.plans.core.document import Routine
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.records import Approved, Decision, Expired, Unfroze
from plangate.plans.lifecycle import why_void
from plangate.plans.models import Plan, State
from plangate.plans.policy import policy
from plangate.plans.selectors import approval_of, decisions, frozen_at, live_routines
from plangate.runs.core.inputs import fields_of
from plangate.runs.journal import program_at


@dataclass(frozen=True)
class ApprovedRoutine:
    """A routine as it was last approved, whether or not that still holds."""

    plan: Plan
    frozen: Frozen
    terms: Routine
    approval: Approved
    end: Unfroze | Expired | None

    @property
    def expires_at(self) -> datetime:
        return self.approval.at + self.terms.lifetime

    @property
    def content(self) -> Content:
        return Content(self.frozen, self.approval.digest, self.frozen.facts)

    @property
    def fields(self) -> JsonObject:
        """The schema of each input field that its approver left open."""
        fields = fields_of(program_at(self.approval.digest))
        return {name: schema for name, schema in fields.items() if name not in self.approval.input}

    @cached_property
    def void(self) -> str:
        """Why its approval no longer holds, in the moment before that is recorded as its end."""
        return "" if self.end else why_void(self.plan, self.approval)

    @property
    def is_live(self) -> bool:
        return not (self.end or self.void)

    def may_use(self, account: Account) -> bool:
        return not self.why_not_use(account) and self.is_live

    def why_not_use(self, account: Account) -> Refusal | None:
        """The refusal that this account would get for any use, even while the routine is live."""
        is_caller = account.pk == self.plan.author_id or not account.groups.isdisjoint(self.terms.callers)
        if not (is_caller and allows(account, Action.CREATE)):
            others = f" and authors in {listed(self.terms.callers)}" if self.terms.callers else ""
            message = f"Only its author{others} may use the routine `{self.plan.pk}`."
            return Refusal("forbidden", message, "Submit the work as a plan of your own, or ask an admin.")
        if policy().hidden_from(account.groups, self.frozen.tools):
            message = f"The routine `{self.plan.pk}` has a tool that the policy does not let you use."
            return Refusal("forbidden", message, "Ask an admin to add you to one of that tool's groups.")
        return None


def last_approved(plan: Plan) -> ApprovedRoutine | None:
    """None if the plan was never approved as a routine, or is no longer one and has no instance.

    Also None if it is damaged or has just been erased, which only those who may read it are to be told.
    """
    try:
        return _last_approved(plan)
    except Refusal:
        return None


def _last_approved(plan: Plan) -> ApprovedRoutine | None:
    end = None
    for record in reversed(_latest_decisions(plan)):
        if isinstance(record, Approved):
            frozen = frozen_at(record.digest)
            if terms := frozen.document.routine:
                return ApprovedRoutine(plan, frozen, terms, record, end)
        elif isinstance(record, Unfroze | Expired):
            end = record
    return None


def _latest_decisions(plan: Plan) -> Sequence[Decision]:
    if not plan.is_routine:  # It may have been one, and its instances still link to that.
        return decisions(plan) if plan.instances.exists() else ()
    return [approval_of(plan)] if plan.state == State.EXECUTABLE else decisions(plan)


def usable_routines(account: Account) -> list[ApprovedRoutine]:
    """The live routines that the account may use."""
    return [
        routine
        for routine in map(last_approved, live_routines().order_by("-state_since"))
        if routine and routine.may_use(account)
    ]


def find_routines(account: Account) -> list[ApprovedRoutine]:
    """The routines that the account may use, and those that it may read and were once approved. Live ones are first."""
    # One that has since been made an ordinary plan is still where its instances came from.
    visible, used = access.visible(account), Plan.objects.filter(routine__isnull=False).values("routine")
    plans = (*visible.filter(is_routine=True), *visible.filter(is_routine=False, pk__in=used))
    readable = filter(None, map(last_approved, plans))
    found = {routine.plan.pk: routine for routine in (*readable, *usable_routines(account))}
    return sorted(
        found.values(), key=lambda routine: (not routine.end, (routine.end or routine.approval).at), reverse=True
    )


def reachable(account: Account, plan_id: str) -> tuple[Plan, ApprovedRoutine | None]:
    """A plan that the account may read, or a routine that it may use. Anything else does not exist for it."""
    plan = row_where(Plan, "id = %s", plan_id) if access.PLAN_ID.fullmatch(plan_id) else None
    routine = last_approved(plan) if plan else None
    if routine and not routine.why_not_use(account):
        return routine.plan, routine
    return access.readable(account, plan_id), routine


def approved_routine(account: Account, plan_id: str) -> ApprovedRoutine:
    if routine := reachable(account, plan_id)[1]:
        return routine
    raise Refusal("not_found", f"`{plan_id}` is not a routine, or has not been approved as one.", "Read it as a plan.")


def instances_of(account: Account, routine: Plan) -> QuerySet[Plan]:
    """The routine's instances that the account may read, newest first."""
    return access.visible(account).filter(routine=routine).order_by("-created_at").prefetch_related("author")
