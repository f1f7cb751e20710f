import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from plangate.accounts import services, tokens
from plangate.accounts.models import Change, Token
from plangate.common.errors import Refusal


def test_a_token_finds_its_agent_in_one_query_and_is_stored_nowhere(cast):
    token = tokens.issue(cast.admin, cast.agent)
    with CaptureQueriesContext(connection) as queries:
        assert tokens.account_for(token) == cast.agent
    assert len(queries) == 1
    assert token[:-4] not in str([*Token.objects.values(), *Change.objects.values()])


@pytest.mark.parametrize("wrong", ["", "plangate_", "\0", "é"])
def test_anything_else_finds_nobody(cast, wrong):
    tokens.issue(cast.admin, cast.agent)
    assert tokens.account_for(wrong) is None


def test_revoking_one_token_leaves_the_other(cast):
    old, new = (tokens.issue(cast.admin, cast.agent) for _ in range(2))
    stored = cast.agent.tokens.earliest("pk")
    with pytest.raises(Refusal, match="Only an admin"):
        tokens.revoke(cast.agent, stored)
    tokens.revoke(cast.admin, stored)
    assert (tokens.account_for(old), tokens.account_for(new)) == (None, cast.agent)
    with pytest.raises(Refusal, match="already revoked"):
        tokens.revoke(cast.admin, stored)


@pytest.mark.parametrize("name", ["owned_agent", "author_approver"])
def test_a_token_is_dead_while_its_agent_or_the_owner_is_deactivated(cast, name):
    token = tokens.issue(cast.admin, cast.owned_agent)
    services.deactivate(cast.admin, getattr(cast, name))
    assert tokens.account_for(token) is None
    services.reactivate(cast.admin, getattr(cast, name))
    assert tokens.account_for(token) == cast.owned_agent


def test_a_person_gets_no_token(cast):
    with pytest.raises(Refusal, match="only agents have tokens"):
        tokens.issue(cast.admin, cast.approver)
