"""A rule's `authors`: others can't use its tools, and learn nothing about them."""

import json

import pytest

from plangate.accounts import services
from plangate.plans import lifecycle
from plangate.plans.previews import preview_of
from plangate.review import clones, gate
from plangate.runs.models import Lookup
from tests.console.pages import words
from tests.previews.plans import ready
from tests.support.api import Api, error, ok
from tests.support.documents import call, plan
from tests.support.plans import drafted, frozen, refused
from tests.teams import company_tools
from tests.teams.company import LARGE_REFUNDS, PAYROLL, STOPS


def tools_of(account):
    return {tool["name"] for tool in ok(Api(account).get("/tools"))["items"]}


def test_the_catalog_has_only_what_the_caller_may_use(cast):
    services.set_groups(cast.admin, cast.author_approver, ["hr"])
    for outsider in (cast.owned_agent, cast.admin):
        assert tools_of(cast.agent) - tools_of(outsider) == {"payroll.stop"}


def test_an_author_must_satisfy_every_rule_that_names_the_tool(cast, configure):
    configure(f'{PAYROLL}[[policy.rules]]\ntools = ["*.stop"]\nauthors = ["leads", "board"]')
    assert "payroll.stop" not in tools_of(cast.agent)
    services.set_groups(cast.admin, cast.agent, ["hr", "board"])
    assert "payroll.stop" in tools_of(cast.agent)


def test_a_threshold_does_not_open_a_tool_to_others(cast, configure):
    configure(f'{LARGE_REFUNDS}authors = ["support"]')
    assert "shop.refund" not in tools_of(cast.agent)


@pytest.mark.parametrize("name", ["payroll.stop", "payroll.stopp"])
def test_a_draft_is_blocked_and_shows_nothing_of_the_tool(cast, visitor, name):
    document, author = plan("start>a", a=call(name, {"wrong": 1})), Api(cast.author)
    draft = ok(author.post("/plans", document=document), 201)

    assert [(issue["code"], issue["node"]) for issue in draft["issues"]] == [("tool_not_allowed", "a")]
    error(author.post(f"/plans/{draft['id']}/freeze"), "blocking_issues", 422)
    for part in ("", "text/", "prose/", "edit/", "step/?id=a"):
        text = visitor(cast.author).get(f"/plans/{draft['id']}/{part}").text
        assert "salary" not in text
        assert "stop_pay" not in text


def test_no_hint_names_a_hidden_tool(cast, visitor):
    document = plan("start>a", a=call("payrol.stop"))

    def hints(account):
        return ok(Api(account).post("/plans", document=document), 201)["issues"][0]["fix"]

    assert "Did you mean `payroll.stop`" in hints(cast.agent)
    assert "payroll" not in hints(cast.author)
    typed = words(visitor(cast.author).post("/check/", {"source": json.dumps(document)}))
    assert ("is not in the catalog" in typed, "payroll" in typed) == (True, False)


def test_an_admin_who_edits_a_draft_is_held_to_its_authors_groups(cast, visitor):
    def checked(**form):
        return words(visitor(cast.admin).post("/check/", {"source": json.dumps(STOPS)} | form))

    assert ["may not use" in page for page in (checked(), checked(plan=drafted(cast, STOPS).pk))] == [True, False]


def test_a_preview_looks_nothing_up_for_an_author_who_has_left_the_group(cast, configure, request):
    configure('[[policy.rules]]\ntools = ["shop.price"]\nauthors = ["hr"]')
    company_tools.prices[1] = 100
    waiting = frozen(cast, plan("start>a", a=call("shop.price", {"order": 1})))
    services.set_groups(cast.admin, cast.agent, [])

    request.getfixturevalue("worker")
    assert not any(each.status == "ok" for each in preview_of(ready(waiting)).lookups)
    assert not Lookup.objects.exists()


def test_a_clone_is_held_to_its_own_author(cast):
    clone, _ = clones.clone(cast.admin, frozen(cast, STOPS).pk)
    with refused("blocking_issues"):
        lifecycle.freeze(cast.admin, clone.pk)


def test_a_waiting_plan_is_blocked_once_its_author_leaves_the_group(cast):
    waiting = frozen(cast, STOPS)
    services.set_groups(cast.admin, cast.agent, [])
    assert [issue["code"] for issue in ok(Api(cast.fin).get(f"/plans/{waiting.pk}"))["issues"]] == ["tool_not_allowed"]
    with refused("blocking_issues"):
        gate.approve(cast.fin, waiting.pk, waiting.digest)


def test_the_tools_page_says_who_may_use_and_approve_each_tool(cast, visitor):
    pages = {name: words(visitor(getattr(cast, name)).get("/tools/")) for name in ("author", "ops", "fin", "admin")}

    assert [name for name, page in pages.items() if "payroll.stop" in page] == ["fin", "admin"]
    assert (
        "Only members of hr may use it, and you are not one of them. A plan with it needs 1 approval from finance."
    ) in pages["fin"]
    assert (
        "Every author may use it. A plan with it needs 1 approval. "
        "A plan above $1,000.00 also needs 1 approval from finance."
    ) in pages["author"]
