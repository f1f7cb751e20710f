from datetime import UTC, datetime

import pytest

from plangate.common.jsontext import encode
from plangate.runs.models import Lookup
from tests.audit.pages import browser, words
from tests.support.browser import accessibility_faults
from tests.support.documents import plan
from tests.support.plans import drafted


@pytest.fixture
def recorded(cast):
    def record(account, day, tool, args, **more):
        at = datetime(2030, 1, day, 12, tzinfo=UTC)
        Lookup.objects.create(account=account, at=at, tool=tool, args=encode(args).decode(), **more)

    draft = drafted(cast, plan("start>a"), plan_id="refund-7")
    record(cast.owned_agent, 1, "shop.get_order", {"id": 1024}, plan=draft, status="ok", result_sha256="ab" * 32)
    record(cast.author, 2, "crm.find", {"name": 'Ada "<b>" Lovelace'}, status="failed")
    record(cast.author, 3, "small", {"prompt": "Write.", "args": {}})


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({}, ["small", "crm.find", "shop.get_order"]),
        ({"tool": "ORDER"}, ["shop.get_order"]),
        ({"person": '"author"'}, ["small", "crm.find"]),
        ({"person": "author_approver"}, ["shop.get_order"]),
        ({"text": "1024"}, ["shop.get_order"]),
        ({"text": 'ada "<b>"'}, ["crm.find"]),
        ({"text": "ab" * 32}, ["shop.get_order"]),
        ({"text": "refund-7"}, ["shop.get_order"]),
        ({"text": "%"}, []),
        ({"since": "2030-01-02", "until": "2030-01-02"}, ["crm.find"]),
    ],
)
def test_an_auditor_finds_look_ups(cast, recorded, query, found):
    assert [lookup.tool for lookup, _ in browser(cast.auditor).get("/runs/lookups/", query).context["rows"]] == found


def test_the_page_says_who_what_and_how_it_ended(cast, recorded):
    auditor = browser(cast.auditor)
    page = auditor.get("/runs/lookups/")
    for said in ("crm.find Failed For author", "small No answer recorded", "in a preview of refund-7", "ab" * 32):
        assert said in words(page)
    assert "&lt;b&gt;" in page.text
    assert auditor.get("/runs/lookups/", {"text": "\0"}).status_code == 422
    assert ["/runs/lookups/" in each.get("/runs/").text for each in (auditor, browser(cast.approver))] == [True, False]


@pytest.mark.one_database
def test_the_page_is_accessible_on_a_phone(cast, recorded, site, new_page):
    page = new_page(base_url=site.url, viewport={"width": 375, "height": 700})
    site.sign_in(page.context, cast.auditor)
    page.goto("/runs/lookups/")
    assert accessibility_faults(page) == []
