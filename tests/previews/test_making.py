"""From a freeze to a vote: who makes a preview, what it may call, and what an approval must name."""

import threading
from dataclasses import replace
from unittest.mock import Mock

import pytest
from django.urls import reverse

from plangate.accounts import services
from plangate.accounts.changes import Outside
from plangate.audit.erasure.families import erase_family
from plangate.audit.mentions import find_mentions
from plangate.catalog.registry import catalog
from plangate.common.caches import clear_content_caches
from plangate.common.limits import MIB
from plangate.plans import lifecycle, previews
from plangate.plans.log import as_of
from plangate.plans.models import Plan, PreviewText
from plangate.review import gate
from plangate.review.awaiting import awaiting
from plangate.review.effects import effects_of
from plangate.runs import previews as making
from plangate.runs.executor import previewer
from plangate.runs.executor.worker import Worker
from plangate.runs.models import Lookup
from tests.audit.pages import browser
from tests.console.pages import words
from tests.notices.listener import delivered, hook  # noqa: F401
from tests.previews.plans import MANY, ONE, previewed, ready
from tests.support.api import Api, error, ok
from tests.support.database import logs_unprotected
from tests.support.documents import call, expr, plan
from tests.support.plans import drafted, frozen, refused
from tests.support.programs import wait_for

pytestmark = pytest.mark.usefixtures("shop")


def gate_again(monkeypatch, name):
    monkeypatch.setitem(catalog().python.listing.tools, name, replace(catalog().tool(name), gated=True))
    monkeypatch.setattr(catalog(), "_cached_facts", ([], None))


def test_the_api_gives_the_real_calls_and_their_totals(cast, worker, shop):
    shop.data["rows"] = [[1, 10], [2, -20]]
    waiting, api = previewed(cast, MANY), Api(cast.agent)
    assert ok(api.get(f"/plans/{waiting.pk}"))["preview"] == {"id": waiting.preview_id, "state": "ready"}
    effects = ok(api.get(f"/plans/{waiting.pk}/effects"))
    assert [(each["item"], each["says"], each["amount"]) for each in effects["calls"]] == [
        (0, "Refund $0.10 on 1", "0.1"),
        (1, "Refund $-0.20 on 2", "0.2"),
    ]
    assert (effects["totals"], effects["lookups"][0]["value"]) == ({"USD": "0.3"}, shop.data["rows"])
    assert (shop.calls, Lookup.objects.get().account) == ([("look", "rows")], cast.agent)
    error(api.get(f"/plans/{drafted(cast, ONE).pk}/effects"), "not_frozen")


def test_with_nothing_to_look_up_there_is_no_preview_and_still_a_list_of_calls(cast, worker, shop):
    pay = call("s.refund", {"order": expr("start.order"), "cents": 5}, guards={"order": True})
    waiting = frozen(cast, plan("start>pay>after", fields={"order": True}, pay=pay, after=ONE["nodes"]["order"]))
    api, path = Api(cast.approver), f"/plans/{waiting.pk}"
    assert ok(api.post(f"{path}/preview"))["preview"] is None
    effects = ok(api.get(f"{path}/effects"))
    assert [(each["args"], each["later"]) for each in effects["calls"]] == [({"cents": 5}, ["order"])]
    assert (effects["totals"], shop.calls) == ({"USD": "0.05"}, [])
    error(api.post(f"{path}/approve", digest=waiting.digest, preview="other"), "preview_mismatch")
    ok(api.post(f"{path}/approve", digest=waiting.digest))


def test_a_rejection_may_name_its_preview_which_must_then_be_the_latest(cast, worker, shop):
    seen = ready(frozen(cast, ONE))
    api, path, rejection = Api(cast.approver), f"/plans/{seen.pk}/reject", {"digest": seen.digest, "comment": "No"}
    stale, latest = seen.preview_id, ready(previews.request_preview(cast.agent, seen.pk)).preview_id
    error(api.post(path, preview=stale, **rejection), "preview_mismatch")
    assert ok(api.post(path, preview=latest, **rejection))["state"] == "editable"
    other = ready(frozen(cast, ONE))
    assert ok(api.post(f"/plans/{other.pk}/reject", digest=other.digest, comment="No"))["state"] == "editable"


def test_nobody_is_asked_until_the_preview_is_ready_which_a_sweep_sees_to(cast, hook, request):  # noqa: F811
    waiting = frozen(cast, ONE)
    with refused("preview_pending"):
        gate.approve(cast.approver, waiting.pk, waiting.digest, preview=waiting.preview_id)
    assert [cause.kind for cause in effects_of(waiting).calls[0].later["cents"]] == ["not_looked_up"]
    assert (delivered(hook), list(awaiting(cast.approver, Plan.objects.all()))) == ([], [])
    request.getfixturevalue("worker")
    assert list(awaiting(cast.approver, Plan.objects.filter(pk=ready(waiting).pk))) == [waiting]
    assert [title for _, title, _ in wait_for(lambda: delivered(hook), "a notice")] == [
        f"Plan {waiting.pk} waits for review"
    ]


def test_votes_on_another_preview_stop_counting(cast, worker, shop, configure):
    configure('[[policy.rules]]\ntools = ["s.refund"]\napprovals = 2\nabove = 5')
    second = services.add_person(Outside.COMMAND_LINE, "second", ["approver"], None)
    waiting = previewed(cast, ONE)
    assert gate.tally(waiting).needed == 1
    shop.data["order"] = {"id": 7, "cents": 900}
    waiting = ready(previews.request_preview(cast.agent, waiting.pk))
    voted = gate.approve(cast.approver, waiting.pk, waiting.digest, preview=waiting.preview_id)
    assert (voted.state, len(gate.tally(voted).voters)) == ("reviewable", 1)

    shop.data["order"] = {"id": 7, "cents": 800}
    newest = ready(previews.request_preview(second, waiting.pk))
    for stale in (voted.preview_id, ""):
        with refused("preview_mismatch"):
            gate.approve(second, newest.pk, newest.digest, preview=stale)
    assert gate.approve(second, newest.pk, newest.digest, preview=newest.preview_id).state == "reviewable"
    assert effects_of(as_of(newest, voted.log_length)).calls[0].args["cents"] == 900
    assert gate.approve(cast.approver, newest.pk, newest.digest, preview=newest.preview_id).state == "executable"
    with refused("not_reviewable"):
        previews.request_preview(second, newest.pk)


def test_a_tool_that_was_gated_after_the_freeze_is_not_invoked(cast, shop, monkeypatch, request):
    waiting = frozen(cast, ONE)
    gate_again(monkeypatch, "s.look")
    request.getfixturevalue("worker")
    preview = effects_of(ready(waiting))
    assert (shop.calls, preview.ungated, [each.node for each in preview.calls]) == ([], [], ["order", "pay"])


def test_a_look_up_that_hangs_ends_with_the_preview_s_time(cast, worker, shop, monkeypatch):
    monkeypatch.setattr(making, "MOST_SECONDS", 0.5)
    shop.data["order"] = lambda ctx: ctx.cancelled.wait(60)
    preview = effects_of(previewed(cast, ONE))
    assert (preview.cut_short, preview.lookups) == ("seconds", [])
    assert [cause.kind for cause in preview.calls[0].later["cents"]] == ["limit"]


@pytest.mark.parametrize("change", ["refresh", "unfreeze", "erase"])
def test_a_preview_that_is_overtaken_is_not_stored(cast, worker, shop, change):
    may_return = threading.Event()
    shop.data["order"] = lambda ctx: may_return.wait(60) and {"id": 1, "cents": 1}
    waiting = frozen(cast, ONE)
    wait_for(lambda: shop.calls, "the look-up")
    shop.data["order"] = {"id": 2, "cents": 2}
    if change == "refresh":
        ready(previews.request_preview(cast.agent, waiting.pk))
    elif change == "unfreeze":
        lifecycle.unfreeze(cast.agent, waiting.pk)
    else:
        erase_family(cast.admin, waiting.pk, "Asked for.")
    may_return.set()
    wait_for(lambda: not worker.previewer._making, "the preview's end")
    stored = [previews.preview_at(each.pk).calls[0].args["order"] for each in PreviewText.objects.all()]
    assert stored == ([2] if change == "refresh" else [])


def test_what_only_a_preview_holds_is_found_and_erased(cast, worker, shop):
    shop.data["order"] = {"id": 7, "cents": 100, "customer": "Ada Lovelace"}
    waiting = previewed(cast, ONE)
    (mention,) = find_mentions(cast.admin, "Lovelace", Plan.objects.all(), 9)
    assert (mention.plan, mention.place) == (waiting, "its preview")
    erase_family(cast.admin, waiting.pk, "Asked for.")
    with refused("damaged_plan"):
        previews.preview_at(waiting.preview_id)


def test_a_preview_counts_toward_its_author_s_quota(cast, worker, shop, configure):
    configure("[limits]\nunapproved_megabytes = 1")
    shop.data["order"] = {"id": 7, "cents": 100, "notes": "x" * (MIB * 2 // 3)}
    waiting = previewed(cast, ONE)
    assert (effects_of(waiting).cut_short, waiting.stored_bytes > MIB // 2) == (None, True)
    waiting = ready(previews.request_preview(cast.agent, waiting.pk))
    assert (effects_of(waiting).cut_short, waiting.stored_bytes < 1_000_000) == ("bytes", True)


def test_a_preview_that_was_changed_in_the_database_is_refused(cast, worker):
    waiting = previewed(cast, ONE)
    with logs_unprotected():
        PreviewText.objects.update(text=PreviewText.objects.get().text.replace("100", "900"))
    clear_content_caches()
    with refused("damaged_plan"):
        effects_of(waiting)


@pytest.mark.one_database
def test_the_page_says_why_no_worker_makes_a_preview(cast, shop, monkeypatch, request):
    waiting, approver = frozen(cast, ONE), browser(cast.approver)
    assert "No worker is running, so nothing is being looked up." in words(approver.get(waiting.console_path))

    def note():
        return words(approver.get(reverse("workers"), {"preview": waiting.pk}))

    elsewhere = Worker(30, queues=["mail"])
    elsewhere.start()
    assert "An operator must start one that serves the queue" in note()
    elsewhere.stop(0)

    monkeypatch.setattr(previewer, "make_preview", Mock(side_effect=OSError("The disk is full.")))
    request.getfixturevalue("worker")
    wait_for(lambda: "A worker failed to look them up" in note(), "the note of the failure")
