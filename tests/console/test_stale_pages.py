"""A page remembers which version its reader saw, and no form acts on another."""

import html
import re

import pytest

from plangate.plans import editing, lifecycle
from plangate.plans.models import Plan
from plangate.review import clones, gate
from plangate.runs import control
from plangate.runs.models import Run
from tests.console.pages import asks_for, form_on, hidden_field, press, refund, typed, words
from tests.support.documents import call, plan, send
from tests.support.plans import drafted, frozen


def payments(last=100):
    amounts = {f"p{number:02}": 101 + number for number in range(23)} | {"p23": last}
    nodes = {name: call("test.charge", {"cents": cents}) for name, cents in amounts.items()}
    return plan(" ".join(f"start>{name}" for name in nodes), **nodes)


def refrozen(cast, waiting, document):
    if Plan.objects.get(pk=waiting.pk).state != "editable":
        lifecycle.unfreeze(cast.agent, waiting.pk)
    editing.replace_document(cast.agent, waiting.pk, document)
    return lifecycle.freeze(cast.agent, waiting.pk)


def link(response, label):
    return html.unescape(re.search(rf'href="([^"#]*)[^"]*">{label}<', response.text)[1])


def test_the_next_page_stays_on_the_version_that_the_first_one_showed(cast, visitor):
    seen, approver = frozen(cast, payments()), visitor(cast.approver)
    first = approver.get(seen.console_path)
    refrozen(cast, seen, payments(999_999))

    second = approver.get(seen.console_path + link(first, "See all 24"))
    refusal = approver.post(seen.console_path, form_on(second, "approve_and_run"))

    assert ("999999" in second.text, "Something has happened to this plan" in second.text) == (False, True)
    assert "p23 › args › cents 100 → 999999" in words(refusal, 409)  # noqa: RUF001
    assert not Run.objects.exists()
    assert "999999" in words(approver.get(seen.console_path + link(refusal, "See all 24")))


def test_a_draft_is_paged_as_it_was_too(cast, visitor):
    draft, admin = drafted(cast, payments()), visitor(cast.admin)
    onward = draft.console_path + link(admin.get(draft.console_path), "See all 24")
    editing.replace_document(cast.agent, draft.pk, payments(999_999))

    refusal = admin.post(draft.console_path, form_on(admin.get(onward), "freeze"))

    assert "→ 999999" in words(refusal, 409)
    assert Plan.objects.get().state == "editable"


@pytest.mark.parametrize("query", ["as_of=0", "as_of=1", "as_of=99", "as_of=x", "since=0", "since=99", "since=%00"])
def test_any_version_in_an_address_gives_a_page(cast, visitor, query):
    assert visitor(cast.approver).get(f"{frozen(cast, refund()).console_path}?{query}").status_code == 200


@pytest.mark.parametrize(("choices", "selected"), [(["production", "staging"], ["staging"]), (["production"], [])])
def test_a_choice_stays_that_choice_or_is_cleared(cast, visitor, choices, selected):
    seen = frozen(cast, refund(fields={"where": {"enum": ["staging", "production"]}}))
    refrozen(cast, seen, refund(fields={"where": {"enum": choices}}))

    refusal = press(visitor(cast.approver), seen, "approve_and_run", **typed(where='"staging"'))

    assert re.findall(r"selected>&quot;(\w+)", refusal.text) == selected
    assert ("What you typed was not recorded" in words(refusal, 409)) == (not selected)


def test_what_was_typed_for_one_field_goes_to_no_other(cast, visitor):
    seen, document = frozen(cast, asks_for()), asks_for()
    document["nodes"]["start"]["fields"]["account"] = {"type": "integer"}
    refrozen(cast, seen, document)

    refusal = press(visitor(cast.approver), seen, "approve_and_run", **typed(cents="1250"))

    boxes = dict(re.findall(r'name="(input-\w+)" value="([^"]*)"', refusal.text))
    assert boxes == typed(account="", cents="1250")


@pytest.mark.parametrize("way", ["from the draft", "from the latest freeze", "by a rejection with no comment"])
def test_every_change_since_a_rejection_is_listed(cast, visitor, configure, way):
    configure("[policy]\napprovals = 2")
    seen, approver = frozen(cast, refund(100)), visitor(cast.approver)
    press(approver, seen, "reject", comment="No")
    opened = approver.get(seen.console_path)
    refrozen(cast, seen, refund(4_900))
    latest = refrozen(cast, seen, refund(4_900, title="Another title"))
    if way != "from the draft":
        opened = approver.get(seen.console_path)
    gate.approve(cast.second_approver, seen.pk, latest.digest)

    if way.startswith("from"):
        poll = html.unescape(re.search(r'hx-get="([^"]*outdated/[^"]*)"', opened.text)[1])
        notice = approver.get(f"{poll}&seen={hidden_field(opened, 'seen')}")
        page = words(approver.get(link(notice, "See it as it is now")))
    else:
        page = words(approver.post(seen.console_path, form_on(opened, "reject")), 422)

    assert (page.count("cents 100 → 4900"), page.count("→ Another title")) == (2, 1), "once as a call, and once as text"


def test_a_change_that_undoes_what_was_seen_is_listed_beside_those_since_the_last_decision(cast, visitor):
    first, approver = frozen(cast, refund(100)), visitor(cast.approver)
    press(approver, first, "reject", comment="Too much")
    second = refrozen(cast, first, refund(50))
    refrozen(cast, first, refund(100))

    page = words(press(approver, second, "approve"), 409)

    assert "50 → 100" in page
    assert "since you rejected it You wrote: Too much The calls are the same. The plan's text is the same." in page


@pytest.mark.parametrize(("needed", "said"), [(1, "approver approved it at"), (2, "approver has voted for")])
def test_an_unfreeze_withdraws_no_vote_that_its_sender_did_not_see(cast, visitor, configure, needed, said):
    configure(f"[policy]\napprovals = {needed}")
    seen, admin = frozen(cast, refund()), visitor(cast.admin)
    form = form_on(admin.get(seen.console_path), "unfreeze")
    gate.approve(cast.approver, seen.pk, seen.digest)

    refusal = admin.post(seen.console_path, form)

    assert said in words(refusal, 409)
    assert Plan.objects.get().state != "editable"
    admin.post(seen.console_path, form_on(refusal, "unfreeze"))
    assert Plan.objects.get().state == "editable"


def test_keep_replaces_no_call_of_a_newer_draft(cast, visitor, runner):
    document, admin = plan("start>a>b", a=send(1), b=send(script=["fail"])), visitor(cast.admin)
    clone, _ = clones.clone(cast.agent, runner.run(document, "node_failed").id)
    form = form_on(admin.get(clone.console_path), "keep")
    editing.replace_document(cast.agent, clone.pk, document | {"title": "Mended"})

    assert "has changed since you read it" in words(admin.post(clone.console_path, form), 409)


@pytest.mark.parametrize("action", ["resume", "cancel"])
def test_a_run_is_not_resumed_or_cancelled_past_an_answer_that_was_not_seen(cast, visitor, runner, action):
    run, approver = (
        runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call"),
        visitor(cast.approver),
    )
    path = f"/plans/{run.answer('happened', value=1).id}/run/"
    form = form_on(approver.get(path), action)
    control.resolve(cast.admin, run.id, 2, "did_not_happen", "I looked at the wrong order.")

    page = words(approver.post(path, form), 409)

    assert "Something has happened to this run" in page
    assert "admin answered that it did not happen" in page
    assert run.ends("indeterminate_call").called == ["a"]


def test_a_refusal_gives_the_time_in_its_readers_zone(cast, visitor):
    seen, late = frozen(cast, refund()), visitor(cast.second_approver)
    gate.approve(cast.approver, seen.pk, seen.digest)
    late.cookies["timezone"] = "Asia/Kolkata"
    assert re.search(r"approver approved it at [-\d: ]+ IST\.", words(press(late, seen, "approve"), 409))
