"""What the approver is told about where a call goes, and what a change to it voids."""

import json
import re

import pytest

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts
from plangate.catalog.settings import HttpSettings, McpSettings, ModelSettings
from plangate.catalog.targets import http_target, mcp_target, model_target

URL = "https://crm.example.com/notes"
HTTP = f'[http.note]\nmethod = "POST"\nurl = "{URL}"\n'
MODEL = f'[models.small]\nurl = "{URL}"\nmodel = "small"\n'


def masked(target):
    return re.sub(r"\[hidden:[0-9a-f]{12}\]", "*", target)


def test_a_target_has_all_that_decides_where_a_call_goes_and_how():
    headers = {"X-Env": "staging", "Authorization": "Bearer ${KEY}"}
    shown = 'with Authorization: "Bearer ${KEY}", X-Env: "staging"'
    http = HttpSettings(method="POST", url=URL, headers=headers, body="form", response_headers=["Link"])
    assert http_target(http) == f"POST {URL} as a form {shown}, returning Link"
    assert mcp_target(McpSettings(url=URL, headers=headers)) == f"{URL} {shown}"
    stdio = McpSettings(command=["serve", "my notes"], env={"TOKEN": "${KEY}", "STAGE": "test"}, cwd="/srv")
    assert mcp_target(stdio) == "cd /srv && STAGE=test TOKEN='${KEY}' serve 'my notes'"
    parameters = {"max_tokens": 9, "provider": {"only": ["eu"], "api_key": "letmein"}}
    model = ModelSettings(url=URL, model="m", api_key="${KEY}", headers={"X-Env": "staging"}, parameters=parameters)
    assert (
        masked(model_target(model))
        == f'{URL} {shown}, sending {{"max_tokens":9,"provider":{{"api_key":"*","only":["eu"]}}}}'
    )


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("Stripe-Version", "2024-06-20", None),
        ("Accept", "application/vnd.github+json", None),
        ("REGION", "eu-west-1", None),
        ("PATH", "/usr/bin:/opt/k8s/bin", None),
        ("API_URL", "https://staging2.example.com:8443/v1", None),
        ("AUTH_URL", "https://login.example.com/${TENANT}", None),
        ("DB", "postgres://app:${PASSWORD}@db.staging:5432/shop", None),
        ("Cookie", "session=${SESSION}", None),
        ("Authorization", "Basic ${LOGIN}", None),
        ("Authorization", "Bearer letmein", "*"),
        ("Authorization", "Bearer ${HALF}letmein", "*${HALF}*"),
        ("Authorization", "Token token=${KEY}", None),
        ("X-Api-Key", "bGV0bWVpbg=", "*"),
        ("X-Shop", "bGVtbWVpbg==", "*"),
        ("X-Shop", "GoodShop Zürich", None),
        ("X-Api-Key", "letmein", "*"),
        ("PGPASSWORD", "letmein", "*"),
        ("Cookie", "id=letmein", "*"),
        ("X-Login", "Bearer letmein", "*"),
        ("X-Shop", "live_4eC39HqLyjW", "*"),
        ("X-Shop", "qwhdkzmvbtrplsxa", "*"),
        ("X-Shop", "550e8400-e29b-41d4-a716-446655440000", "*"),
        ("DB", "postgres://app:let/me@in@db.staging/shop", "postgres://app:*@db.staging/shop"),
        ("DB", "redis://:letmein@cache:6379", "redis://:*@cache:6379"),
        ("DB", "app:letmein@tcp(db)/shop", "*"),
        ("DB", "app:1234@tcp(db)/shop", "*"),
        ("DB", "Server=db;Password=letmein", "Server=db;Password=*"),
        ("REPO", "https://letmein@git.example.com/shop", "*"),
        ("HEADERS", '{"Authorization": "Bearer letmein"}', '{"Authorization": *'),
    ],
)
def test_a_header_or_variable_is_shown_unless_it_may_be_a_credential(name, value, shown):
    http = http_target(HttpSettings(method="GET", url=URL, headers={name: value}))
    assert masked(http) == f"GET {URL} with {name}: {json.dumps(shown or value, ensure_ascii=False)}"
    assert (shown or value) in masked(mcp_target(McpSettings(command=["serve"], env={name: value})))


@pytest.mark.parametrize(
    ("tail", "shown"),
    [
        ("/v1/keys:list?page_token={id}&key=${KEY}&author=ann", None),
        ("/${A_VERY_LONG_NAME_OF_1_SECRET}/${SECRET1234567890ABCDEFGH}", None),
        ("/a?api_key=letmein&v=2", "/a?api_key=*&v=2"),
        ("?sig=letmein", "?sig=*"),
        ("/hooks/T01/B02/a1B2c3D4e5F6g7H8i9J0k1L2/{id}", "/hooks/T01/B02/*/{id}"),
    ],
)
def test_a_url_is_shown_without_its_credentials(tail, shown):
    host = "https://a1b2c3d4e5f6g7h8i9j0k1l2.auth.example.com:8443"
    settings = HttpSettings(method="GET", url=host + tail, args={"id": {}})
    assert masked(http_target(settings)) == f"GET {host}{shown or tail}"


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["--token", "${KEY}", "--no-auth", "--port", "80", "@scope/server@1.2", "http://auth:80/a@b"], None),
        (["--api-key", "letmein", "/srv"], ["--api-key", "*", "/srv"]),
        (["--password=letmein"], ["--password=*"]),
        (["-e", "GITHUB_TOKEN=letmein"], ["-e", "GITHUB_TOKEN=*"]),
        (["--header", "Authorization: Bearer letmein"], ["--header", "Authorization: *"]),
        (["postgres://app:letmein@db/shop"], ["postgres://app:*@db/shop"]),
    ],
)
def test_a_command_is_shown_without_its_credentials(arguments, shown):
    target = masked(mcp_target(McpSettings(command=["serve", *arguments])))
    assert target.replace("'", "") == " ".join(["serve", *(shown or arguments)])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (HTTP + 'headers.X-Env = "staging"', HTTP + 'headers.X-Env = "production"'),
        (HTTP, HTTP + 'headers.X-Env = "production"'),
        (HTTP + 'headers.X-Key = "${TEST_KEY}"', HTTP + 'headers.X-Key = "${LIVE_KEY}"'),
        (HTTP + 'headers.X-Key = "letmein"', HTTP + 'headers.X-Key = "letmein2"'),
        (HTTP, HTTP + 'body = "form"'),
        (HTTP, HTTP + 'response_headers = ["Link"]'),
        (MODEL, MODEL + 'headers.X-Env = "production"'),
        (MODEL + 'api_key = "${TEST_KEY}"', MODEL + 'api_key = "${LIVE_KEY}"'),
    ],
)
def test_another_destination_is_another_tool(load, before, after):
    frozen = load(before).facts()
    assert load(before).changed(frozen) is None
    change = load(after).changed(frozen)
    assert ("its target was" in change, "letmein" in change) == (True, False)


def test_the_order_of_headers_and_the_value_of_a_secret_change_nothing(load, monkeypatch):
    frozen = load(HTTP + 'headers = {A = "${KEY}", B = "b"}').facts()
    monkeypatch.setenv("KEY", "a-new-value")
    assert load(HTTP + 'headers = {B = "b", A = "${KEY}"}').changed(frozen) is None


def test_facts_in_format_1_are_held_to_all_that_they_recorded(load):
    schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
    frozen = Facts(
        {"note": ToolFacts("note", schema, "destructive", False, "1", f"POST {URL}")},
        {"small": ModelFacts("small", "small", URL, True)},
    )
    http, model = HTTP + 'headers.X-Env = "staging"\n', MODEL + 'api_key = "${KEY}"\n'
    assert load(model + http).changed(frozen) is None
    assert load(model + http + 'version = "2"').changed(frozen).endswith("freeze: its version was '1' and is '2'.")
    for changed in (http + 'body = "form"', http + 'response_headers = ["Link"]', http.replace("/notes", "/other")):
        assert "its target was" in load(model + changed).changed(frozen)
