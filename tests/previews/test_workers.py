"""Previews in the team set-up, with real processes and Redis."""

from tests.previews.plans import ONE
from tests.support.documents import call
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
