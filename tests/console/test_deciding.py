from datetime import timedelta
from functools import partial

import pytest
import time_machine
from django.utils import timezone

from plangate.plans import editing, lifecycle
from plangate.plans.models import Plan, PlanRecord
from plangate.plans.selectors import decisions
from plangate.runs.models import Run
from tests.console.pages import addresses, asks_for, form_on, hidden_field, press, refund, typed, words
from tests.support.plans import approved, drafted, frozen
from tests.support.races import together
from tests.support.runs import Started


def log(plan):
    return [record.type for record in decisions(Plan.objects.get(pk=plan.pk))]


def test_a_stale_tab_is_refused_and_shown_what_changed(cast, visitor):
    seen = frozen(cast, refund(100))
    for cents in (200, 4_900):
        lifecycle.unfreeze(cast.agent, seen.pk)
        editing.replace_document(cast.agent, seen.pk, refund(cents))
        lifecycle.freeze(cast.agent, seen.pk)

    page = words(press(visitor(cast.approver), seen, "approve", comment="Fine by me"), 409)

    assert "The plan changed while you had it open" in page
    assert "What changed since revision 1 Changed Charges an amount cents 100 → 4900" in page
    assert "Fine by me" in page
    assert Plan.objects.get(pk=seen.pk).state == "reviewable"


def test_freezing_twice_hides_no_change_from_the_approver_who_rejected_it(cast, visitor):
    seen, approver = frozen(cast, refund(100)), visitor(cast.approver)
    press(approver, seen, "reject", comment="Fix the title")
    editing.replace_document(cast.agent, seen.pk, refund(4_900))
    lifecycle.freeze(cast.agent, seen.pk)
    lifecycle.unfreeze(cast.agent, seen.pk)
    lifecycle.freeze(cast.agent, seen.pk)

    page = words(approver.get(seen.console_path))

    assert (
        "What changed since you rejected it You wrote: Fix the title Changed Charges an amount cents 100 → 4900" in page
    )


@pytest.mark.parametrize("verb", ["start", "unfreeze", "approve_and_run"])
def test_a_stale_tab_neither_starts_nor_unfreezes_a_newer_text(cast, visitor, verb):
    seen = frozen(cast, refund(100))
    lifecycle.unfreeze(cast.agent, seen.pk)
    editing.replace_document(cast.agent, seen.pk, refund(4_900))
    approver = visitor(cast.approver)
    press(approver, lifecycle.freeze(cast.agent, seen.pk), "approve")

    assert press(approver, seen, verb).status_code == 409
    assert log(seen)[-1] == "approved"
    assert not Run.objects.exists()


@pytest.mark.parametrize("verb", ["approve", "approve_and_run"])
@pytest.mark.parametrize("part", ["wrote", "owns the agent", "edited"])
def test_whoever_wrote_part_of_a_plan_is_told_why_and_refused(cast, visitor, part, verb):
    person = cast.author_approver
    plan = drafted(cast, refund(), {"wrote": person, "owns the agent": cast.owned_agent, "edited": cast.agent}[part])
    if part == "edited":
        person.roles = ["admin", "approver"]
        person.save()
        editing.replace_document(person, plan.pk, refund(5))
    plan, client = lifecycle.freeze(plan.author, plan.pk), visitor(person)

    page = words(client.get(plan.console_path))
    assert "You can't approve this plan. You, or an agent of yours, wrote part" in page
    assert "Approve and run" not in page
    assert press(client, plan, verb).status_code == 403
    assert log(plan) == ["froze"]
    assert plan.pk not in words(client.get("/"))


def test_of_an_approval_and_a_rejection_at_one_instant_one_stands_and_the_other_is_told(cast, visitor):
    plan, yes, no = frozen(cast, refund()), visitor(cast.approver), visitor(cast.second_approver)

    answers = together(lambda: press(yes, plan, "approve"), lambda: press(no, plan, "reject", comment="No"))

    won, lost = sorted(answers, key=lambda answer: answer.status_code)
    _, decision = log(plan)
    assert won.status_code == 302
    assert f"approver {decision} it at" in words(lost, 409)


def test_a_scanner_that_follows_every_link_and_form_changes_nothing(cast, visitor):
    cast.admin.roles = ["admin", "approver"]
    cast.admin.save()
    plans = [make(cast, refund(), cast.author) for make in (drafted, frozen, approved)]
    scanner, records = visitor(cast.admin), PlanRecord.objects.count()
    pages = ["/", "/people/", f"/people/{cast.agent.pk}/", "/new/", *(plan.console_path for plan in plans)]
    found = {address for page in pages for address in addresses(scanner.get(page))}
    found |= {f"{plan.console_path}?do={action}" for plan in plans for action in ("freeze", "approve", "start")}

    statuses = {send(address).status_code for address in found for send in (scanner.get, scanner.head)}

    assert statuses <= {200, 204, 302, 405}
    assert (PlanRecord.objects.count(), Run.objects.count(), cast.agent.changes.count()) == (records, 0, 0)
    assert scanner.get("/").status_code == 200


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize(
    ("verb", "recorded"),
    [("approve", "approved"), ("approve_and_run", "approved"), ("reject", "rejected"), ("unfreeze", "unfroze")],
)
def test_a_double_click_decides_once_and_shows_no_error(cast, visitor, worker, verb, recorded, at_once):
    plan = frozen(cast, refund())
    form = form_on(visitor(cast.approver).get(plan.console_path), verb) | {"comment": "Hm"}
    clicks = [partial(client.post, plan.console_path, form) for client in map(visitor, [cast.approver] * 2)]

    first, second = together(*clicks) if at_once else [click() for click in clicks]

    assert (first.status_code, second.status_code, first.url) == (302, 302, second.url)
    assert log(plan) == ["froze", recorded]
    assert Run.objects.count() == (verb == "approve_and_run")


def test_a_double_click_makes_one_clone(cast, visitor):
    plan, admin = frozen(cast, refund()), visitor(cast.admin)
    clone_id = hidden_field(admin.get(plan.console_path), "clone_id")

    assert {press(admin, plan, "clone", clone_id=clone_id).url for _ in range(2)} == {f"/plans/{clone_id}/"}
    assert plan.clones.count() == 1


def test_an_expired_approval_starts_nothing_and_can_be_reviewed_again(cast, visitor):
    plan = approved(cast, refund())

    with time_machine.travel(timezone.now() + timedelta(days=8)):
        page = words(press(visitor(cast.approver), plan, "start"), 409)

    assert "Approval expired" in page
    assert not Run.objects.exists()
    assert lifecycle.freeze(cast.agent, plan.pk).state == "reviewable"


def test_a_rejection_needs_a_comment_which_the_author_then_sees(cast, visitor):
    plan, approver = frozen(cast, refund(), cast.author), visitor(cast.approver)
    assert "a rejection needs a comment" in words(press(approver, plan, "reject"), 422)

    press(approver, plan, "reject", comment="Too much")

    assert "approver rejected revision 1 just now Too much" in words(visitor(cast.author).get(plan.console_path))


@pytest.mark.parametrize("slip", ["", "0", "5001", "1,000", "1.5", "NaN", '"5"', "[" * 5_000, "9" * 5_000])
def test_a_slip_in_the_input_leaves_the_plan_unapproved(cast, visitor, slip):
    plan = frozen(cast, asks_for())

    answer = press(visitor(cast.approver), plan, "approve_and_run", **typed(cents=slip))

    assert answer.status_code in (413, 422)
    assert log(plan) == ["froze"]


def test_the_input_form_gives_each_kind_of_field_its_value(cast, visitor, runner):
    fields = {
        "a": {"type": "string"},
        "b": {"enum": ["x", 2]},
        "c": {"type": "boolean"},
        "d": True,
        "e": {"default": 7},
        "f": {"type": "string"},
        "g": {"type": "string", "default": "usual"},
    }
    plan = approved(cast, refund(fields=fields))
    form = typed(a="one\r\n2", b="2", c="false", d='{"k": [1.5]}', e="", f="", g="")

    press(visitor(cast.approver), plan, "start", **form)

    given = Started(runner, plan.pk).ends().value("start")
    assert given == {"a": "one\n2", "b": 2, "c": False, "d": {"k": [1.5]}, "e": 7, "f": "", "g": "usual"}


def test_with_two_approvers_the_first_votes_and_only_the_second_can_run(cast, visitor, configure):
    configure("[policy]\napprovals = 2")
    plan, first, second = frozen(cast, refund()), visitor(cast.approver), visitor(cast.second_approver)
    assert "Approve and run" not in words(first.get(plan.console_path))

    press(first, plan, "approve")

    assert "You have approved it" in words(first.get(plan.console_path))
    assert plan.pk not in words(first.get("/"))
    page = words(second.get(plan.console_path))
    assert "It still needs 1 approval." in page
    assert "Approve and run" in page


def test_a_form_from_another_site_is_refused(cast, visitor):
    plan = frozen(cast, refund())

    page = words(press(visitor(cast.approver, enforce_csrf_checks=True), plan, "approve"), 403)

    assert "Nothing was changed" in page
    assert log(plan) == ["froze"]
