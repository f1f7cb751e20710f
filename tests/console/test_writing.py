import html
import json
import re
from unittest import mock

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from plangate.console.plans import editor
from plangate.plans import editing
from plangate.plans.content import content_of
from plangate.plans.models import Plan
from tests.console.pages import form_on, hidden_field, refund, words
from tests.support.documents import plan
from tests.support.plans import drafted, frozen

YAML = """\
title: Größe
nodes:
  start: {kind: entry}
  a: {kind: call, tool: test.send, args: {value: no}}  # stays text
edges:
  - {from: start, to: a}
"""


def typed_text(response):
    return html.unescape(re.search(r'<textarea id="source"[^>]*>\n(.*?)</textarea>', response.text, re.DOTALL)[1])


def stored(plan_id):
    return content_of(Plan.objects.get(pk=plan_id)).document


@pytest.mark.parametrize(("paths", "is_sound"), [("start>a", True), ("start>a b>c", False)])
def test_opening_a_draft_reads_its_yaml_back_only_to_place_issues(cast, visitor, paths, is_sound):
    draft = drafted(cast, plan(paths), cast.author)
    with mock.patch.object(editor, "read_document", wraps=editor.read_document) as read:
        page = visitor(cast.author).get(f"/plans/{draft.pk}/edit/")
    assert ("Nothing blocks a freeze" in page.text, read.called) == (is_sound, not is_sound)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_gives_the_same_plan(cast, visitor, encoding):
    file = SimpleUploadedFile("PLAN.YAML", YAML.replace("\n", "\r\n").encode(encoding))

    assert visitor(cast.author).post("/new/", {"do": "save", "id": "up", "file": file}).url == "/plans/up/"

    assert (stored("up").title, stored("up").nodes["a"]["args"]) == ("Größe", {"value": "no"})


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (YAML + "title: Again\n", "Line 7"),
        (YAML.replace("  a:", "\ta:"), "Line 4"),
        ("nodes: []", "Line 1"),
        ("", "empty"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_line_and_the_text_is_kept(cast, visitor, source, said):
    answer = visitor(cast.author).post("/new/", {"do": "save", "source": source})

    assert said in words(answer, 422)
    assert typed_text(answer) == source
    assert not Plan.objects.exists()


def test_a_double_click_makes_one_plan_and_freezes_it_once(cast, visitor):
    author = visitor(cast.author)
    form = form_on(author.get("/new/"), "freeze") | {"source": YAML}

    assert len({author.post("/new/", form).url for _ in range(2)}) == 1
    assert Plan.objects.get().state == "reviewable"


def test_saving_and_freezing_a_faulty_plan_keeps_the_draft_and_shows_its_issues(cast, visitor):
    answer = visitor(cast.author).post(
        "/new/", {"do": "freeze", "source": YAML.replace("test.send", "test.sent")}, follow=True
    )

    assert re.search("Saved as a draft, but not frozen.* Did you mean test.send", words(answer))
    assert Plan.objects.get().state == "editable"


def test_saving_what_the_editor_shows_changes_nothing(cast, visitor):
    document = refund(9007199254740993, title="a\u202eb\r\0", limits={"max_steps": 5}) | {"goal": "One\ntwo"}
    document["edges"][0]["id"] = "first"
    draft, admin = drafted(cast, document), visitor(cast.admin)
    editor = admin.get(f"{draft.console_path}edit/")

    admin.post(
        f"{draft.console_path}edit/", form_on(editor, "save") | {"source": typed_text(editor).replace("\n", "\r\n")}
    )

    assert "\u202e" not in editor.text
    assert Plan.objects.get().revision == 1


def test_a_save_over_anothers_edit_is_refused_with_the_text_kept_until_it_is_meant(cast, visitor):
    draft, author = drafted(cast, refund(100), cast.author), visitor(cast.author)
    editing.replace_document(cast.admin, draft.pk, refund(200))
    form = {"do": "save", "source": json.dumps(refund(300)), "seen": 1}

    answer = author.post(f"{draft.console_path}edit/", form)

    assert "last edited by admin" in words(answer, 409)
    assert (typed_text(answer), hidden_field(answer, "seen")) == (form["source"], "1")
    assert stored(draft.pk).nodes["pay"]["args"] == {"cents": 200}
    author.post(f"{draft.console_path}edit/", form | {"seen": re.search(r'value="(\d+)">Save mine', answer.text)[1]})
    assert stored(draft.pk).nodes["pay"]["args"] == {"cents": 300}


def test_a_save_after_a_freeze_is_refused_with_the_text_kept(cast, visitor):
    waiting = frozen(cast, refund(), cast.author)

    answer = visitor(cast.author).post(f"{waiting.console_path}edit/", {"do": "save", "source": YAML, "seen": 1})

    assert "unfreeze it first" in words(answer, 409)
    assert typed_text(answer) == YAML


def test_the_editor_shows_what_the_policy_has_against_a_routine(cast, visitor):
    said = words(visitor(cast.author).post("/check/", {"source": YAML + "routine: {days: 31, runs_per_day: 1}"}))

    assert "The policy allows a routine 30 days" in said
    assert "Nothing blocks a freeze" not in said


def test_only_authors_get_the_editor(cast, visitor):
    approver = visitor(cast.approver)

    assert (approver.get("/new/").status_code, approver.post("/check/", {"source": YAML}).status_code) == (403, 403)
