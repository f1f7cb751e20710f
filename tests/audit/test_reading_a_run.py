import math
import re
from datetime import timedelta, timezone
from types import SimpleNamespace

import pytest
from cachetools import LRUCache

from plangate.accounts import services
from plangate.console.runs import overview, polling
from plangate.runs import selectors
from plangate.runs.core.history import History
from plangate.runs.models import Batch
from tests.audit.pages import address, browser, poll, words
from tests.evidence.packs import BUSY, exported, verified
from tests.support import tools
from tests.support.database import logs_unprotected
from tests.support.documents import call, expr, look, plan, send


@pytest.fixture
def auditor(cast, monkeypatch):
    monkeypatch.setattr(polling, "throttle", polling._Throttle())
    return browser(cast.auditor)


@pytest.fixture
def folded(monkeypatch):
    """The batches that pages have folded."""
    batches, apply = [], History.apply_batch
    monkeypatch.setattr(History, "apply_batch", lambda self, batch: [batches.append(batch.batch), apply(self, batch)])
    return batches


def test_the_page_says_how_it_ended_and_who_did_what(runner, auditor):
    run = runner.run(BUSY, cents=100)
    page = auditor.get(f"/plans/{run.id}/run/")
    for said in ("Completed, with 1 handled failure", "flaky failed", "agent, an agent of admin, wrote the plan",
                 "approver approved it", "agent started it", "each[1]", "attempt 3"):  # fmt: skip
        assert said in words(page)
    assert not address(page, "seen", "hx-get")
    assert "1 handled failure" in words(auditor.get("/runs/"))


def test_every_step_and_frame_has_a_page(runner, auditor):
    run = runner.run(BUSY, cents=100)
    for node in BUSY["nodes"]:
        assert node in words(auditor.get(f"/plans/{run.id}/run/steps/", {"node": node}))
    pages = {f.step.id: words(auditor.get(f"/plans/{run.id}/run/frames/{f.id}/")) for f in run.history.frames.values()}
    assert "9007199254740993" in pages["order"]
    assert "é\\u202e\\u0000" in pages["start"]
    assert "start done order done paid done pay done" in pages["pay"]
    assert "scripted unknown" in pages["flaky"]


def test_the_run_after_any_batch(runner, auditor):
    run = runner.run(plan("start>a>b"))
    pages = [auditor.get(f"/plans/{run.id}/run/", {"batch": n}) for n in range(1, run.row.batches.count() + 1)]
    assert "No call yet" in words(pages[0])
    assert ["Completed" in words(page) for page in pages] == [False] * (len(pages) - 1) + [True]
    assert not address(pages[0], "seen", "hx-get")


@pytest.mark.parametrize(
    ("tail", "status"),
    [("?batch=99", 404), ("?batch=x", 422), ("?batch=0", 422), ("frames/99/", 404), ("steps/?node=%00", 404),
     ("frames/1/files/x", 404), ("events/?after=x", 422), ("events/?node=%00", 422), ("?page=99", 200)],
)  # fmt: skip
def test_a_wrong_address_gets_a_plain_answer(runner, auditor, tail, status):
    assert words(auditor.get(f"/plans/{runner.run(plan('start>a')).id}/run/{tail}"), status)


def test_a_history_that_was_altered_says_so(runner, auditor):
    run = runner.run(plan("start>a"))
    with logs_unprotected():
        Batch.objects.filter(seq=1).update(text="{")
    for tail in ("", "events/"):
        assert "was altered" in words(auditor.get(f"/plans/{run.id}/run/{tail}"), 409)


def test_another_author_sees_nothing_of_it(runner, cast):
    run, stranger = runner.run(plan("start>a")), browser(cast.author)
    for tail in ("", "graph/", "events/", "frames/1/", "steps/?node=a"):
        assert stranger.get(f"/plans/{run.id}/run/{tail}").status_code == 404
    assert run.id not in words(stranger.get("/runs/"))
    assert not b"".join(stranger.get("/runs/calls.jsonl"))


def test_a_poll_folds_only_what_is_new_and_stops_with_the_run(runner, auditor, folded, django_assert_num_queries):
    run = runner.start(plan("start>a>b", a=send(gate="polled"))).reaches("a")
    page = auditor.get(f"/plans/{run.id}/run/")
    seen = set(folded)
    with django_assert_num_queries(1):
        assert poll(auditor, page).status_code == 204
    tools.open_gate("polled")
    run.ends()
    folded.clear()
    update = poll(auditor, page)
    assert "Completed" in words(update)
    assert seen.isdisjoint(folded)
    assert b"hx-get" not in update.content


def test_a_busy_process_sends_the_news_at_once_and_the_tables_when_it_can(runner, auditor):
    run = runner.start(plan("start>a>b", a=send(gate="busy-a"), b=send(gate="busy-b"))).reaches("a")
    page = auditor.get(f"/plans/{run.id}/run/")
    tools.open_gate("busy-a")
    run.reaches("b")
    polling.throttle._paid_off_at = math.inf
    news = poll(auditor, page)
    assert re.search("a .* Done b .* Running", words(news))
    assert "What it did" not in words(news)
    assert b"tables-behind" in news.content

    polling.throttle._paid_off_at = 0
    whole = poll(auditor, news)
    assert "What it did" in words(whole)
    assert b"tables-behind" not in whole.content
    assert poll(auditor, whole).status_code == 204

    tools.open_gate("busy-b")
    run.ends()
    polling.throttle._paid_off_at = math.inf
    assert re.search("Completed.*What it did", words(poll(auditor, whole)))


def test_a_busy_process_puts_off_the_page_of_a_long_run(runner, auditor, folded, monkeypatch):
    monkeypatch.setattr(polling, "LONG_RUN_EVENTS", 2)
    run = runner.start(plan("start>a", a=send(gate="put-off"))).reaches("a")
    page = auditor.get(f"/plans/{run.id}/run/")
    tools.open_gate("put-off")
    run.ends()
    folded.clear()
    polling.throttle._paid_off_at = math.inf
    assert poll(auditor, page).status_code == 204
    assert not folded
    polling.throttle._paid_off_at = 0
    assert "Completed" in words(poll(auditor, page))


def test_the_throttle_keeps_work_to_its_share(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now, thread_time=lambda: clock.now)
    monkeypatch.setattr(polling, "time", clock)
    throttle, done = polling._Throttle(), []
    while clock.now < 100:
        throttle.run(lambda: [done.append(clock.now), setattr(clock, "now", clock.now + 0.01)])
        clock.now += 0.001
    assert len(done) * 0.01 == pytest.approx(100 * polling._SHARE, rel=0.02)
    assert done[5] < 0.1


def test_a_call_is_rendered_once_for_all_readers_until_it_changes(runner, cast, auditor):
    def rows_rendered(response):
        return [template.name for template in response.templates].count("runs/timeline_row.html")

    run = runner.start(plan("start>a>b", b=send(gate="rendered"))).reaches("b")
    page = auditor.get(f"/plans/{run.id}/run/")
    assert rows_rendered(page) == 2
    assert rows_rendered(browser(cast.admin).get(f"/plans/{run.id}/run/")) == 0
    tools.open_gate("rendered")
    run.ends()
    update = poll(auditor, page)
    assert rows_rendered(update) == 1
    assert "Running" not in words(update)
    assert update.content.count(b'<rect x="') == 2


def test_a_poll_shows_nothing_to_someone_who_has_signed_out(runner, auditor):
    run = runner.start(plan("start>a", a=send(gate="signed-out"))).reaches("a")
    page = auditor.get(f"/plans/{run.id}/run/")
    auditor.logout()
    tools.open_gate("signed-out")
    run.ends()
    assert poll(auditor, page).status_code == 401


def test_a_long_run_opens_without_a_fold_and_a_large_fold_is_kept(runner, auditor, folded, monkeypatch):
    monkeypatch.setattr(overview, "QUICK_EVENTS", 2)
    monkeypatch.setattr(selectors, "_LARGE_HISTORY_BYTES", 100)
    monkeypatch.setattr(selectors, "_small_histories", LRUCache(1))
    run = runner.run(plan("start>a>b", b=send(script=["fail"])), "node_failed")
    folded.clear()
    page = auditor.get(f"/plans/{run.id}/run/")
    assert "b failed, and has no error edge" in words(page)
    assert not folded
    assert "test.send" in words(poll(auditor, page))
    folded.clear()
    assert "test.send" in words(auditor.get(f"/plans/{run.id}/run/"))
    assert not folded


def test_of_tens_of_thousands_of_events_a_page_loads_one_slice_and_the_export_all(runner, cast, auditor):
    many = look(expr("item"), for_each={"items": list(range(10_000)), "max_items": 10_000})
    run = runner.run(plan("start>a", a=many, limits={"max_parallel": 64}))
    first = auditor.get(f"/plans/{run.id}/run/events/")
    assert first.content.count(b'class="event"') == 100
    newest = auditor.get(f"/plans/{run.id}/run/events/{address(first, 'before')}")
    assert "run_completed" in [row["type"] for row in newest.context["rows"]]
    earlier = auditor.get(f"/plans/{run.id}/run/events/{address(newest, 'before')}")
    assert earlier.context["rows"][-1]["seq"] + 1 == newest.context["rows"][0]["seq"]
    one_frame = auditor.get(f"/plans/{run.id}/run/events/", {"frame": 1_000_050}).context["rows"]
    assert [row["type"] for row in one_frame] == ["node_entered", "node_settled"]
    assert verified(exported(cast, run.id)).head.seq == newest.context["rows"][-1]["seq"] > 20_000


def test_an_artifact_is_saved_and_never_shown_and_only_from_its_own_frame(runner, auditor):
    run = runner.run(plan("start>a", a=call("test.make_file", {"text": "<script>1</script>"})))
    link = address(auditor.get(f"/plans/{run.id}/run/frames/2/"), "/files/")
    file = auditor.get(link)
    assert b"".join(file) == b"<script>1</script>"
    assert (file["Content-Type"], file["Content-Disposition"][:10]) == ("application/octet-stream", "attachment")
    file.close()
    other = runner.run(plan("start>a", a=look({"$literal": run.value("a")})))
    assert auditor.get(link.replace(run.id, other.id)).status_code == 404


def test_times_are_in_the_readers_zone_and_name_it(runner, cast):
    run = runner.run(plan("start>a"))
    there = run.row.started_at.astimezone(timezone(timedelta(hours=5, minutes=30)))
    assert f"{there:%H:%M:%S} IST" in words(browser(cast.auditor, timezone="Asia/Kolkata").get(f"/plans/{run.id}/run/"))


def test_people_who_are_renamed_and_deactivated_keep_their_names_in_the_history(runner, cast, auditor):
    run = runner.run(plan("start>a"))
    for account in (cast.agent, cast.approver):
        services.deactivate(cast.admin, account)
        services.rename(cast.admin, account, f"gone{account.pk}")
    assert "approver approved it" in words(auditor.get(f"/plans/{run.id}/run/"))
    assert "gone" not in words(auditor.get(f"/plans/{run.id}/run/"))
    for name in ("approver", f"gone{cast.approver.pk}"):
        assert "approved by approver" in words(auditor.get("/runs/", {"person": name}))
    assert verified(exported(cast, run.id)).log.approval.by.name == "approver"


def test_a_very_large_graph_waits_for_a_click(cast, runner, monkeypatch):
    monkeypatch.setattr(overview, "QUICK_NODES", 1)
    path = f"/plans/{runner.run(plan('start>a>b')).id}/run/"
    assert "intersect" in browser(cast.auditor).get(path).text

    monkeypatch.setattr("plangate.console.templatetags.graph._DRAWN_UP_TO", 2)

    assert 'hx-trigger="click"' in browser(cast.auditor).get(path).text
