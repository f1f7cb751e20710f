import apprise
import pytest
from django.db import transaction
from django.db.models import F

from plangate.notices import sending as notices
from plangate.notices.models import Delivery
from plangate.review import gate
from tests.notices.listener import SITE, deliver, delivered
from tests.support.documents import plan, send
from tests.support.plans import approved, frozen, refused

pytestmark = pytest.mark.one_database

LOUD = plan("start>a", title="<!channel> @everyone [x](http://a.example)", a=send("an argument"))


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
    [(path, title, _)] = delivered(hook)
    assert (path, title) == ("/on-call", f"The run of plan {halted.id} needs a person (indeterminate_call)")


def test_a_notice_counts_the_items_that_were_left_undone(runner, hook, configure):
    configure(f'[notices]\nneeds_person = ["{hook.url}/on-call"]')
    each = {"items": [1, 2, 3], "max_items": 3, "max_parallel": 1}
    runner.run(plan("start>a", a=send(script=["fail"], for_each=each)), "node_failed")
    [(_, title, _)] = delivered(hook)
    assert title.endswith("needs a person (node_failed), 1 failed item, 2 items not attempted")


def test_a_run_that_completes_with_failed_items_is_told_too(runner, hook, configure):
    configure(f'[notices]\nneeds_person = ["{hook.url}/on-call"]')
    each = {"items": [1, 2], "max_items": 2, "on_error": "continue"}
    run = runner.run(plan("start>a", a=send(script=["fail"], for_each=each)))
    assert [title for _, title, _ in delivered(hook)] == [f"The run of plan {run.id} completed with 2 failed items"]


def test_what_is_rolled_back_sends_nothing(cast, hook):
    with transaction.atomic():
        frozen(cast, LOUD)
        transaction.set_rollback(True)
    assert delivered(hook) == []


def test_a_notice_that_was_not_taken_is_sent_again(cast, hook, caplog):
    hook.answer = lambda path, body: (500, {})
    frozen(cast, LOUD, plan_id="one")
    assert delivered(hook) == []
    assert "notices.urls[0] did not take plan.waiting" in caplog.text
    assert "error=500" in caplog.text
    assert "s3cret" not in caplog.text
    hook.answer = lambda path, body: (200, {})
    Delivery.objects.update(due_at=F("queued_at"))
    assert [title for _, title, _ in delivered(hook)] == ["Plan one waits for review"]


def test_a_huge_answer_is_not_read_to_its_end(cast, hook, configure):
    configure(f'[notices]\nurls = ["{hook.url}/huge"]')
    frozen(cast, LOUD)
    deliver()
    assert (len(hook.arrived), Delivery.objects.get().error) == (1, "The service did not take it.")


def test_nothing_goes_on_waiting_for_a_service_after_its_time_is_up(cast, hook, monkeypatch):
    monkeypatch.setattr(notices, "TIMEOUT_SECONDS", 0.05)
    hook.hanging.add("/s3cret-path")
    frozen(cast, LOUD)
    deliver()
    assert Delivery.objects.get().error == "It gave no answer within 0.05 s."
    assert not apprise.apprise.any_abandoned_calls_still_running()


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
    assert "s3cret" not in refusal.value.message + caplog.text


def test_notices_need_the_public_address(configure):
    configure('[notices]\nurls = ["json://127.0.0.1"]')
    with refused("invalid_setting") as refusal:
        notices.check_settings()
    assert "PLANGATE_PUBLIC_URL" in refusal.value.message
