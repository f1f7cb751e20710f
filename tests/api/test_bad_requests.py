import json
from dataclasses import replace

import pytest
from django.db import OperationalError

from plangate.accounts.models import Account
from plangate.common import jsontext
from plangate.common.limits import REQUEST
from plangate.plans.models import Plan
from tests.support.api import Api, error
from tests.support.documents import plan
from tests.support.plans import frozen


def test_nobody_gets_401_whatever_the_method(db):
    error(Api().get("/plans"), "unauthenticated", 401)
    error(Api().post("/plans", document={}), "unauthenticated", 401)


def test_a_bad_token_does_not_fall_back_on_a_cookie(approver):
    approver.headers["Authorization"] = "Bearer nonsense"
    error(approver.get("/plans"), "unauthenticated", 401)


def test_a_deactivated_person_is_signed_out(cast, approver):
    Account.objects.filter(pk=cast.approver.pk).update(is_active=False)
    error(approver.get("/plans"), "unauthenticated", 401)


def test_only_a_post_with_a_cookie_and_a_csrf_token_approves(cast, agent, approver):
    digest = frozen(cast, plan("start>a"), plan_id="p").digest
    error(agent.post("/plans/p/approve", digest=digest), "forbidden", 403)
    by_link = approver.get("/plans/p/approve", digest=digest)
    error(by_link, "method_not_allowed", 405)
    assert (by_link["Allow"], approver.send("HEAD", "/plans/p/approve").status_code) == ("POST", 405)
    del approver.headers["X-CSRFToken"]
    error(approver.post("/plans/p/approve", digest=digest), "forbidden", 403)
    assert Plan.objects.get().state == "reviewable"


@pytest.mark.parametrize("path", ["/", "/nothing", "/plans/", "/plans/missing", "/plans/%00", "/plans/%ed%a0%80/ops"])
def test_what_does_not_exist(agent, path):
    error(agent.get(path), "not_found", 404)


@pytest.mark.parametrize(
    ("body", "code", "path"),
    [
        (b"", "invalid_request", None),
        (b"{", "invalid_request", None),
        (b"\xff\xff\xff", "invalid_request", None),
        (b"[]", "invalid_request", None),
        (b"null", "invalid_request", None),
        (b"{}", "invalid_request", ["document"]),
        (b'{"document": {}, "idd": "p"}', "invalid_request", ["idd"]),
        (b'{"document": {}, "id": 5}', "invalid_request", ["id"]),
        (b'{"document": {}, "id": "\\ud800"}', "invalid_request", ["id"]),
        (b'{"document": {}, "\\ud800": 1}', "invalid_request", []),
        (b'{"document": {}, "document": {}}', "invalid_request", []),
        (b'{"document": null}', "invalid_document", []),
        (b'{"document": {"nodes": {"a": {}, "a": {}}}}', "invalid_document", ["nodes"]),
        (b'{"document": {"nodes": {"a": NaN}}}', "invalid_document", ["nodes", "a"]),
        (b'{"document": {"nodes": {"a": 1e999}}}', "invalid_document", ["nodes", "a"]),
        (b'{"document": {"title": "\\udc00"}}', "invalid_document", ["title"]),
        pytest.param(
            b'{"document": {"nodes": {"a": %s}}}' % (b"9" * 9999), "invalid_document", ["nodes", "a"], id="9s"
        ),
    ],
)
def test_a_bad_body_is_refused_with_its_place(agent, body, code, path):
    assert error(agent.send("POST", "/plans", body), code, 422).get("path") == path
    assert not Plan.objects.exists()


@pytest.mark.parametrize(
    ("body", "limit"),
    [(b" " * (REQUEST.most + 1), "request"), (b"[" * 100_000, "nesting"), (b"[" * 99 + b"]" * 99, "nesting")],
    ids=["long", "very deep", "deep"],
)
def test_too_much_is_refused_by_the_limits_name(agent, body, limit):
    assert error(agent.send("POST", "/plans", body), "too_large", 413)["limit"] == limit


@pytest.mark.parametrize(("name", "value"), [("offset", 10**30), ("limit", 0), ("limit", "\x00"), ("state", "done")])
def test_a_bad_query_is_named(agent, name, value):
    assert name in error(agent.get("/plans", **{name: value}), "invalid_request", 422)["message"]


LONG = "1" + " + 1" * 1000


@pytest.mark.parametrize(
    "op",
    [
        {"op": "put_node", "node": "a", "definition": {"kind": "transform", "value": [{"$expr": LONG}]}},
        {"op": "set_field", "node": "a", "field": "when", "value": LONG},
        None,
    ],
    ids=["put_node", "set_field", "document"],
)
def test_an_overlong_expression_is_refused_however_it_is_sent(agent, op):
    answer = agent.post("/plans", id="long", document={"nodes": {} if op else {"a": {"kind": "branch", "when": LONG}}})
    if op:
        answer = agent.post("/plans/long/ops", ops=[op])
    assert error(answer, "too_large", 413)["limit"] == "expression"


def test_a_database_that_fails_gives_a_503(agent, monkeypatch):
    def full(*_):
        raise OperationalError("database or disk is full")

    monkeypatch.setattr("plangate.plans.editing.create", full)
    assert "disk is full" in error(agent.post("/plans", document={}), "unavailable", 503)["message"]


@pytest.mark.parametrize("as_text", [False, True])
def test_too_many_lists_and_objects_are_refused_and_brackets_in_text_are_not(agent, monkeypatch, as_text):
    def sent(value):
        document = {"nodes": {"a": {"kind": "transform", "value": value}}}
        return agent.post("/plans", document=json.dumps(document) if as_text else document)

    monkeypatch.setattr(jsontext, "CONTAINERS", replace(jsontext.CONTAINERS, most=100))
    assert error(sent(["\\", *[{}] * 100]), "too_large", 413)["limit"] == "containers"
    assert sent(['"{[' * 100, *[{}] * 90]).status_code == 201
