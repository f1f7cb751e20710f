"""The table of what each role may do. `plans.access` applies it to one plan."""

from enum import Enum, auto
from typing import NamedTuple

from plangate.accounts.models import Account, Role
from plangate.common.errors import Refusal


class Action(Enum):
    READ = auto()
    READ_RESTRICTED = auto()
    """Read a family that a rule restricts to other groups."""
    CREATE = auto()
    EDIT = auto()
    CONTROL = auto()
    DECIDE = auto()
    EXPORT = auto()
    ANSWER = auto()
    RESUME_ANY = auto()
    """Resume a run that someone else aborted, or whose approval has expired."""
    RESUME_RESTORED = auto()
    WITHDRAW_ALL = auto()
    SEARCH_CONTENT = auto()
    ERASE = auto()
    """Erase a family or a look-up, or put a hold on one."""
    MANAGE_ACCOUNTS = auto()
    READ_ACCOUNT_CHANGES = auto()
    READ_LOOKUPS = auto()
    MANAGE_DELIVERIES = auto()


class _Rule(NamedTuple):
    roles: tuple[Role, ...]
    message: str = "Your roles don't allow this."
    fix: str = "Ask an admin."
    on_own_plan: bool = False
    """Whether the author role is enough, for a plan that the account created."""
    people_only: bool = False
    """Whether agents are refused, whatever roles they were given."""


_RULES = {
    Action.READ: _Rule((Role.APPROVER, Role.AUDITOR, Role.ADMIN), on_own_plan=True),
    Action.READ_RESTRICTED: _Rule((Role.AUDITOR, Role.ADMIN)),
    Action.CREATE: _Rule(
        (Role.AUTHOR, Role.ADMIN), "Only an author or an admin may create a plan.", "Ask an admin for the author role."
    ),
    Action.EDIT: _Rule(
        (Role.ADMIN,),
        "Only its author or an admin may edit, freeze or clone `{plan}`.",
        "Ask one of them.",
        on_own_plan=True,
    ),
    Action.CONTROL: _Rule(
        (Role.APPROVER, Role.ADMIN),
        "Only its author, an approver or an admin may unfreeze, start, abort or resume `{plan}`.",
        "Ask one of them.",
        on_own_plan=True,
    ),
    Action.DECIDE: _Rule(
        (Role.APPROVER,),
        "Only a person with the approver role may approve or reject a plan.",
        "Ask an approver to open it in the console.",
        people_only=True,
    ),
    Action.EXPORT: _Rule((Role.AUDITOR,), "Only an auditor may export evidence.", "Ask an admin for the auditor role."),
    Action.ANSWER: _Rule(
        (Role.ADMIN,),
        "Only an admin can answer for a call.",
        "Ask an admin to answer in the console.",
        people_only=True,
    ),
    Action.RESUME_ANY: _Rule((Role.APPROVER, Role.ADMIN)),
    Action.RESUME_RESTORED: _Rule(
        (Role.ADMIN,), "The run is held after a restore.", "Ask an admin to check it and resume it."
    ),
    Action.WITHDRAW_ALL: _Rule((Role.ADMIN,), "Only an admin may withdraw all of an author's waiting plans."),
    Action.SEARCH_CONTENT: _Rule(
        (Role.ADMIN, Role.AUDITOR), "Only an admin or an auditor may search the content of plans.", "Ask one of them."
    ),
    Action.ERASE: _Rule(
        (Role.ADMIN,),
        "Only an admin who is signed in may erase something, or put a hold on it.",
        "Ask an admin to do it in the console.",
        people_only=True,
    ),
    Action.MANAGE_ACCOUNTS: _Rule((Role.ADMIN,), "Only an admin may manage people and agents."),
    Action.MANAGE_DELIVERIES: _Rule((Role.ADMIN,), "Only an admin may see or send the failed webhooks and notices."),
    Action.READ_LOOKUPS: _Rule(
        (Role.ADMIN, Role.AUDITOR), "Only an admin or an auditor may read the record of look-ups.", "Ask one of them."
    ),
    Action.READ_ACCOUNT_CHANGES: _Rule(
        (Role.ADMIN, Role.AUDITOR), "Only an admin or an auditor may read the changes to accounts.", "Ask one of them."
    ),
}


def allows(account: Account, action: Action, *, own_plan: bool = False) -> bool:
    """Whether the account's roles allow the action on any plan, or with `own_plan` on one that it created."""
    rule = _RULES[action]
    if own_plan and rule.on_own_plan and account.has_role(Role.AUTHOR):
        return True
    return account.has_role(*rule.roles) and not (rule.people_only and account.is_agent)


def forbidden(action: Action, plan_id: str = "") -> Refusal:
    """The refusal for someone who may not take this action."""
    return Refusal("forbidden", _RULES[action].message.format(plan=plan_id), _RULES[action].fix)


def require(account: Account, action: Action) -> None:
    """Refuses an action that the account's roles don't allow. For an action on a plan, use `access.authorize`."""
    if not allows(account, action):
        raise forbidden(action)
