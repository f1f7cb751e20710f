"""Agents' bearer tokens. They are long and random, so SHA-256 protects them as well as a password hash would."""

import hashlib
import secrets

from django.utils import timezone

from plangate.accounts.changes import Manager, managing, record
from plangate.accounts.models import Account, Token
from plangate.common.errors import Refusal
from plangate.common.rows import columns_of, read_rows

PREFIX = "plangate_"

# By hand, because every request of an agent runs it, and building it would cost the ORM more than running it.
_AGENT_BY_TOKEN = f"""
    SELECT {columns_of(Account, "agent")} FROM accounts_token token
    JOIN accounts_account agent ON agent.id = token.agent_id AND agent.is_active
    JOIN accounts_account owner ON owner.id = agent.owner_id AND owner.is_active
    WHERE token.sha256 = %s AND token.revoked_at IS NULL
"""


def sha256_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def account_for(token: str) -> Account | None:
    """The agent that holds this token. None if the token is revoked, or the agent or its owner is deactivated."""
    return next(iter(read_rows(Account, _AGENT_BY_TOKEN, [sha256_of(token)])), None)


def issue(by: Manager, agent: Account) -> str:
    """Returns a new token. Only its hash is stored, so it can't be shown again."""
    with managing(by, agent):
        if not agent.is_agent:
            message = f"{agent.username} is a person, and only agents have tokens."
            raise Refusal("invalid_request", message, "Add an agent that this person owns.")
        token = PREFIX + secrets.token_hex(24)
        stored = Token.objects.create(agent=agent, sha256=sha256_of(token), hint=token[-4:])
        record(by, agent, "token issued", f"ending in {stored.hint}")
    return token


def revoke(by: Manager, token: Token) -> None:
    with managing(by):
        if not Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
            raise Refusal("already_done", "That token is already revoked.", "Nothing more is needed.")
        record(by, token.agent, "token revoked", f"ending in {token.hint}")
