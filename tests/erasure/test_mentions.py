"""Finding the plans that hold a text."""

import json
import unicodedata

import pytest

from plangate.audit import mentions
from plangate.audit.phrase import Phrase
from plangate.plans import editing
from plangate.plans.models import Plan, PlanRecord
from plangate.review import gate
from plangate.runs.artifacts.storage import persist
from plangate.runs.executor import results
from plangate.runs.models import Lookup
from plangate.toolkit import Artifact
from tests.erasure.traces import looked_up
from tests.support.api import Api, error, ok
from tests.support.documents import call, expr, look, plan, send
from tests.support.plans import drafted, frozen

AWKWARD = [
    'the "Old Mill"',
    "C:\\new\\table",
    "1 Main St\nSpringfield",
    "Jürgen Müller",
    "Herr Weiß",
    "Дмитрий",
    "ΟΔΥΣΣΕΑΣ",
    "山田太郎",
    "é",
    "😀",
    "nul\0here",
    "100%_sure",
    "a/b<c>",
]


def found(cast, text, **query):
    return [each["id"] for each in ok(Api(cast.auditor).get("/plans", mentions=text, **query))["items"]]


def test_a_text_is_found_in_any_case_and_however_it_was_escaped(cast):
    def as_php_writes(text):
        return json.dumps({"body": text}).replace("/", "\\/").replace("<", "\\u003c")

    drafted(cast, plan("start>a", a=send("Nothing of the kind, and 100 times sure, c:/old")))
    holding = {
        text: {drafted(cast, plan("start>a", a=send(value))).pk for value in (f"To {text}.", as_php_writes(text))}
        for text in AWKWARD
    }
    for text, plans in holding.items():
        assert [set(found(cast, asked)) for asked in (text, text.upper(), text.lower())] == [plans] * 3, text


@pytest.mark.parametrize(
    "spellings",
    [
        ("Y\u0131lmaz", "YILMAZ"),
        ("İpek", "ipek", "İpek".lower()),
        ("Iş\u0131k", "IŞIK"),
        *((name, unicodedata.normalize("NFD", name)) for name in ("Zoë", "김민수", "Йосиф")),
    ],
)
def test_each_spelling_of_a_name_finds_the_others(cast, spellings):
    plans = {drafted(cast, plan("start>a", a=send(name))).pk for name in spellings}
    assert [set(found(cast, name)) for name in spellings] == [plans] * len(spellings)


def test_the_database_passes_over_rows_that_hold_only_the_letters_around_an_i(cast):
    wanted, _ = (drafted(cast, plan("start>a", a=send(name))).pk for name in ("Sid", "Sad"))
    assert set(PlanRecord.objects.filter(Phrase("Sid").may_be_in("text")).values_list("plan", flat=True)) == {wanted}


def test_it_is_found_wherever_a_plan_or_its_history_holds_it(runner, cast):
    edited = drafted(cast, plan("start>a", a=send("since-removed")))
    editing.replace_document(cast.agent, edited.pk, plan("start>a"))
    rejected = frozen(cast, plan("start>a"))
    gate.reject(cast.approver, rejected.pk, rejected.digest, "in-a-comment")
    nodes = {
        "result": look(expr("'in-a' + '-result'")),
        "large": look(expr("'x' * 1048570 + 'in-a' + '-größe-value' + 'x' * 100")),
    }
    run = runner.run(plan("start>result>large", fields={"to": {"type": "string"}}, **nodes), to="in-the-input")
    assert (found(cast, "since-removed"), found(cast, "in-a-comment")) == ([edited.pk], [rejected.pk])
    assert [found(cast, text) for text in ("in-the-input", "in-a-result", "IN-A-GRÖßE-VALUE")] == [[run.id]] * 3
    assert found(cast, "in-a-nowhere") == []


def test_an_excerpt_shows_the_field_that_holds_the_text_and_nothing_of_the_log(runner, cast):
    runner.run(plan("start>a", fields={"to": True}, a=send('Dear "Ada" of C:\\new')), to={"orders": [7, 987654321012]})
    for text, shown in {"dear": 'value: Dear "Ada" of C:\\new', "987654321012": "orders: 987654321012"}.items():
        [mention] = mentions.find_mentions(cast.admin, text, Plan.objects.all(), 9)
        assert mention.excerpt == shown
    assert len(found(cast, "[7,987654321012]")) == 1


def test_a_text_of_only_escapable_characters_is_found_in_a_run_and_a_look_up(runner, cast):
    run, lookup = runner.run(plan("start>a", a=look(expr("'<' + '>'")))), looked_up(cast)
    Lookup.objects.update(args='{"value":"<>"}')
    assert found(cast, "<>") == [run.id]
    assert [each for each, _ in mentions.find_mentions_in_lookups(cast.admin, "<>", 9)] == [lookup]


def test_it_is_found_in_a_file_that_a_tool_made(runner, cast, monkeypatch):
    other_content = Artifact.from_bytes(b"\xff only-in-the-file")
    monkeypatch.setattr(results, "store_with_retries", lambda _, plan_id: persist(other_content, plan_id))
    run = runner.run(plan("start>a", a=call("test.make_file", {"text": ""})))
    assert found(cast, "only-in-the-file") == [run.id]


def test_pages_follow_the_lists_order_and_other_filters_apply(cast, monkeypatch):
    monkeypatch.setattr(mentions, "_PLANS_A_READ", 2)
    # No name made of hex digits, such as Ada, which a random hash in a log may hold too.
    made = [
        make(cast, plan("start>a", a=send(text))).pk for make in (drafted, frozen) for text in ("Ann", "Bob", "Ann")
    ]
    assert found(cast, "ann", order="oldest") == [made[n] for n in (0, 2, 3, 5)]
    assert found(cast, "ann", state="reviewable") == [made[5], made[3]]
    page = ok(Api(cast.admin).get("/plans", mentions="ann", offset=1, limit=2))
    assert ([each["id"] for each in page["items"]], page["next_offset"]) == ([made[3], made[2]], 3)


def test_only_admins_and_auditors_search_and_an_empty_text_finds_not_everything(cast):
    for account in (cast.agent, cast.approver):
        error(Api(account).get("/plans", mentions="Ada"), "forbidden", 403)
    for text in ("", " ", "x" * 1001):
        error(Api(cast.admin).get("/plans", mentions=text), "invalid_request", 422)


@pytest.mark.parametrize("cut", range(1, 12))
def test_a_text_is_found_across_the_chunks_of_a_file(cut):
    stored = json.dumps("Müller")
    assert Phrase("müller").excerpt_of_stream([stored[:cut], stored[cut:]]) == '"Müller"'
