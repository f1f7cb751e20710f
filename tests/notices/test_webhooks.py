import json
from datetime import timedelta

import pytest
import time_machine
from django import db
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from plangate.catalog.settings import CatalogSettings
from plangate.notices import delivering, outbox, sending
from plangate.notices.models import Delivery
from plangate.notices.receivers import receivers
from plangate.review import clones, gate
from plangate.runs.models import Run
from plangate.site.metrics import _REGISTRY
from tests.erasure.traces import erase
from tests.notices.listener import SECRET, SITE, deliver, listening, webhook
from tests.routines.support import live, routine, use
from tests.support.documents import plan, send
from tests.support.plans import approved, frozen, refused
from tests.support.programs import free_port, wait_for

one_database = pytest.mark.one_database
PLAIN = plan("start>a", title="A private title", a=send("a private argument"))
RUNS = 'events = ["run.waiting", "run.completed", "run.stopped"]'


def told(hook, count, *fields, path="/hook"):
    wait_for(lambda: len(hook.events(path)) >= count, "the webhooks")
    deliver()
    return [(event["type"], *(event["data"][field] for field in fields)) for event in hook.events(path)]


def try_once():
    [key] = receivers()
    delivering.deliver(key)


def test_all_six_events_are_signed_and_hold_no_text_of_the_plan(runner, cast, hook, configure):
    configure(hook.webhook())
    sending.check_settings()
    gate.reject(cast.approver, "no", frozen(cast, PLAIN, plan_id="no").digest, "A private comment")
    done = runner.start(plan("start>a", a=send("a private argument", confirm=True))).waits("confirm").votes().ends()
    each = {"items": [1, 2, 3], "max_items": 3, "max_parallel": 1}
    failed = runner.run(plan("start>a", a=send(script=["fail"], for_each=each)), "node_failed")

    events = told(hook, 9, "plan")
    assert [[event for event, plan_id in events if plan_id == one] for one in ("no", done.id, failed.id)] == [
        ["plan.waiting", "plan.rejected"],
        ["plan.waiting", "plan.approved", "run.waiting", "run.completed"],
        ["plan.waiting", "plan.approved", "run.stopped"],
    ]
    [stopped] = [event for event in hook.events() if event["type"] == "run.stopped"]
    assert stopped == {
        "type": "run.stopped",
        "timestamp": failed.row.stopped_at.isoformat().replace("+00:00", "Z"),
        "data": {
            "plan": failed.id,
            "url": f"{SITE}/plans/{failed.id}/run/",
            "routine": None,
            "outcome": "aborted",
            "stop": "node_failed",
            "needs_person": True,
            "handled_failures": 0,
            "skipped": 0,
            "failed_items": 1,
            "unattempted_items": 2,
        },
    }
    assert "private" not in str(hook.taken)
    assert len({headers["webhook-id"] for _, headers, _ in hook.taken}) == 9
    assert not Delivery.objects.exists()


@one_database
def test_a_stop_from_outside_is_told_once_each_time(runner, cast, hook, configure):
    configure(hook.webhook(more=RUNS))
    run = runner.start(plan("start>a", a=send(confirm=True))).waits("confirm")
    run.abort().ends("turn_abort").abort().resume().waits("confirm").abort().ends("turn_abort")
    clone = runner.start_draft(clones.clone(cast.agent, run.id)[0]).waits("confirm").abort(final=True)

    events = told(hook, 7, "plan", "stop", "needs_person")
    waiting, aborted = ("run.waiting", run.id, None, True), ("run.stopped", run.id, "turn_abort", True)
    assert events[:4] == [waiting, aborted, waiting, aborted]
    assert events[4:] == [
        ("run.stopped", run.id, "cancelled", False),
        ("run.waiting", clone.id, None, True),
        ("run.stopped", clone.id, "cancelled", False),
    ]


@one_database
def test_an_instance_tells_only_of_its_run(runner, cast, hook, configure):
    payments = live(cast, routine())
    configure(hook.webhook())
    instance = use(runner, payments).ends()
    assert told(hook, 1, "plan", "routine") == [("run.completed", instance.id, payments.pk)]


def test_a_stop_and_its_webhook_commit_together(runner, cast, hook, configure, monkeypatch):
    configure(hook.webhook(more=RUNS))
    add, outcomes = outbox.add, []

    def add_and_fail_twice(rows):
        add(rows)
        if rows and len(outcomes) < 2:  # in a shared commit, and then in the run's own
            outcomes.append(Run.objects.get().outcome)
            raise db.OperationalError("disk full")

    monkeypatch.setattr(outbox, "add", add_and_fail_twice)
    run = runner.run(PLAIN)
    assert (outcomes, told(hook, 1), run.called) == (["completed"] * 2, [("run.completed",)], ["a"])


@one_database
def test_without_receivers_the_outbox_is_never_touched(runner, cast, monkeypatch):
    monkeypatch.setattr(outbox, "add", added := lambda rows: setattr(added, "was_called", True))
    with CaptureQueriesContext(connection) as queries:
        runner.run(PLAIN)
        delivering.sweep(runner.worker)
    assert (vars(added), [query for query in queries if "notices_" in query["sql"]]) == ({}, [])


@one_database
def test_a_receiver_that_hangs_or_never_stops_talking_delays_nobody(runner, hook, configure):
    hook.hanging.add("/slow")
    configure(hook.webhook("/slow") + hook.webhook("/endless") + hook.webhook())
    runner.run(PLAIN)
    wait_for(lambda: Delivery.objects.count() == 3, "the other receivers' deliveries", 20)
    assert [len(hook.events(path)) for path in ("/endless", "/hook")] == [3, 3]
    assert list(Delivery.objects.order_by("pk").values_list("place", "attempts", "error")) == [
        ("webhooks.0", attempts, "") for attempts in (1, 0, 0)
    ]


@one_database
def test_a_receiver_gets_a_limited_time(cast, hook, configure, monkeypatch):
    monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 0.05)
    hook.hanging.add("/hook")
    configure(hook.webhook())
    frozen(cast, PLAIN)
    try_once()
    assert Delivery.objects.get().error == "It gave no answer within 0.05 s."


@one_database
def test_no_redirect_is_followed(cast, hook, configure):
    hook.answer = lambda path, body: (307, {"Location": "/elsewhere"})
    configure(f'[notices]\nurls = ["{hook.url}/chat"]\n{hook.webhook()}')
    frozen(cast, PLAIN)
    deliver()
    assert {path for path, _, _ in hook.arrived} == {"/chat", "/hook"}
    assert set(Delivery.objects.values_list("error", flat=True)) == {
        "It answered 307 Temporary Redirect, and redirects are not followed.",
        "The service did not take it.",
    }


@one_database
def test_it_backs_off_for_a_day_and_then_an_admin_sends_it_again(cast, hook, configure, visitor):
    hook.answer = lambda path, body: (503, {})
    configure(hook.webhook())
    waiting, began, pauses = frozen(cast, PLAIN), timezone.now(), []
    with time_machine.travel(began, tick=False) as clock:
        while due_at := Delivery.objects.get().due_at:
            pauses.append((due_at - timezone.now()).total_seconds())
            clock.move_to(due_at)
            try_once()
        assert timedelta(days=1) <= timezone.now() - began <= timedelta(hours=25)
    assert (round(pauses[1]), round(pauses[-1]), 35 < len(hook.arrived) < 55) == (1, 3600, True)
    assert len({(headers["webhook-id"], body) for _, headers, body in hook.arrived}) == 1
    assert _REGISTRY.get_sample_value("plangate_deliveries", {"state": "failed"}) == 1

    admin = visitor(cast.admin)
    assert ["were not delivered" in each.get("/").text for each in (admin, visitor(cast.approver))] == [True, False]
    assert "It answered 503 Service Unavailable." in admin.get("/deliveries/").text
    hook.answer = lambda path, body: (204, {})
    admin.post("/deliveries/", {"do": "send_again", "receiver": Delivery.objects.get().receiver})
    assert told(hook, 0, "plan") == [("plan.waiting", waiting.pk)]
    assert "No delivery has failed" in admin.get("/deliveries/").text


@one_database
@pytest.mark.parametrize(
    ("answer", "taken", "due_in_minutes"),
    [
        ((503, {}), ["two plan.waiting"], [0, 0]),
        ((400, {}), ["one plan.approved", "two plan.waiting"], [0]),
        ((410, {}), ["one plan.approved", "two plan.waiting"], [None]),
        ((429, {"Retry-After": "600"}), [], [10, 10, 10]),
        ((429, {"Retry-After": "999999999999"}), [], [60, 60, 60]),
    ],
)
def test_what_waits_for_a_delivery_that_failed(cast, hook, configure, answer, taken, due_in_minutes):
    hook.answer = lambda path, body: answer if b'"plan.waiting"' in body and b'"one"' in body else (200, {})
    configure(hook.webhook())
    approved(cast, PLAIN, plan_id="one")
    frozen(cast, PLAIN, plan_id="two")
    try_once()
    assert [f"{event['data']['plan']} {event['type']}" for event in hook.events()] == taken
    left = Delivery.objects.values_list("due_at", flat=True)
    assert [due_at and round((due_at - timezone.now()) / timedelta(minutes=1)) for due_at in left] == due_in_minutes


def test_one_worker_at_a_time_serves_a_receiver_until_its_lease_ends(cast, hook, configure):
    configure(hook.webhook())
    frozen(cast, PLAIN, plan_id="one")
    frozen(cast, PLAIN, plan_id="two")
    [key] = receivers()
    assert delivering._claim_next(key).plan_id == "one"
    assert delivering._claim_next(key) is None
    with time_machine.travel(timezone.now() + timedelta(minutes=1)):
        assert told(hook, 0, "plan") == [("plan.waiting", "one"), ("plan.waiting", "two")]


@one_database
def test_only_an_admin_redirects_a_backlog_to_a_corrected_url(cast, hook, configure):
    configure(hook.webhook("/misspelt"))
    waiting = frozen(cast, PLAIN)
    configure("")
    [backlog] = outbox.backlogs(cast.admin)
    with refused("invalid_request"):
        outbox.send_again(cast.admin, backlog.key)
    configure(hook.webhook())
    try_once()
    assert (hook.arrived, outbox.backlogs(cast.admin)[0].has_moved) == ([], True)
    outbox.send_again(cast.admin, backlog.key)
    assert told(hook, 0, "plan") == [("plan.waiting", waiting.pk)]


@one_database
def test_after_a_restore_only_an_admin_sends_what_was_pending(cast, hook, configure):
    configure(hook.webhook())
    frozen(cast, PLAIN, plan_id="before")
    outbox.hold_after_restore()
    frozen(cast, PLAIN, plan_id="after")
    assert told(hook, 0, "plan") == [("plan.waiting", "after")]
    outbox.send_again(cast.admin, *receivers())
    assert told(hook, 0, "plan")[1:] == [("plan.waiting", "before")]


@one_database
def test_discarding_spares_what_is_still_tried_and_what_came_later(cast, hook, configure):
    configure(hook.webhook())
    for plan_id in ("failed", "pending"):
        frozen(cast, PLAIN, plan_id=plan_id)
    Delivery.objects.filter(plan="failed").update(due_at=None)
    [seen] = outbox.backlogs(cast.admin)
    Delivery.objects.filter(plan=frozen(cast, PLAIN, plan_id="later")).update(due_at=None)
    assert (seen.failed, seen.waiting, outbox.discard(cast.admin, seen.key, seen.newest)) == (1, 1, 1)
    assert {each.plan_id for each in Delivery.objects.all()} == {"pending", "later"}


@one_database
def test_the_outbox_holds_no_secret_and_nothing_that_an_erasure_removes(cast, hook, configure):
    configure(f'[notices]\nurls = ["{hook.url}/written-out"]\n{hook.webhook("/${HOOK_SECRET}")}')
    waiting = frozen(cast, PLAIN)
    erase(cast, waiting.pk)
    stored = str(list(Delivery.objects.values()))
    assert [word for word in ("private", "written-out", "s3cret", SECRET[6:], waiting.digest) if word in stored] == []
    assert told(hook, 0, "plan", path="/s3cret-path") == [("plan.waiting", waiting.pk)]
    assert CatalogSettings.from_file().secret_names() == {"HOOK_SECRET", "SIGNING_SECRET"}


GOOD = webhook("http://127.0.0.1/first")


@one_database
@pytest.mark.parametrize(
    ("entry", "secret", "cause"),
    [
        (webhook("ftp://127.0.0.1"), SECRET, "webhooks.1.url: a URL starts with http"),
        (webhook("127.0.0.1/hook"), SECRET, "webhooks.1.url: a URL starts with http"),
        (webhook("http://127.0.0.1:99999/"), SECRET, "webhooks.1.url: the port"),
        (webhook("http://127.0.0.1:port/"), SECRET, "webhooks.1.url: this is no valid URL"),
        (webhook("${UNSET}"), SECRET, "webhooks.1.url: UNSET is not set"),
        (GOOD, SECRET, "webhooks.1: webhooks.0 has the same URL"),
        (webhook("http://127.0.0.1", 'events = ["run.done"]'), SECRET, "webhooks.1.events.0: Input should be 'plan."),
        (webhook("http://127.0.0.1", "events = []"), SECRET, "webhooks.1.events"),
        (webhook("http://127.0.0.1", "event = []"), SECRET, "webhooks.1.event"),
        (f'[[webhooks]]\nurl = "http://127.0.0.1"\nsecret = "{SECRET}"', SECRET, "webhooks.1.secret: keep the key"),
        ('[[webhooks]]\nurl = "http://127.0.0.1"', SECRET, "webhooks.1.secret: Field required"),
        ("", "", "webhooks.0.secret: SIGNING_SECRET is not set"),
        ("", "correct horse battery staple, and some more", "webhooks.0.secret: SIGNING_SECRET is not Base64"),
        ("", "whsec_c2VjcmV0", "webhooks.0.secret: SIGNING_SECRET holds fewer than 24 bytes"),
    ],
)
def test_a_wrong_entry_stops_the_start_and_is_named(hook, configure, monkeypatch, entry, secret, cause):
    monkeypatch.setenv("SIGNING_SECRET", secret)
    configure(GOOD + entry)
    with refused("invalid_setting") as refusal:
        sending.check_settings()
    assert cause in refusal.value.message
    assert "c2VjcmV0" not in refusal.value.message


@one_database
def test_a_delivery_outlives_an_outage_and_a_kill_and_a_restore_holds_it(install, tmp_path):
    port, backup = free_port(), tmp_path / "backup.zip"
    source = install(SIGNING_SECRET=SECRET, PLANGATE_PUBLIC_URL="http://127.0.0.1")
    source.configure(webhook(f"http://127.0.0.1:{port}/hook", RUNS))
    server = source.serve()
    run = source.start(PLAIN)
    server.says("webhooks.0 did not take run.completed. Could not connect to it.")
    source.command("backup", backup)

    with listening(port) as hook:
        hook.hanging.add("/hook")
        wait_for(lambda: hook.arrived, "another attempt")
        server.kill()  # while it waits for the answer
        hook.hanging.clear()
        source.worker()
        copy = install(empty=True)
        assert "unsent webhooks and notices left to an admin: 1" in copy.command("restore", backup).stdout
        [event] = wait_for(hook.events, "the delivery")
    assert (event["type"], event["data"]["plan"], event["data"]["outcome"]) == ("run.completed", run.id, "completed")
    assert len({headers["webhook-id"] for _, headers, _ in hook.arrived}) == 1
    assert json.loads(hook.arrived[0][2]) == event


def test_a_receiver_that_moves_up_gets_only_its_own_kind_of_anothers_backlog(cast, hook, configure):
    rule = '[[policy.rules]]\ntools = ["test.send"]\napprovers = ["finance"]\n'
    other = hook.webhook("/other", 'events = ["plan.waiting"]')
    configure(rule + hook.webhook("/finance", 'groups = ["finance"]'))
    frozen(cast, PLAIN, plan_id="restricted")
    approved(cast, plan("start>a"), plan_id="open")
    configure(rule + other)
    [backlog] = outbox.backlogs(cast.admin)

    assert outbox.send_again(cast.admin, backlog.key) == 1

    try_once()
    assert [(event["type"], event["data"]["plan"]) for event in hook.events("/other")] == [("plan.waiting", "open")]
    with refused("invalid_request"):
        outbox.send_again(cast.admin, backlog.key)
    configure(rule + hook.webhook("/corrected", 'groups = ["finance"]'))
    assert outbox.send_again(cast.admin, backlog.key) == 2


def test_the_notices_of_a_removed_rule_do_not_go_to_the_approvers_of_the_next(cast, hook, configure):
    def rule(tool, group, path):
        return f'[[policy.rules]]\ntools = ["{tool}"]\napprovers = ["{group}"]\nnotices = ["{hook.url}/{path}"]\n'

    configure(rule("test.send", "finance", "finance"))
    frozen(cast, PLAIN)
    configure(rule("test.pay", "it", "it"))
    [backlog] = outbox.backlogs(cast.admin)
    with refused("invalid_request"):
        outbox.send_again(cast.admin, backlog.key)
    configure(rule("test.send", "finance", "corrected"))
    assert outbox.send_again(cast.admin, backlog.key) == 1
