import re
from datetime import timedelta
from unittest import mock

import pytest
import time_machine

from plangate.plans import lifecycle
from plangate.review import clones, confirmations, gate
from tests.console.pages import addresses, refund, words
from tests.support.documents import erase, plan, send
from tests.support.plans import approved, drafted, frozen


def listed(client, query=""):
    return re.findall(r'id="plan-([^"]+)"', client.get(f"/?{query}").text)


def test_an_empty_install_says_how_to_get_a_first_plan(cast, visitor):
    assert "plangate submit plan.yaml" in words(visitor(cast.approver).get("/"))


def test_an_approver_sees_what_waits_oldest_first_with_what_it_would_change(cast, visitor):
    frozen(cast, plan("start>a", a=erase()), plan_id="older")
    frozen(cast, plan("start>a"), plan_id="newer")
    drafted(cast, refund())
    approved(cast, refund())
    approver = visitor(cast.approver)

    assert listed(approver) == ["older", "newer"]
    page = words(approver.get("/"))
    assert "older · by agent · just now test.erase (destructive)" in page
    assert "newer · by agent · just now Changes nothing" in page


def test_a_clone_does_not_wait_for_someone_who_wrote_its_ancestor(cast, visitor):
    def cloned(by, parent, name):
        clones.clone(by, parent, name)
        lifecycle.freeze(by, name)

    frozen(cast, refund(), cast.author_approver, "theirs")
    cloned(cast.admin, "theirs", "child")
    cloned(cast.admin, "child", "grandchild")

    assert listed(visitor(cast.author_approver)) == []
    assert listed(visitor(cast.approver)) == ["theirs", "child", "grandchild"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("search=REFUND", ["waits"]),
        ("state=editable", ["draft"]),
        ("author=author", ["draft"]),
        ("tool=test.charge", ["waits"]),
        ("search=%00", []),
        ("state=nonsense", []),
        ("page=0", ["waits", "draft"]),
        ("page=9999999", []),
    ],
)
def test_filters_come_from_the_url(cast, visitor, query, found):
    drafted(cast, plan("start>a"), cast.author, "draft")
    frozen(cast, refund(), plan_id="waits")

    assert listed(visitor(cast.auditor), query) == found


def test_the_list_tells_how_each_plan_ended(cast, visitor, runner):
    handled = runner.run(plan("start>a:error>b", a=send(script=["fail"])))
    runner.run(plan("start>a", a=send(script=["fail"])), "node_failed")
    rejected = frozen(cast, refund())
    gate.reject(cast.approver, rejected.pk, rejected.digest, "No")
    auditor = visitor(cast.auditor)

    assert re.search("Rejected .* Failed .* Completed, 1 handled failure", words(auditor.get("/")))
    assert listed(auditor, "outcome=completed") == [handled.id]


def test_a_poll_gets_nothing_until_the_list_changes(cast, visitor):
    approver, live = visitor(cast.approver), {"HX-Request": "true"}
    (poll,) = (address for address in addresses(approver.get("/")) if "seen=" in address)
    assert approver.get(poll, headers=live).status_code == 204

    frozen(cast, refund())

    assert words(approver.get(poll, headers=live)).startswith("Refund an order")


def test_a_plan_comes_back_to_an_approver_whose_vote_has_lapsed(cast, visitor, configure):
    configure("[policy]\napprovals = 2\napproval_lifetime_seconds = 60")
    waiting, browser = approved(cast, plan("start>a")), visitor(cast.approver)
    assert listed(browser) == []
    with time_machine.travel(waiting.state_since + timedelta(minutes=2)):
        assert listed(browser) == [waiting.pk]


def test_a_vote_lapses_by_its_own_age_and_not_by_the_plans(cast, visitor, configure):
    configure("[policy]\napprovals = 2\napproval_lifetime_seconds = 60")
    waiting = frozen(cast, plan("start>a"))
    with time_machine.travel(waiting.state_since + timedelta(minutes=2)):
        gate.approve(cast.approver, waiting.pk, waiting.digest)
        assert listed(visitor(cast.approver)) == []


def test_a_plan_comes_back_to_a_voter_whose_vote_is_now_enough(cast, visitor, configure):
    configure("[policy]\napprovals = 2")
    waiting = approved(cast, plan("start>a"))
    configure("")
    assert listed(visitor(cast.approver)) == [waiting.pk]


def test_a_clone_leaves_the_inbox_of_whoever_voted_for_it(cast, visitor, configure):
    configure("[policy]\napprovals = 2")
    clones.clone(cast.agent, drafted(cast, refund()).pk, "clone")
    gate.approve(cast.approver, "clone", lifecycle.freeze(cast.agent, "clone").digest)
    assert (listed(visitor(cast.approver)), listed(visitor(cast.second_approver))) == ([], ["clone"])


def test_authors_take_turns_so_that_one_cannot_bury_another(cast, visitor):
    for number in range(51):
        frozen(cast, plan("start>a"), plan_id=f"flood-{number}")
    for name in ("first", "second"):
        frozen(cast, plan("start>a"), cast.author, name)
    approver = visitor(cast.approver)

    assert listed(approver)[:5] == ["flood-0", "first", "flood-1", "second", "flood-2"]
    assert listed(approver, "page=2") == ["flood-48", "flood-49", "flood-50"]


def test_an_admin_withdraws_an_authors_waiting_plans_on_their_page(cast, visitor):
    for by in (cast.agent, cast.agent, cast.author):
        frozen(cast, plan("start>a"), by)
    admin, page = visitor(cast.admin), f"/people/{cast.agent.pk}/"
    assert "2 plans of agent wait for review" in words(admin.get(page))

    after = words(admin.post(page, {"do": "withdraw"}, follow=True))
    assert "Withdrew 2 waiting plans of agent." in after
    assert "Withdraw all" not in after
    assert len(listed(visitor(cast.approver))) == 1


def test_a_filtered_inbox_reads_only_the_held_runs_that_it_matches(runner, cast, visitor):
    _, wanted = (runner.start(plan("start>a", a=send(confirm=True))).waits("confirm") for _ in range(2))
    with mock.patch.object(confirmations, "history_of", wraps=confirmations.history_of) as history_of:
        page = visitor(cast.approver).get("/", {"search": wanted.id})
    assert f"/plans/{wanted.id}/run/" in page.text
    assert {each.args[0].plan_id for each in history_of.call_args_list} == {wanted.id}
