from plangate.plans import lifecycle
from plangate.plans.models import Plan
from plangate.review import clones, gate
from plangate.runs import control
from tests.console.pages import form_on, hidden_field, words
from tests.support.documents import plan, send
from tests.support.runs import Started

HALF_DONE = plan("start>pay>ship>tell", pay=send(1), ship=send(2, script=["fail"]), tell=send(3))


def clone_of(cast, plan_id, clone_id):
    return clones.clone(cast.agent, plan_id, clone_id)[0]


def test_a_clone_leads_with_what_has_happened_and_marks_each_call(cast, visitor, runner):
    first = runner.run(HALF_DONE, "node_failed").id

    page = words(visitor(cast.admin).get(clone_of(cast, first, "again").console_path))

    assert page.index("Running this repeats what has already happened") < page.index("What this will do")
    assert f"Already completed in {first}: start and pay." in page
    assert f"Repeat pay calls test.send In {first} it completed. Keep this result" in page
    assert f"Repeat ship calls test.send In {first} it failed, but may still have had its effect. New tell" in page


def test_a_double_click_on_keep_is_one_edit_and_shows_no_error(cast, visitor, runner):
    clone, admin = clone_of(cast, runner.run(HALF_DONE, "node_failed").id, "again"), visitor(cast.admin)

    form = form_on(admin.get("/plans/again/"), "keep")

    answers = [admin.post("/plans/again/", form) for _ in range(2)]

    assert [answer.status_code for answer in answers] == [302, 302]
    assert Plan.objects.get(pk="again").revision == clone.revision + 1
    assert "This plan would repeat the effect of ship." in words(admin.get("/plans/again/"))


def test_an_approver_is_asked_again_if_the_family_has_done_more_since_the_page_was_shown(cast, visitor, runner):
    first, approver = runner.run(HALF_DONE, "node_failed").id, visitor(cast.approver)
    _, other = (lifecycle.freeze(cast.agent, clone_of(cast, first, name).pk) for name in ("mine", "other"))
    page = approver.get("/plans/mine/")
    form = form_on(page, "approve") | {"acknowledge": hidden_field(page, "acknowledge")}
    gate.approve(cast.second_approver, "other", other.digest, acknowledge_repeats=True)
    control.start(cast.agent, "other", {})
    Started(runner, "other").ends("node_failed")

    asked_again = approver.post("/plans/mine/", form)

    assert "repeats calls that you have not accepted" in words(asked_again, 409)
    approver.post("/plans/mine/", form | {"acknowledge": hidden_field(asked_again, "acknowledge")})
    assert Plan.objects.get(pk="mine").state == "executable"


def test_the_family_page_puts_each_clone_under_its_parent(cast, visitor, runner):
    first = runner.run(HALF_DONE, "node_failed").id
    for parent, name in ((first, "elder"), (first, "younger"), ("elder", "grandchild")):
        clone_of(cast, parent, name)

    page = words(visitor(cast.auditor).get("/plans/younger/family/"))

    assert page.index("the original") < page.index("grandchild · cloned from elder") < page.index("This plan younger")
