from datetime import timedelta

import time_machine
from django.utils import timezone

from plangate.accounts import services
from plangate.plans import editing, lifecycle
from plangate.review import clones, gate
from plangate.runs import control
from tests.console.pages import AMOUNT, asks_for, form_on, refund, words
from tests.support.api import Api, ok
from tests.support.documents import expr, plan, send
from tests.support.plans import approved, frozen, tool_upgraded
from tests.support.runs import Started


def test_an_inputs_hint_names_the_guard_that_it_goes_to(cast, visitor):
    document = asks_for({"type": "integer"})
    document["nodes"]["pay"]["guards"]["cents"] = AMOUNT

    page = words(visitor(cast.approver).get(frozen(cast, document).console_path))

    assert "It may be any whole number, however large, but pay takes only a whole number from 1 to 5,000." in page


def test_a_tool_that_has_changed_since_the_freeze_is_an_issue(cast, visitor):
    waiting, ready = frozen(cast, refund()), approved(cast, refund())

    with tool_upgraded("test.charge"):
        pages = [words(visitor(cast.approver).get(each.console_path)) for each in (waiting, ready)]
        issues = ok(Api(cast.agent).get(f"/plans/{waiting.pk}"))["issues"]

    assert all("test.charge has changed since the freeze" in page and "No issues" not in page for page in pages)
    assert "It can be started" not in pages[1]
    assert [(issue["code"], issue["node"]) for issue in issues] == [("tool_changed", "pay")]


def test_an_approval_that_no_longer_holds_is_not_offered_for_a_start(cast, visitor):
    ready = approved(cast, refund())
    services.deactivate(cast.admin, cast.approver)

    page = words(visitor(cast.admin).get(ready.console_path))

    assert "It can't be started: approver can no longer approve." in page
    assert "It can be started" not in page


def test_a_failed_run_leads_to_the_clone_that_finished_its_work(cast, visitor, runner):
    failed, admin = runner.run(plan("start>a", a=send(script=["fail"])), "node_failed").id, visitor(cast.admin)
    clones.clone(cast.agent, failed, "again")
    assert "Clone again Draft" in words(admin.get(f"/plans/{failed}/run/"))
    editing.replace_document(cast.agent, "again", plan("start>a", a=send()))
    gate.approve(cast.approver, "again", lifecycle.freeze(cast.agent, "again").digest, acknowledge_repeats=True)
    control.start(cast.agent, "again", {})
    Started(runner, "again").ends()

    page = admin.get(f"/plans/{failed}/run/")

    assert "Its work went on in a clone. Clone again Completed" in words(page)
    assert ('href="/plans/again/run/"' in page.text, "clone the plan" in page.text) == (True, False)


def test_the_answer_form_says_what_later_steps_read(cast, visitor, runner):
    doubtful = {"pay": send(script=["unknown"]), "alone": send(script=["unknown"])}
    run = runner.run(plan("start>pay>tell start>alone", tell=send(expr("pay.id")), **doubtful), "indeterminate_call")

    alone, pay = sorted(words(visitor(cast.admin).get(f"/plans/{run.id}/run/")).split("Did ")[1:3])

    assert "No later step reads it, so null will do." in alone
    assert "It is read by tell, so it needs id." in pay
    assert "so null will do" not in pay


def test_an_author_who_may_not_resume_is_told_who_may(cast, visitor):
    ready = approved(cast, refund(), cast.author)
    control.start(cast.author, ready.pk, {})
    control.abort(cast.author, ready.pk)
    assert 'value="resume"' in visitor(cast.author).get(ready.run_path).text

    with time_machine.travel(timezone.now() + timedelta(days=8)):
        page = visitor(cast.author).get(ready.run_path)

    assert ("Ask an approver or an admin to resume it" in words(page), 'value="resume"' in page.text) == (True, False)


def test_an_owner_reads_their_agents_plans_and_changes_none(cast, visitor):
    agent, _ = services.add_agent(cast.admin, "helper", cast.author)
    theirs, others, owner = frozen(cast, refund(), agent), frozen(cast, refund()), visitor(cast.author)

    assert [each.pk in words(owner.get("/")) for each in (theirs, others)] == [True, False]
    assert [owner.get(each.console_path).status_code for each in (theirs, others)] == [200, 404]
    assert Api(cast.author).post(f"/plans/{theirs.pk}/unfreeze").status_code == 403


def test_a_resume_that_meets_a_changed_tool_names_it(cast, visitor, runner):
    run, admin = runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call"), visitor(cast.admin)
    control.resolve(cast.admin, run.id, run.history.indeterminate()[0].id, "did_not_happen", "The ledger")
    path = f"/plans/{run.id}/run/"
    form = form_on(admin.get(path), "resume")

    with tool_upgraded("test.send"):
        page = words(admin.post(path, form, follow=True))

    assert "The run was not resumed, and nothing was called. The tool test.send has changed" in page
    assert "It can go on once an operator has restored the tool." in page


def test_back_to_the_editor_of_a_frozen_plan_reports_no_failure(cast, visitor):
    path = f"{frozen(cast, refund(), cast.author).console_path}edit/"
    assert "This plan is frozen" in words(visitor(cast.author).get(path), 409)
