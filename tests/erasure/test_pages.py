"""The console's way from a search to a tombstone."""

import base64
import pickle

import pytest
from django.contrib.sessions.models import Session
from django.core.cache import cache
from django.db import connection

from plangate.plans.models import Plan
from plangate.review import clones
from tests.audit.pages import browser
from tests.console.pages import form_on, hidden_field, words
from tests.erasure.traces import ADDRESS, REASON, erase, looked_up, personal, tables_holding, tombstone_of
from tests.support.documents import plan, send
from tests.support.plans import drafted, refused

PERSONAL = plan("start>a", title="A <b>letter</b>", a=send(f"<i>{ADDRESS}"))


@pytest.fixture
def admin(cast, client):
    client.force_login(cast.admin)
    return client


def second_question(admin, path):
    return admin.get(path, {"seen": hidden_field(admin.get(path), "seen"), "reason": REASON})


def test_an_admin_finds_a_plan_sees_what_will_go_and_is_asked_twice(runner, cast, admin):
    run = runner.run(PERSONAL)
    clone, _ = clones.clone(cast.agent, run.id)
    path, found = f"/plans/{run.id}/erase/", admin.get("/search/", {"mentions": ADDRESS.upper()})
    assert ("2 plans" in words(found), path in found.text, "<i>" in found.text) == (True, True, False)
    first = admin.get(path)
    assert all(text in words(first) for text in (clone.pk, "4 records, 1 call", "A <b>letter</b>"))
    assert 'value="erase"' not in first.text

    form = form_on(second_question(admin, path), "erase")
    assert "Nothing was erased" in words(admin.post(path, form), 422)
    gone = admin.post(path, form | {"sure": "on"}, follow=True)
    assert all(text in words(gone, 410) for text in (REASON, clone.pk, "By approver", tombstone_of(run.id).head))
    assert admin.get(f"/plans/{run.id}/tombstone/").text == Plan.objects.get(pk=run.id).tombstone.text
    assert "No plan or look-up was found" in words(admin.get("/search/", {"mentions": ADDRESS}))
    assert run.id in words(admin.get("/search/erasures/"))


def test_nothing_is_erased_if_the_family_changed_after_either_question(cast, admin):
    path = f"{(draft := drafted(cast, PERSONAL)).console_path}erase/"
    seen, form = hidden_field(admin.get(path), "seen"), form_on(second_question(admin, path), "erase")
    clone, _ = clones.clone(cast.agent, draft.pk)
    for page in (admin.get(path, {"seen": seen, "reason": REASON}), admin.post(path, form | {"sure": "on"})):
        assert all(text in page.text for text in ("The family changed", clone.pk, f'value="{REASON}"'))
        assert 'value="erase"' not in page.text
    assert not Plan.objects.filter(is_erased=True)


def test_a_look_up_is_found_and_erased_in_the_same_way(cast, admin):
    path = f"/search/lookups/{looked_up(cast).pk}/"
    assert all(path in admin.get(page, {"mentions": ADDRESS}).text for page in ("/search/", "/runs/lookups/"))
    gone = admin.post(path, form_on(second_question(admin, path), "erase") | {"sure": "on"}, follow=True)
    assert ("This look-up was erased" in words(gone), tables_holding(ADDRESS)) == (True, [])
    assert "Erased by admin" in words(admin.get("/runs/lookups/"))


def test_the_forms_and_messages_that_the_console_kept_go_too(cast, admin):
    gone, other = drafted(cast, PERSONAL), drafted(cast, plan("start>a"))
    for person, stored, text in ((cast.admin, gone, ADDRESS), (cast.author, other, "Still needed")):
        cache.set(f"unsent-{person.pk}", (f"{stored.console_path}edit/", {"source": text}, {}))
    cache.set(f"unsent-{cast.auditor.pk}", ("/calls/1/", {"plan": gone.pk, "comment": ADDRESS}, {}))
    cache.set(f"unsent-{cast.agent.pk}", (f"/routines/{gone.pk}/", {"input-0": ADDRESS}, {}))
    cache.set(f"unsent-{cast.approver.pk}", ("/new/", {"source": ADDRESS}, {}), -5)
    session = admin.session
    session["_messages"] = ADDRESS
    session.save()
    erase(cast, gone.pk)
    with connection.cursor() as cursor:
        cursor.execute("SELECT value FROM plangate_cache")
        kept = [pickle.loads(base64.b64decode(value))[1] for (value,) in cursor.fetchall()]
    assert (kept, "_messages" in Session.objects.get().get_decoded()) == ([{"source": "Still needed"}], False)
    assert admin.get("/").status_code == 200


def test_a_download_that_is_under_way_gives_nothing_of_a_plan_that_is_erased_meanwhile(runner, cast):
    gone, kept = runner.run(personal()), runner.run(plan("start>a"))
    auditor = browser(cast.auditor)
    calls = auditor.get("/runs/calls.jsonl").streaming_content
    pack = auditor.get(f"/plans/{gone.id}/evidence/").streaming_content
    assert kept.id.encode() in next(calls)
    erase(cast, gone.id)
    assert list(calls) == []
    with refused("erased"):
        list(pack)
