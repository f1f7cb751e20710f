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
from plangate.review import gate
from plangate.runs import control
from plangate.runs.models import Run


@dataclass(frozen=True, slots=True)
class Cast:
    agent: Account
    approver: Account
    password: str
    token: str


def add_accounts() -> Cast:
    """One person for each role and named for it, and an agent that the author owns."""
    password = "-".join(secrets.token_hex(2) for _ in range(4))
    people = {role: services.add_person(Outside.COMMAND_LINE, role.value, [role], password) for role in Role}
    agent, token = services.add_agent(Outside.COMMAND_LINE, "support-agent", people[Role.AUTHOR])
    return Cast(agent, people[Role.APPROVER], password, token)


def add_plans(cast: Cast) -> None:
    """Needs a worker, and returns once the two sample runs have stopped."""
    _run(cast, "teapot-delay", "The wording is fine, and ten customers is a safe ceiling.")
    _run(cast, "return-1038", "The warehouse has the mug.")
    _submit(cast, "cancel-unpaid")
    _submit(cast, "refund-1042")
    lifecycle.freeze(cast.agent, "refund-1042")
    while Run.objects.filter(outcome="running").exists():
        time.sleep(0.02)


def _submit(cast: Cast, plan_id: str) -> None:
    file = Path(__file__).parent / "plans" / f"{plan_id}.yaml"
    editing.create(cast.agent, read_document(file.read_bytes()).value, plan_id)


def _run(cast: Cast, plan_id: str, comment: str) -> None:
    _submit(cast, plan_id)
    gate.approve(cast.approver, plan_id, lifecycle.freeze(cast.agent, plan_id).digest, comment)
    control.start(cast.agent, plan_id, {})
