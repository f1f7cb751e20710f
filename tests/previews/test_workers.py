"""Previews in the team set-up, where workers serve queues."""

from datetime import timedelta
from unittest import mock

import pytest
from django.utils import timezone

from plangate.common import caches
from plangate.plans.models import FrozenText, Plan, PreviewState
from plangate.runs import presence, tasks
from plangate.runs.executor import previewer as previewing
from plangate.runs.executor.previewer import Previewer
from tests.previews.plans import ONE
from tests.support.database import logs_unprotected
from tests.support.documents import call, expr, plan, send
from tests.support.plans import frozen, no_python_tools
from tests.support.programs import wait_for

HELD = ONE | {"nodes": ONE["nodes"] | {"order": call("s.held_look")}}


def test_a_preview_waits_for_a_worker_of_its_queue_and_is_made_again_if_that_dies(install, redis):
    team = install(CELERY_BROKER_URL=redis.url, PLANGATE_TOOLS="tests.previews.tools")
    team.configure('[python]\nqueue = "shop"')
    team.web()
    team.worker()
    waiting = team.submit(HELD).freeze()
    first = team.spawn("worker", "--queues=shop").says("The worker is ready")
    pending = waiting.reaches("order").get()["preview"]
    first.kill()
    team.open_gate("held")
    assert waiting.get()["preview"] == pending == {"id": pending["id"], "state": "pending"}

    team.spawn("worker", "--queues=shop")
    wait_for(lambda: waiting.get()["preview"] == pending | {"state": "ready"}, "the preview", 90)
    assert [each["says"] for each in waiting.get("/effects")["calls"]] == ["Refund $1.00 on 7"]
    assert len({line["pid"] for line in waiting.invocations()}) == len(waiting.invocations()) == 2


def queues_that_take(preview_id):
    taking = []
    for queue in (tasks.DEFAULT_QUEUE, "private"):
        Previewer(10, [queue], None, None, lambda id_, queue=queue: taking.append((id_, queue))).sweep()
    return [queue for id_, queue in taking if id_ == preview_id]


@pytest.mark.one_database
def test_a_worker_that_lacks_the_ungated_tool_leaves_the_preview_to_its_queue(cast, configure):
    waiting = frozen(cast, plan("start>peek>tell", peek=call("test.peek"), tell=send(expr("peek"))))
    configure('python.queue = "private"')
    with no_python_tools():
        assert queues_that_take(waiting.preview_id) == ["private"]


@pytest.mark.one_database
def test_a_preview_goes_to_the_queue_of_its_ungated_model(cast, configure):
    configure('[models.own]\nurl = "http://127.0.0.1/never-called"\nmodel = "m"\ngated = false\nqueue = "private"')
    with no_python_tools():
        waiting = frozen(
            cast, plan("start>ask", ask={"kind": "reason", "prompt": "Why?", "output": {"type": "string"}})
        )
        assert queues_that_take(waiting.preview_id) == ["private"]


@pytest.mark.one_database
def test_a_damaged_plan_keeps_no_other_from_its_preview(cast):
    document = plan("start>peek>tell", peek=call("test.peek"), tell=send(expr("peek")))
    damaged, sound = frozen(cast, document), frozen(cast, document)
    with logs_unprotected():
        FrozenText.objects.filter(plan=damaged).update(text="{}")
    caches.clear_content_caches()
    started = []
    previewer = Previewer(10, [tasks.DEFAULT_QUEUE], None, None, started.append)
    previewer.sweep()
    assert sound.preview_id in started

    previewer._make(damaged)
    started.clear()
    previewer.sweep()
    assert (started, previewer.failed) == ([sound.preview_id], {damaged.preview_id})


def test_a_worker_that_lacks_a_tool_leaves_the_preview_while_the_others_have_no_room_for_it(cast, monkeypatch):
    document = plan("start>peek>tell", peek=call("test.peek"), tell=send(expr("peek")))
    *under_way, waiting = (frozen(cast, document) for _ in range(5))
    elsewhere = Plan.objects.filter(pk__in=[each.pk for each in under_way])
    elsewhere.update(preview_lease=timezone.now() + timedelta(hours=1))
    for name in ("older", "newer"):
        presence.report(name, 3600, presence.Report())
    made = []
    monkeypatch.setattr(previewing, "catalog", lambda: mock.Mock(changed=lambda _: "The tool is gone."))
    monkeypatch.setattr(previewing, "make_preview", lambda plan, *_: made.append(plan.pk))
    older = Previewer(10, None, None, None, lambda _: older._make(waiting))

    def sweep_at(seconds):
        monkeypatch.setattr(previewing, "time", mock.Mock(monotonic=lambda: seconds), raising=False)
        with mock.patch.object(timezone, "now", return_value=timezone.now() + timedelta(seconds=seconds)):
            older.sweep()
        return made

    assert sweep_at(0) == sweep_at(60) == []
    elsewhere.update(preview_state=PreviewState.READY)
    assert sweep_at(61) == []
    assert sweep_at(67) == [waiting.pk]
