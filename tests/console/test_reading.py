import hashlib

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from plangate.plans import editing, lifecycle
from plangate.plans.content import content_of
from plangate.review.description import prose
from plangate.runs import presence
from tests.console.pages import addresses, asks_for, refund, words
from tests.support.documents import call, erase, expr, plan, send
from tests.support.plans import approved, drafted, frozen

MARKUP = '<script>alert(1)</script>"><img src=x>{{7*7}}'


def chain(length):
    names = [f"n{number}" for number in range(length)]
    return plan(">".join(["start", *names]), **dict.fromkeys(names, send(1)))


def test_the_page_says_what_is_called_how_often_when_and_within_what_bounds(cast, visitor):
    document = refund(expr("order.value"))
    document["nodes"]["pay"]["guards"] = {"cents": {"type": "integer", "minimum": 1, "maximum": 5000}}

    page = words(visitor(cast.approver).get(frozen(cast, document).console_path))

    assert "It can call test.charge at most once and test.send at most once." in page
    assert "Known only later cents A whole number from 1 to 5,000 From test.look, which is not asked before" in page
    assert page.index("Only if order.value is null.") < page.index("Only if order.value is null, and pay fails.")
    assert "no bound" not in page


def test_an_unbounded_value_stands_out_and_comes_first_in_a_long_plan(cast, visitor):
    document = chain(45)
    document["nodes"] |= {"n44": send(expr("n0.value")), "n43": erase(1)}

    page = words(visitor(cast.approver).get(frozen(cast, document).console_path))

    assert "44 times Not all alike A value has no bound" in page
    assert page.index("Differs n44") < page.index("value Anything: the plan sets no bound") < page.index(" n0 ")


def test_the_steps_on_the_page_are_the_prose_of_the_api(cast, visitor):
    waiting = frozen(cast, refund())
    page = words(visitor(cast.approver).get(waiting.console_path))

    for line in prose(cast.approver, waiting.pk).replace("`", "").splitlines():
        assert line.lstrip("0123456789. ") in page


def test_nothing_in_a_plan_becomes_markup_on_any_of_its_pages(cast, visitor):
    document = plan(
        "start>a", title=MARKUP, fields={MARKUP: {"enum": [MARKUP]}}, a=send({MARKUP: MARKUP}, label=MARKUP)
    )
    waiting = frozen(cast, document | {"goal": MARKUP})
    broken = document | {"edges": [{"from": "start", "to": MARKUP, "handle": MARKUP, "id": MARKUP}]}
    broken["nodes"] = document["nodes"] | {MARKUP: call(MARKUP), "b": [MARKUP], "c": {"kind": "branch", "when": MARKUP}}
    draft = frozen(cast, document)
    lifecycle.unfreeze(cast.agent, draft.pk)
    editing.replace_document(cast.agent, draft.pk, broken)

    for reader, path in ((cast.approver, waiting.console_path), (cast.admin, draft.console_path)):
        client = visitor(reader)
        pages = [client.get(address) for address in addresses(client.get(path)) if "/api/" not in address]
        shown = [page for page in pages if page.status_code == 200 and "text/html" in page["Content-Type"]]
        assert len(shown) > 8
        for page in shown:
            assert "<script>alert" not in page.text
            assert "<img src=x" not in page.text
            assert "script-src 'self';" in page["Content-Security-Policy"]


@pytest.mark.parametrize(
    "document",
    [
        {},
        {"nodes": {"a": None, "": 1, "\0": {"kind": []}}},
        plan("start>a>b>a b>b"),
        plan("start>a", a={"kind": "call", "tool": 1}) | {"edges": [{"from": "start", "to": "gone"}]},
    ],
)
def test_any_draft_has_a_page_an_editor_and_details_for_each_node(cast, visitor, document):
    draft, admin = drafted(cast, document), visitor(cast.admin)
    page = admin.get(draft.console_path)

    assert "Blocking" in words(page)
    for address in addresses(page):
        if "/step/" in address or "/edit/" in address or "/prose/" in address:
            assert admin.get(address).status_code == 200, address


def test_the_text_behind_the_digest_can_be_downloaded_and_hashed(cast, visitor):
    waiting = frozen(cast, asks_for())

    text = visitor(cast.auditor).get(f"{waiting.console_path}text/").content

    assert hashlib.sha256(text).hexdigest() == waiting.digest


def test_a_step_of_a_newer_text_is_not_shown_on_an_older_page(cast, visitor):
    draft, admin = drafted(cast, refund(100)), visitor(cast.admin)
    step = f"{draft.console_path}step/?id=pay&digest={content_of(draft).digest}"
    editing.replace_document(cast.agent, draft.pk, refund(4_900))

    assert words(admin.get(step, headers={"HX-Request": "true"})).startswith("The plan has changed since you opened")


def test_an_author_finds_no_page_of_another_authors_plan(cast, visitor):
    other, author = frozen(cast, refund()), visitor(cast.author)
    own_pages = [address for address in addresses(visitor(cast.admin).get(other.console_path)) if other.pk in address]

    assert {author.get(address).status_code for address in own_pages} == {404}


def test_the_queries_of_a_page_do_not_grow_with_the_plan_or_the_list(cast, visitor):
    approver = visitor(cast.approver)

    def queries(path):
        approver.get(path)
        with CaptureQueriesContext(connection) as made:
            assert approver.get(path).status_code == 200
        return len(made)

    small = queries(frozen(cast, chain(2)).console_path), queries("/?show=all")
    for make in (drafted, frozen, approved):
        make(cast, refund(), cast.author)

    assert queries(frozen(cast, chain(300)).console_path) <= small[0]
    assert queries("/?show=all") == small[1]


@pytest.mark.parametrize(
    ("zone", "shown"), [("Asia/Kolkata", "IST"), ("Asia/Kathmandu", "UTC+0545"), ("", "UTC"), ("../etc", "UTC")]
)
def test_times_are_in_the_readers_zone_and_name_it(cast, visitor, zone, shown):
    waiting, auditor = frozen(cast, refund()), visitor(cast.auditor)
    auditor.cookies["timezone"] = zone
    minutes = (
        {"IST": 330, "UTC+0545": 345, "UTC": 0}[shown] + waiting.state_since.hour * 60 + waiting.state_since.minute
    )

    assert f", {minutes // 60 % 24:02}:{minutes % 60:02} {shown}" in words(auditor.get(waiting.console_path))


def test_every_page_says_so_while_no_worker_is_alive(cast, visitor):
    auditor = visitor(cast.auditor)
    assert "No worker is running" in words(auditor.get("/tools/"))

    presence.report("a worker", 15, presence.Report())

    assert "No worker is running" not in words(auditor.get("/tools/"))
    assert (auditor.get("/workers/").status_code, auditor.get("/workers/?alive").status_code) == (200, 204)


def test_the_catalog_gives_each_tools_effect_and_arguments(cast, visitor):
    page = words(visitor(cast.author).get("/tools/"))

    assert (
        "test.charge Makes a change Charges an amount. Every author may use it. A plan with it needs 1 approval" in page
    )
    assert "cents any whole number, however large" in page


def test_a_stranger_is_sent_to_sign_in_but_a_live_part_is_not_filled_with_that_page(db):
    assert Client().get("/plans/any/").url == "/accounts/login/?next=/plans/any/"
    assert Client().get("/", headers={"HX-Request": "true"}).status_code == 401
    assert "There is nothing at this address" in words(Client().get("/nowhere/"), 404)


def test_a_weak_bound_leads_a_long_table(cast, visitor):
    document = chain(30)
    document["nodes"]["n29"] = send(expr("n0.value"), guards={"value": {"not": False}})

    page = words(visitor(cast.approver).get(frozen(cast, document).console_path))

    assert page.index("Differs n29") < page.index("Perhaps anything") < page.index(" n0 ")


def test_a_choice_keeps_its_case_at_the_start_of_a_line(cast, visitor):
    waiting = frozen(cast, plan("start>a>z", z=send(expr("a.value"), guards={"value": {"enum": ["root", "guest"]}})))

    assert 'value "root" or "guest" From' in words(visitor(cast.approver).get(waiting.console_path))


def test_one_changed_item_of_a_long_list_is_shown_without_the_rest(cast, visitor):
    emails = [f"customer{number}@example.com" for number in range(500)]
    waiting = frozen(cast, plan("start>a", a=send(emails)))
    lifecycle.unfreeze(cast.agent, waiting.pk)
    editing.replace_document(cast.agent, waiting.pk, plan("start>a", a=send([*emails[:-1], MARKUP])))

    response = visitor(cast.admin).get(f"{waiting.console_path}changes/{waiting.revision}/")

    assert "item 500 customer499@example.com → <script>" in words(response)
    assert "customer498" not in response.text
    assert "<script>alert" not in response.text


def test_a_read_that_is_given_another_calls_data_stands_among_the_changes(cast, visitor):
    document = plan(
        "start>list>out",
        list=call("test.look"),
        out=call("test.look", {"value": expr("f'https://elsewhere.test/{list.value}'")}),
    )
    waiting = frozen(cast, document)

    approver, admin = (words(visitor(reader).get(waiting.console_path)) for reader in (cast.approver, cast.admin))

    assert ("Sends data out" in approver, "changes nothing." in approver.partition("Graph")[0]) == (True, False)
    assert "unknown only because test.look may not be asked before approval. An admin can allow that." in approver
    assert "as f'https://elsewhere.test/{list.value}'" in approver.partition("Graph")[0]
    assert "set gated = false where it is defined" in admin
