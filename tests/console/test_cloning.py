from plangate.plans import lifecycle
from plangate.plans.models import Plan
from plangate.review import clones, gate
from plangate.runs import control
from tests.console.pages import form_on, hidden_field, words
from tests.support.documents import expr, plan, send
from tests.support.runs import Started

KEEP_HELP = "A step that is kept takes the recorded result of each call that is done, and makes only the others."
HALF_DONE = plan("start>pay>ship>tell", pay=send(1), ship=send(2, script=["fail"]), tell=send(3))


def clone_of(cast, plan_id, clone_id):
    return clones.clone(cast.agent, plan_id, clone_id)[0]


def test_a_clone_leads_with_what_has_happened_and_marks_each_call(cast, visitor, runner):
    first = runner.run(HALF_DONE, "node_failed").id

    page = words(visitor(cast.admin).get(clone_of(cast, first, "again").console_path))

    assert "Running this may repeat 2 earlier calls" in page
    assert "Its calls that change something: 0 reused, 1 new, 2 repeated." in page
    assert f"Keep all {KEEP_HELP} pay In {first} it completed. Keep Earlier calls that this plan may make again" in page


def test_a_kept_list_shows_the_item_that_failed_and_counts_the_rest(cast, visitor, runner):
    each = {"items": [1, 2, 3, 4, 5], "max_items": 5, "max_parallel": 1}
    pay = send(expr("item * 1111"), [expr("'fail' if item == 3 else 'ok'")], for_each=each)
    clones.keep_results(
        cast.agent, clone_of(cast, runner.run(plan("start>pay", pay=pay), "node_failed").id, "again").pk
    )

    page = words(visitor(cast.admin).get("/plans/again/"))

    assert "2 reused, 2 new, 1 repeated." in page
    listed = page[page.index("may make again") : page.index("not made again without asking")]
    assert ("3333" in listed, "Failed" in listed, "2222" in listed) == (True, True, False)


def test_the_input_form_of_a_clone_begins_with_the_input_of_its_parent(cast, visitor, runner):
    fields = {"customer": {"type": "integer"}, "note": {"type": "string"}, "lines": {"type": "string"}}
    first = runner.run(plan("start>a", fields=fields), customer=4, note="For <Zoë>", lines="a\r\nb").id
    lifecycle.freeze(cast.agent, clone_of(cast, first, "again").pk)

    filled = visitor(cast.approver).get("/plans/again/").context["inputs"]

    assert {field.name: field.typed for field in filled} == {"customer": "4", "note": "For <Zoë>", "lines": ""}


def test_a_double_click_on_keep_is_one_edit_and_shows_no_error(cast, visitor, runner):
    clone, admin = clone_of(cast, runner.run(HALF_DONE, "node_failed").id, "again"), visitor(cast.admin)

    form = form_on(admin.get("/plans/again/"), "keep")

    answers = [admin.post("/plans/again/", form) for _ in range(2)]

    assert [answer.status_code for answer in answers] == [302, 302]
    assert Plan.objects.get(pk="again").revision == clone.revision + 1
    assert "It may repeat the effect of ship." in words(admin.get("/plans/again/"))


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
