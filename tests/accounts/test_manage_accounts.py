from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier, BrokenBarrierError

import pytest
from django.db import IntegrityError, connection

from plangate.accounts import changes, services, tokens
from plangate.accounts.changes import Outside
from plangate.accounts.models import Account, Change
from plangate.common.errors import Refusal
from tests.support.seed import PASSWORD

ACTS = {
    "add a person": lambda by, cast: services.add_person(by, "newcomer", ["author"], PASSWORD),
    "add an agent": lambda by, cast: services.add_agent(by, "newcomer", cast.author),
    "set roles": lambda by, cast: services.set_roles(by, cast.author, ["admin"]),
    "rename": lambda by, cast: services.rename(by, cast.author, "renamed"),
    "set an address": lambda by, cast: services.set_email(by, cast.author, "author@example.com"),
    "deactivate": lambda by, cast: services.deactivate(by, cast.author),
    "set a password": lambda by, cast: services.set_password(by, cast.author, PASSWORD),
    "issue a token": lambda by, cast: tokens.issue(by, cast.agent),
}


def refusal_of(act, *arguments, **options):
    before = list(Account.objects.order_by("pk").values()), Change.objects.count()
    with pytest.raises(Refusal) as raised:
        act(*arguments, **options)
    assert (list(Account.objects.order_by("pk").values()), Change.objects.count()) == before
    return raised.value


@pytest.mark.parametrize("act", ACTS.values(), ids=ACTS)
def test_only_an_admin_changes_accounts_and_each_change_is_recorded(cast, act):
    for other in (cast.author_approver, cast.auditor, cast.agent):
        assert refusal_of(act, other, cast).code == "forbidden"
    act(cast.admin, cast)
    assert {change.by_name for change in changes.history(cast.auditor)} == {"admin"}
    assert PASSWORD not in str(list(Change.objects.values()))


def test_the_log_keeps_names_as_they_were_and_cannot_be_rewritten(cast):
    services.set_roles(cast.admin, cast.author, ["approver", "author"])
    services.rename(Outside.COMMAND_LINE, cast.author, "writer")
    services.rename(cast.admin, cast.admin, "boss")
    assert list(changes.history(cast.admin).values_list("by_name", "account_name", "action", "detail"))[1:] == [
        ("the command line", "writer", "renamed", "from author"),
        ("admin", "author", "roles set", "from author to author, approver"),
    ]
    for rewrite in (lambda: Change.objects.update(detail=""), Change.objects.all().delete):
        with pytest.raises(IntegrityError, match="append-only"):
            rewrite()
    assert refusal_of(changes.history, cast.approver).code == "forbidden"


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"name": "AUTHOR"}, "is taken"),
        ({"name": "the command line"}, "can't be a name"),
        ({"name": "\u0430dmin"}, r"'\u0430dmin' can't be a name"),
        ({"name": "a\0"}, "can't be a name"),
        ({"name": "a" * 65}, "can't be a name"),
        ({"roles": []}, "at least one role"),
        ({"roles": ["root"]}, "the role 'root'"),
        ({"password": "short"}, "at least 12 characters"),
        ({"password": "qwertyuiop123"}, "too common"),
        ({"password": "not UTF-8: \udcff, and long"}, "can't be typed"),
        ({"email": "a@\udcff.example"}, "no email address"),
        ({"email": "nowhere"}, "no email address"),
        ({"email": "Author@example.com"}, "Another person"),
    ],
)
def test_a_person_is_not_added_with_something_wrong(cast, wrong, cause):
    services.set_email(cast.admin, cast.author, "author@example.com")
    assert cause in refusal_of(services.add_person, cast.admin, **{"name": "new", "roles": ["author"]} | wrong).message


def test_an_agent_never_gets_what_only_a_person_may_have(cast):
    for role in ("approver", "admin"):
        assert role in refusal_of(services.add_agent, cast.admin, "new", cast.author, [role]).message
        assert role in refusal_of(services.set_roles, cast.admin, cast.agent, ["author", role]).message
    assert "never signs in" in refusal_of(services.set_password, cast.admin, cast.agent, PASSWORD).message
    assert "can't own" in refusal_of(services.add_agent, cast.admin, "new", cast.agent).message


def test_the_last_admin_stays(cast):
    assert refusal_of(services.deactivate, cast.admin, cast.admin).code == "last_admin"
    assert refusal_of(services.set_roles, Outside.COMMAND_LINE, cast.admin, ["author"]).code == "last_admin"
    services.set_roles(cast.admin, cast.author, ["admin"])
    services.deactivate(cast.admin, cast.admin)
    assert services.admins() == [cast.author]


def test_of_two_admins_who_step_down_at_once_one_stays(cast, monkeypatch):
    services.set_roles(cast.admin, cast.author, ["admin"])
    both_have_looked, admins = Barrier(2), services.admins

    def look_and_linger():
        found = admins()
        with suppress(BrokenBarrierError):
            both_have_looked.wait(0.3)
        return found

    def step_down(admin):
        try:
            services.deactivate(admin, admin)
        except Refusal as refusal:
            return refusal.code
        finally:
            connection.close()

    monkeypatch.setattr(services, "admins", look_and_linger)
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(step_down, [cast.admin, cast.author])) == {None, "last_admin"}
    assert len(admins()) == 1
