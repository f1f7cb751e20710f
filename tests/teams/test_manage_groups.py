"""Groups on the People page. tests/accounts has those that come from the sign-in provider."""

import pytest

from plangate.accounts import services
from tests.console.pages import form_on, words


def test_an_admin_adds_a_member_and_changes_their_groups(cast, visitor):
    admin = visitor(cast.admin)
    admin.post("/people/add-agent/", {"do": "add", "name": "bot", "owner": "fin", "roles": "author", "groups": "hr"})
    bot = services.named("bot")
    assert bot.groups == {"hr"}

    path = f"/people/{bot.pk}/"
    admin.post(path, form_on(admin.get(path), "groups") | {"groups": " Équipe <b>paie</b> ,support,, support"})

    assert [change.detail for change in bot.changes.exclude(action="token issued").order_by("pk")] == [
        "as author; in hr; an agent of fin",
        "from hr to support, Équipe <b>paie</b>",
    ]
    assert "<b>paie" not in admin.get("/people/").text + admin.get(path).text


def test_a_stale_form_is_refused_and_then_keeps_both_admins_changes(cast, visitor):
    admin, path = visitor(cast.admin), f"/people/{cast.both.pk}/"
    stale = form_on(admin.get(path), "groups")
    services.set_groups(cast.admin, cast.both, ["it"])

    answer = admin.post(path, stale | {"groups": "finance, it, hr"})

    assert "The groups of both changed after you opened this page" in words(answer, 409)
    assert 'name="groups" value="hr, it"' in answer.text
    assert services.named("both").groups == {"it"}


@pytest.mark.parametrize("typed", ["a\0b", "fin\u202eance", "x" * 201, ",".join(map(str, range(101)))])
def test_a_name_that_no_group_can_have_is_refused(cast, visitor, typed):
    admin, path = visitor(cast.admin), f"/people/{cast.fin.pk}/"
    assert admin.post(path, form_on(admin.get(path), "groups") | {"groups": typed}).status_code == 422
    assert services.named("fin").groups == {"finance"}


def test_the_list_shows_who_is_in_the_policys_groups(cast, visitor):
    services.deactivate(cast.admin, cast.second_fin)
    page = words(visitor(cast.admin).get("/people/?group=it"))
    assert "finance: 2 members, 2 approvers" in page
    assert "hr: 1 member" in page
    assert "Name Kind Roles Groups both Person approver finance it ops Person approver it" in page
