"""The demo's accounts and plans, made through the same services as real ones."""

import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from plangate.accounts import services
from plangate.accounts.changes import Outside
from plangate.accounts.models import Account, Role
from plangate.plans import editing, lifecycle
from plangate.plans.core.reading import read_document
from plangate.plans.models import Plan, PreviewState
from plangate.review import gate
from plangate.routines.instances import use_routine
from plangate.runs import control
from plangate.runs.models import Run


@dataclass(frozen=True, slots=True)
class DemoAccounts:
    agent: Account
    approver: Account
    password: str
    token: str


def add_accounts() -> DemoAccounts:
    """Adds a person for each role, named after it, and an agent that the author owns."""
    password = "-".join(secrets.token_hex(2) for _ in range(4))
    people = {role: services.add_person(Outside.COMMAND_LINE, role.value, [role], password) for role in Role}
    agent, token = services.add_agent(Outside.COMMAND_LINE, "support-agent", people[Role.AUTHOR])
    return DemoAccounts(agent, people[Role.APPROVER], password, token)


def add_plans(accounts: DemoAccounts) -> None:
    """Adds the sample plans and runs some of them. Needs a worker, and returns once those have stopped."""
    _run(accounts, "teapot-delay", "The wording is fine, and ten customers is a safe ceiling.")
    _run(accounts, "return-1038", "The warehouse has the mug.")
    _use_routine(accounts)
    _submit(accounts, "cancel-unpaid")
    for plan_id in ("refund-1042", "refund-1043"):
        _submit(accounts, plan_id)
        _freeze(accounts, plan_id)
    while Run.objects.filter(outcome="running").exists():
        time.sleep(0.02)


def _submit(accounts: DemoAccounts, plan_id: str) -> None:
    file = Path(__file__).parent / "plans" / f"{plan_id}.yaml"
    editing.create(accounts.agent, read_document(file.read_bytes()).value, plan_id)


def _freeze(accounts: DemoAccounts, plan_id: str) -> Plan:
    """Returns once its preview is ready, if it has one."""
    plan = lifecycle.freeze(accounts.agent, plan_id)
    while plan.preview_state == PreviewState.PENDING:
        time.sleep(0.02)
        plan.refresh_from_db()
    return plan


def _run(accounts: DemoAccounts, plan_id: str, comment: str) -> None:
    _submit(accounts, plan_id)
    plan = _freeze(accounts, plan_id)
    gate.approve(accounts.approver, plan_id, plan.digest, comment, preview=plan.preview_id)
    control.start(accounts.agent, plan_id, {})


def _use_routine(accounts: DemoAccounts) -> None:
    _submit(accounts, "goodwill")
    digest = lifecycle.freeze(accounts.agent, "goodwill").digest
    gate.approve(accounts.approver, "goodwill", digest, "A hundred dollars a day is fine.", acknowledge_routine=True)
    for order, cents in {1039: 600, 1040: 600, 1041: 950}.items():
        use_routine(accounts.agent, "goodwill", {"order": order, "cents": cents}, f"goodwill-{order}")
