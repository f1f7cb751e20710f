import re

import pytest

from plangate.accounts import tokens
from plangate.accounts.models import Account
from tests.console.pages import words

PASSWORD = "a long enough password"


def token_on(response):
    return re.search(r'id="token"[^>]*>([^<]+)', response.text)[1]


def test_an_admin_adds_a_person_changes_them_and_sees_each_change_recorded(cast, visitor):
    admin = visitor(cast.admin)
    admin.post("/people/add-person/", {"name": "night-approver", "password": PASSWORD, "roles": ["approver"]})
    person = Account.objects.get(username="night-approver")
    assert person.check_password(PASSWORD)

    admin.post(f"/people/{person.pk}/", {"do": "roles", "roles": ["approver", "auditor"]})
    admin.post(f"/people/{person.pk}/", {"do": "deactivate"})

    person.refresh_from_db()
    assert (person.roles, person.is_active) == (["approver", "auditor"], False)
    assert re.search("deactivated By admin.* roles set .* added", words(visitor(cast.auditor).get("/people/changes/")))


def test_a_token_is_shown_once_and_can_be_revoked(cast, visitor):
    admin = visitor(cast.admin)
    token = token_on(admin.post("/people/add-agent/", {"name": "bot", "owner": "author", "roles": ["author"]}))
    agent = tokens.account_for(token)
    assert token not in admin.get(f"/people/{agent.pk}/").text

    admin.post(f"/people/{agent.pk}/", {"do": f"revoke-{agent.tokens.get().pk}"})

    assert tokens.account_for(token) is None


def test_reloading_the_page_with_a_new_token_issues_no_other(cast, visitor):
    admin = visitor(cast.admin)

    first, again = (admin.post(f"/people/{cast.agent.pk}/", {"do": "issue", "tokens": 0}) for _ in range(2))

    assert tokens.account_for(token_on(first)) == cast.agent
    assert (again.status_code, cast.agent.tokens.count()) == (409, 1)


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ({"do": "deactivate"}, "the only admin"),
        ({"do": "rename", "value": "a\0b"}, "can't be a name"),
        ({"do": "email", "value": "\0@x.example"}, "no email address"),
        ({"do": "password", "value": "short"}, "too short"),
        ({"do": "revoke-1"}, "no known change"),
    ],
)
def test_a_change_that_is_refused_says_why_on_the_same_page(cast, visitor, form, said):
    answer = visitor(cast.admin).post(f"/people/{cast.admin.pk}/", form)

    assert said in words(answer, answer.status_code)
    assert answer.status_code in (409, 422)
    assert not cast.admin.changes.exists()


@pytest.mark.parametrize(
    "path", ["/people/", "/people/add-person/", "/people/add-agent/", "/people/1/", "/people/changes/"]
)
def test_others_get_none_of_these_pages(cast, visitor, path):
    assert visitor(cast.approver).get(path).status_code == 403
