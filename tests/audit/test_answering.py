import pytest

from tests.audit.pages import browser, words
from tests.console.pages import form_on
from tests.support import tools
from tests.support.documents import expr, plan, send


@pytest.fixture
def admin(cast):
    return browser(cast.admin)


@pytest.fixture
def halted(runner):
    document = plan("start>a>b", a=send(9007199254740993, ["unknown", "unknown"]), b=send(expr("a")))
    return runner.run(document, "indeterminate_call")


def answer(client, run, **fields):
    form = {"frame": 2, "attempt": 1, "verdict": "happened", "value": "null", "reason": "It is in the ledger."}
    return client.post(f"/plans/{run.id}/run/", {"do": "answer", "seen": 0} | form | fields, follow=True)


def press(client, run, action):
    page = f"/plans/{run.id}/run/"
    return client.post(page, form_on(client.get(page), action), follow=True)


def test_an_admin_finds_the_run_answers_and_resumes_it(halted, admin):
    assert halted.id in words(admin.get("/attention/"))
    page = words(admin.get(f"/plans/{halted.id}/run/"))
    assert all(said in page for said in ("Did a happen?", "9007199254740993", halted.invocations[0]["key"]))
    assert "Resume" not in page
    assert "Answered, and ready to go on" in words(answer(admin, halted, value="9007199254740995"))
    press(admin, halted, "resume")
    assert halted.ends().got("b") == [9007199254740995]
    assert "admin answered that a happened It is in the ledger." in words(admin.get(f"/plans/{halted.id}/run/"))
    assert "No run needs anyone" in words(admin.get("/attention/"))


def test_an_answer_for_an_item_names_the_item(runner, admin):
    items = send(expr("item"), ["unknown"]) | {"for_each": {"items": [7], "max_items": 1}}
    run = runner.run(plan("start>a", a=items), "indeterminate_call").answer("failed")
    assert "admin answered that a[0] failed" in words(admin.get(f"/plans/{run.id}/run/"))


def test_an_answer_from_an_old_page_does_not_pass_for_a_later_attempt(halted, admin):
    halted.answer("did_not_happen").resume().ends("indeterminate_call")
    assert "Attempt 1 of frame 2 is not waiting" in words(answer(admin, halted), 409)


@pytest.mark.parametrize("slip", [{"value": ""}, {"value": "{a"}, {"value": "NaN"}, {"verdict": "x"}, {"attempt": ""}])
def test_a_slip_is_refused_and_what_was_typed_stays(halted, admin, slip):
    assert "It is in the ledger." in words(answer(admin, halted, **slip), 422)
    assert not halted.events("call_resolved")


def test_only_an_admin_is_asked(halted, cast):
    approver = browser(cast.approver)
    assert "Record the answer" not in words(approver.get(f"/plans/{halted.id}/run/"))
    assert answer(approver, halted).status_code == 403


def test_a_late_result_is_shown_and_offered_as_the_answer(runner, admin):
    run = runner.run(plan("start>a", a=send("a\u202e", gate="late-answer", timeout=0.05)), "indeterminate_call")
    tools.open_gate("late-answer")
    run.until(lambda history: history.calls[0].attempt.late_status)
    page = admin.get(f"/plans/{run.id}/run/")
    assert "The late result shows that it did" in words(page)
    answer(admin, run, value=page.context["questions"].asked[0].typed["value"])
    assert run.resume().ends().value("a") == {"value": "a\u202e"}


def test_a_run_is_aborted_and_then_cancelled_from_its_page(runner, admin):
    run = runner.start(plan("start>a>b", a=send(gate="aborted-here"))).reaches("a")
    assert "Stopping" in words(press(admin, run, "abort"))
    tools.open_gate("aborted-here")
    assert "Resume" in words(admin.get(f"/plans/{run.ends('turn_abort').id}/run/"))
    page = words(press(admin, run, "cancel"))
    assert "admin cancelled it" in page
    assert ("Clone" in page, "Resume" in page) == (True, False)
