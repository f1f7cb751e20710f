from contextlib import nullcontext

import pytest

from plangate.accounts.permissions import Action
from plangate.common.errors import Refusal
from plangate.plans import access, editing
from plangate.plans.listing import find_plans
from plangate.plans.models import ToolUse
from tests.support.documents import erase, plan, send
from tests.support.plans import drafted, frozen, refused


def answer(action, account, plan_id):
    try:
        access.authorize(account, action, plan_id)
    except Refusal as refusal:
        return refusal.code
    return "yes"


@pytest.mark.parametrize(
    ("who", "read", "control", "write"),
    [
        ("owned_agent", "yes", "yes", "yes"),
        ("admin", "yes", "yes", "yes"),
        ("approver", "yes", "yes", "forbidden"),
        ("author_approver", "yes", "yes", "forbidden"),
        ("auditor", "yes", "forbidden", "forbidden"),
        ("author", "not_found", "not_found", "not_found"),
        ("agent", "not_found", "not_found", "not_found"),
    ],
)
def test_each_role_on_an_agents_plan(cast, who, read, control, write):
    plan_id = drafted(cast, plan("start>a"), by=cast.owned_agent).pk
    account = getattr(cast, who)
    assert [answer(action, account, plan_id) for action in (Action.CONTROL, Action.EDIT)] == [control, write]
    assert access.visible(account).exists() == (read == "yes")


def test_reading_a_plan_takes_one_query_and_agrees_with_the_list(cast, django_assert_num_queries):
    plan_ids = [drafted(cast, plan("start>a"), by=by).pk for by in (cast.owned_agent, cast.agent, cast.author)]
    for roles, listed in (["approver"], plan_ids), (["author"], plan_ids[:1]), ([], []):
        owner = cast.author_approver
        owner.roles = roles
        assert set(access.visible(owner).values_list("pk", flat=True)) == set(listed)
        for plan_id in plan_ids:
            with django_assert_num_queries(1), nullcontext() if plan_id in listed else refused("not_found"):
                assert access.readable(owner, plan_id).pk == plan_id


def test_a_deactivated_account_sees_nothing(cast):
    drafted(cast, plan("start>a"), by=cast.admin)
    cast.admin.is_active = False
    assert not access.visible(cast.admin).exists()


@pytest.mark.parametrize("who", ["approver", "auditor"])
def test_only_authors_and_admins_create(cast, who):
    with refused("forbidden"):
        editing.create(getattr(cast, who), plan("start>a"))


@pytest.mark.parametrize("few", [0, 100])
def test_finding_plans(cast, monkeypatch, few):
    monkeypatch.setattr("plangate.plans.listing._FEW_PLANS", few)
    frozen(cast, plan("start>a", title="Überweisung 100%", a=send()), plan_id="one")
    drafted(cast, plan("start>a", title="nul\x00"), by=cast.author, plan_id="two")

    def found(account=cast.approver, **filters):
        return [stored.pk for stored in find_plans(account, **filters)]

    assert found() == found(oldest_first=False)[::-1] == ["one", "two"]
    assert found(state="reviewable") == found(tool="test.send") == found(author="agent") == ["one"]
    assert found(tool="T.SEN") == found(author="GEN") == found(author='"Agent"') == ["one"]
    assert found(tool='"send"') == found(author="%") == found(tool="x" * 100_000) == []
    assert found(tool="test.send", author="agent", exact_names=True) == ["one"]
    assert found(tool="send", exact_names=True) == found(author="Agent", exact_names=True) == []
    ToolUse.objects.create(plan_id="two", tool="bank.Überweisung", effect="write", calls=1)
    assert found(tool="überw") == ["two"]
    assert found(search="üBERW") == found(search="%") == found(search="ONE") == ["one"]
    assert found(search="\x00") == found(cast.author) == ["two"]
    assert found(tool="\x00") == found(author="\x00") == found(state="\x00") == []


def test_a_list_says_what_each_plan_would_change_in_three_queries(cast, django_assert_num_queries):
    many = send(for_each={"items": [], "max_items": 20})
    drafted(cast, plan("start>a>b>c>d", a=send(), b=many, c=erase()))
    edited = drafted(cast, plan("start>a", a=send()))
    editing.replace_document(cast.agent, edited.pk, plan("start>a"))
    with django_assert_num_queries(3):
        rows = [(p.author.username, [(use.tool, use.calls) for use in p.changes]) for p in find_plans(cast.approver)]
    assert rows == [("agent", [("test.erase", 1), ("test.send", 21)]), ("agent", [])]
