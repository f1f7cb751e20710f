import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.db import transaction

from plangate.common.environment import environment
from plangate.notices import sending as notices
from plangate.review import gate
from tests.support.documents import plan, send
from tests.support.plans import approved, frozen, refused
from tests.support.programs import wait_for

LOUD = plan("start>a", title="<!channel> @everyone [x](http://a.example)", a=send("an argument"))
SITE = "https://plangate.example.com"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.awake.wait(30)
        self.server.received.append((self.path, notice["title"], notice["message"]))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(configure, monkeypatch):
    """A chat service, which gets every notice."""
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.received, server.status, server.awake = [], 200, threading.Event()
        server.url = f"json://127.0.0.1:{server.server_port}"
        server.awake.set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        with_site = environment().model_copy(update={"public_url": SITE})
        monkeypatch.setattr(notices, "environment", lambda: with_site)
        monkeypatch.setenv("HOOK_SECRET", "s3cret-path")
        configure(f'[notices]\nurls = ["{server.url}/${{HOOK_SECRET}}"]')
        yield server
        delivered(server)
        server.shutdown()


def delivered(hook):
    notices.courier.submit(lambda: None).result()
    return hook.received


def test_notices_carry_a_link_and_nothing_that_an_author_wrote(cast, hook):
    notices.check_settings()
    approved(cast, LOUD, plan_id="one")
    gate.reject(cast.approver, "two", frozen(cast, LOUD, plan_id="two").digest, "@here no")
    assert delivered(hook) == [
        ("/s3cret-path", "Plan one waits for review", f"{SITE}/plans/one/"),
        ("/s3cret-path", "Plan one was approved", f"{SITE}/plans/one/"),
        ("/s3cret-path", "Plan two waits for review", f"{SITE}/plans/two/"),
        ("/s3cret-path", "Plan two was rejected", f"{SITE}/plans/two/"),
    ]


def test_a_run_that_needs_a_person_goes_to_its_own_list(runner, hook, configure):
    configure(f'[notices]\nneeds_person = ["{hook.url}/on-call"]')
    runner.run(plan("start>a"))
    halted = runner.run(plan("start>a", a=send(1, ["unknown"])), "indeterminate_call")
    [(path, title, _)] = wait_for(lambda: hook.received, "the notice")
    assert (path, title) == ("/on-call", f"The run of plan {halted.id} needs a person (indeterminate_call)")


def test_a_notice_counts_the_items_that_were_left_undone(runner, hook, configure):
    configure(f'[notices]\nneeds_person = ["{hook.url}/on-call"]')
    each = {"items": [1, 2, 3], "max_items": 3, "max_parallel": 1}
    runner.run(plan("start>a", a=send(script=["fail"], for_each=each)), "node_failed")
    [(_, title, _)] = wait_for(lambda: hook.received, "the notice")
    assert title.endswith("needs a person (node_failed), 1 failed item, 2 items not attempted")


def test_what_is_rolled_back_sends_nothing(cast, hook):
    with transaction.atomic():
        frozen(cast, LOUD)
        transaction.set_rollback(True)
    assert delivered(hook) == []


def test_a_slow_and_failing_service_neither_holds_up_nor_fails_the_action(cast, hook, caplog):
    hook.awake.clear()
    hook.status = 500
    assert (approved(cast, LOUD).state, hook.received) == ("executable", [])
    hook.awake.set()
    assert len(delivered(hook)) == 2
    assert "notices.urls[0] did not take the notice" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('urls = ["nonsense://${HOOK_SECRET}"]', "notices.urls[0]"),
        ('decided = ["json://127.0.0.1/${UNSET_SECRET}"]', "UNSET_SECRET"),
        ('url = "json://127.0.0.1"', "notices.url"),
    ],
)
def test_a_wrong_setting_is_named_at_start_up_and_fails_no_action(cast, hook, configure, caplog, line, cause):
    configure(f"[notices]\n{line}")
    with refused("invalid_setting") as refusal:
        notices.check_settings()
    assert cause in refusal.value.message
    assert approved(cast, LOUD).state == "executable"
    assert delivered(hook) == []
    assert "s3cret" not in refusal.value.message + caplog.text


def test_notices_need_the_public_address(configure):
    configure('[notices]\nurls = ["json://127.0.0.1"]')
    with refused("invalid_setting") as refusal:
        notices.check_settings()
    assert "PLANGATE_PUBLIC_URL" in refusal.value.message
