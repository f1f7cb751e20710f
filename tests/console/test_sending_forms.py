"""What the server does with a form that comes twice, too late, or after its session."""

import html
import re
from functools import partial

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from plangate.plans import editing
from plangate.plans.models import Plan
from plangate.plans.selectors import decisions
from plangate.review import gate
from plangate.runs import control
from tests.console.pages import asks_for, form_on, refund, typed, words
from tests.console.test_writing import YAML, typed_text
from tests.support.documents import plan, send
from tests.support.plans import drafted, frozen
from tests.support.races import together
from tests.support.runs import Started


def double_click(visitor, account, path, action, at_once, **fields):
    """The pages that the two clicks lead to."""
    clients = [visitor(account), visitor(account)]
    form = form_on(clients[0].get(path), action) | fields
    clicks = [partial(client.post, path, form) for client in clients]
    answers = together(*clicks) if at_once else [click() for click in clicks]
    assert [answer.status_code for answer in answers] == [302, 302]
    return [words(client.get(answer.url)) for client, answer in zip(clients, answers, strict=True)]


@pytest.mark.parametrize("at_once", [False, True])
def test_a_double_click_on_save_and_freeze_succeeds(cast, visitor, at_once):
    draft = drafted(cast, refund(), cast.author)

    pages = double_click(visitor, cast.author, f"{draft.console_path}edit/", "freeze", at_once, source=YAML)

    assert [page.count("Frozen. It now waits for review.") for page in pages] == [1, 1]
    assert Plan.objects.get().revision == 2


@pytest.mark.parametrize("at_once", [False, True])
def test_a_double_click_answers_once_and_resumes_once(cast, visitor, runner, at_once):
    run = runner.run(plan("start>a", a=send(script=["unknown"])), "indeterminate_call")
    path = f"/plans/{run.id}/run/"

    double_click(visitor, cast.admin, path, "answer", at_once, verdict="did_not_happen", reason="Not in the ledger")
    double_click(visitor, cast.admin, path, "resume", at_once)

    assert (len(run.ends().events("call_resolved")), len(run.events("run_resumed"))) == (1, 1)


def test_a_new_plan_whose_answer_was_lost_is_made_twice_only_on_purpose(cast, visitor):
    author = visitor(cast.author)
    spare_id = form_on(author.get("/new/"), "save")["seen"]

    def save(text, seen=spare_id):
        return author.post("/new/", form_on(author.get("/new/"), "save") | {"source": text, "seen": seen})

    assert save(YAML).url == save(YAML).url
    refusal = save("title: Another")
    assert (f"saved before, with another text, as {spare_id}" in words(refusal, 409), Plan.objects.count()) == (True, 1)
    save("title: Another", form_on(refusal, "save")["seen"])
    assert Plan.objects.count() == 2


def test_one_browser_that_gets_both_answers_is_told_once(cast, visitor):
    draft, author = drafted(cast, refund(), cast.author), visitor(cast.author)
    form = form_on(author.get(draft.console_path), "freeze")
    for _ in range(2):
        author.post(draft.console_path, form)
    assert words(author.get(draft.console_path)).count("Frozen. It now waits") == 1


@pytest.mark.parametrize("at_once", [False, True])
def test_of_two_tabs_with_different_inputs_one_runs_and_the_other_is_told(cast, visitor, runner, at_once):
    waiting, tabs = frozen(cast, asks_for()), {cents: visitor(cast.approver) for cents in ("100", "200")}
    path = waiting.console_path
    clicks = [
        partial(tab.post, path, form_on(tab.get(path), "approve_and_run") | typed(cents=cents))
        for cents, tab in tabs.items()
    ]

    answers = dict(zip(tabs, together(*clicks) if at_once else [click() for click in clicks], strict=True))

    won, lost = sorted(answers, key=lambda cents: answers[cents].status_code)
    assert Started(runner, waiting.pk).ends().got("pay") == [int(won)]
    assert f"What you typed was not recorded cents {lost}" in words(answers[lost], 409)
    assert f"Input that approver fixed for the run: cents {won}" in words(answers[lost], 409)


def test_plain_approve_fixes_what_was_typed_and_leaves_the_rest_open(cast, visitor, runner):
    document = asks_for({"type": "integer", "default": 5000})
    document["nodes"]["start"]["fields"]["note"] = {"type": "string"}
    waiting, approver = frozen(cast, document), visitor(cast.approver)
    path = waiting.console_path

    approver.post(path, form_on(approver.get(path), "approve") | typed(cents="100", note=""))

    assert re.findall(r'name="(input-\w+)"', approver.get(path).text) == list(typed(note=""))
    control.start(cast.agent, waiting.pk, {"note": "Mine"})
    assert Started(runner, waiting.pk).ends().value("start") == {"cents": 100, "note": "Mine"}


def test_a_second_rejection_with_other_words_is_no_double_click(cast, visitor):
    waiting, approver = frozen(cast, refund()), visitor(cast.approver)
    form = form_on(approver.get(waiting.console_path), "reject")
    approver.post(waiting.console_path, form | {"comment": "Too much"})

    page = words(approver.post(waiting.console_path, form | {"comment": "And too late"}), 409)

    assert "What you typed was not recorded Comment And too late" in page


def test_a_comment_survives_an_approval_by_someone_else(cast, visitor):
    waiting, approver = frozen(cast, refund()), visitor(cast.approver)
    form = form_on(approver.get(waiting.console_path), "reject") | {"comment": "The wrong order"}
    gate.approve(cast.second_approver, waiting.pk, waiting.digest)
    assert "Comment The wrong order" in words(approver.post(waiting.console_path, form), 409)


@pytest.mark.parametrize("ending", ["signed out", "signed in again"])
def test_a_form_from_an_ended_session_comes_back_and_can_be_sent(cast, visitor, ending):
    waiting, approver = frozen(cast, refund()), visitor(cast.approver, enforce_csrf_checks=True)
    path = waiting.console_path
    form = form_on(approver.get(path), "reject") | {"comment": "The wrong order"}
    if ending == "signed out":
        approver.cookies.pop("sessionid")
    else:
        approver.cookies["csrftoken"] = "n" * 32

    back = approver.post(path, form).url
    if ending == "signed out":
        assert approver.get(back).url == f"/accounts/login/?next={path}%3Funsent"
        approver.force_login(cast.approver)
    page = approver.get(back)

    assert "Your session had ended, so nothing was changed." in words(page)
    comment = html.unescape(re.search(r'name="comment".*?\n(.*?)</textarea>', page.text)[1])
    approver.post(path, form_on(page, "reject") | {"comment": comment})
    assert decisions(Plan.objects.get())[-1].comment == "The wrong order"


def test_one_persons_form_is_neither_sent_as_another_nor_shown_to_them(cast, visitor):
    waiting, browser = frozen(cast, refund()), visitor(cast.approver)
    form = form_on(browser.get(waiting.console_path), "approve") | {"comment": "A private thought"}
    browser.logout()
    back = browser.post(waiting.console_path, form).url
    browser.force_login(cast.second_approver)

    pages = [words(browser.get(back)), words(browser.post(waiting.console_path, form), 403)]

    assert ["A private thought" in page for page in pages] == [False, False]
    assert "so it changed nothing" in pages[0]
    assert Plan.objects.get().state == "reviewable"


@pytest.mark.parametrize(
    ("text", "fields"), [(YAML, {"id": "Bad Id"}), (YAML.replace("  a:", "\ta:"), {}), (YAML, {"id": "taken"})]
)
def test_a_refused_file_takes_its_place_in_the_box(cast, visitor, text, fields):
    drafted(cast, refund(), plan_id="taken")
    file = SimpleUploadedFile("plan.yaml", text.encode("utf-16"))

    refusal = visitor(cast.author).post("/new/", {"do": "freeze", "source": "title: Old", "file": file} | fields)

    assert (refusal.status_code in (409, 422), typed_text(refusal)) == (True, text)


def test_a_file_that_meets_a_conflict_is_what_overwrites(cast, visitor):
    draft, author = drafted(cast, refund(100), cast.author), visitor(cast.author)
    form = form_on(author.get(f"{draft.console_path}edit/"), "save") | {"source": "title: Old"}
    editing.replace_document(cast.admin, draft.pk, refund(200))

    refusal = author.post(f"{draft.console_path}edit/", form | {"file": SimpleUploadedFile("p.yaml", YAML.encode())})

    assert ("→ Größe" in words(refusal, 409), typed_text(refusal)) == (True, YAML)


@pytest.mark.parametrize("content", [YAML.encode("latin-1"), b"title: 'a\0b'"])
def test_a_file_that_the_box_cannot_hold_leaves_the_box_alone(cast, visitor, content):
    form = {"do": "save", "source": "title: Typed", "file": SimpleUploadedFile("plan.yaml", content)}

    refusal = visitor(cast.author).post("/new/", form)

    assert ("The file was not loaded. Line 1" in words(refusal, 422), typed_text(refusal)) == (True, "title: Typed")


@pytest.mark.parametrize(
    ("encoding", "said", "in_the_box"),
    [("utf-8", "Your session had ended", YAML), ("latin-1", "The file was not loaded", "title: Typed")],
)
def test_a_file_from_an_ended_session_comes_back_in_the_box(cast, visitor, encoding, said, in_the_box):
    author = visitor(cast.author)
    form = form_on(author.get("/new/"), "save") | {"source": "title: Typed"}
    author.logout()
    back = author.post("/new/", form | {"file": SimpleUploadedFile("plan.yaml", YAML.encode(encoding))}).url
    author.force_login(cast.author)

    page = author.get(back)

    assert (said in words(page), typed_text(page)) == (True, in_the_box)


def test_the_editor_shows_the_stored_plan_in_place_of_another_persons_text(cast, visitor):
    path, browser = f"{drafted(cast, refund(), cast.author).console_path}edit/", visitor(cast.author)
    opened = browser.get(path)
    browser.force_login(cast.admin)

    refusal = browser.post(path, form_on(opened, "save") | {"source": YAML})

    assert "filled in by someone else" in words(refusal, 403)
    assert (typed_text(refusal), form_on(refusal, "save")["seen"]) == (typed_text(opened), "1")


def test_a_comment_on_a_second_vote_is_not_dropped_in_silence(cast, visitor, configure):
    configure("[policy]\napprovals = 2")
    waiting, approver = frozen(cast, refund()), visitor(cast.approver)
    form = form_on(approver.get(waiting.console_path), "approve") | {"comment": "Check the address"}
    gate.approve(cast.approver, waiting.pk, waiting.digest)

    page = words(approver.post(waiting.console_path, form), 409)

    assert ("this comment was not recorded" in page, "Check the address" in page) == (True, True)
