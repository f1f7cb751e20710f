from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from plangate import OutcomeUnknown
from plangate.catalog.entries import CallFailed
from tests.catalog.endpoint import DROP, HANG, reply
from tests.support.programs import free_port, wait_for

TOKEN = "token-0123456789"


@pytest.fixture
def crm(load, endpoint, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", TOKEN)

    def declare(method="POST", effect="write", url=endpoint.url):
        return load(f"""
            [http."crm.account"]
            method = "{method}"
            url = "{url}/accounts/{{id}}?v=2"
            effect = "{effect}"
            headers.Authorization = "Bearer ${{CRM_TOKEN}}"
            args = {{ id = {{}}, note = {{}}, notify = {{ type = "boolean", default = true }} }}
            optional = ["note"]
        """).tool("crm.account")

    return declare


def test_a_write_sends_its_arguments_its_secret_and_its_key(crm, endpoint, ctx):
    endpoint.script = [reply({"n": 2**70}, set_cookie="session=1")]
    assert crm().invoke(ctx, {"id": 7, "note": 2**70}) == {"n": 2**70}
    crm().invoke(ctx, {"id": 7})
    first, second = endpoint.requests
    assert (first.method, first.path, first.body) == ("POST", "/accounts/7?v=2", {"notify": True, "note": 2**70})
    assert (first.headers["Authorization"], first.headers["Idempotency-Key"]) == (f"Bearer {TOKEN}", "key-1")
    assert "Cookie" not in second.headers


def test_arguments_stay_in_their_place_in_the_url(crm, endpoint, ctx):
    crm("GET").invoke(ctx, {"id": "a?b#${CRM_TOKEN}%2e", "note": ["x&v=3", 1]})
    path = "/accounts/a%3Fb%23%24%7BCRM_TOKEN%7D%252e?v=2&notify=true&note=x%26v%3D3&note=1"
    assert endpoint.requests[0].path == path


@pytest.mark.parametrize("escape", ["", ".", "..", "7/delete", "..\\admin"])
def test_an_argument_that_would_change_the_path_is_not_sent(crm, endpoint, ctx, escape):
    with pytest.raises(CallFailed) as failure:
        crm().invoke(ctx, {"id": escape})
    assert (failure.value.code, endpoint.requests) == ("invalid_args", [])


@pytest.mark.parametrize(
    ("answer", "ending"),
    [
        (reply("no", 404), CallFailed),
        (reply("", 307, location="/elsewhere"), CallFailed),
        (reply("", 303, location="/elsewhere"), OutcomeUnknown),
        (reply("oops", 503), OutcomeUnknown),
        (reply(b"half", content_length=100), OutcomeUnknown),
        (DROP, OutcomeUnknown),
    ],
)
def test_a_fault_leaves_only_a_write_in_doubt(crm, endpoint, ctx, answer, ending):
    endpoint.script = [answer, answer]
    with pytest.raises(ending):
        crm().invoke(ctx, {"id": 7})
    with pytest.raises(CallFailed):
        crm("GET", "read").invoke(ctx, {"id": 7})
    assert len(endpoint.requests) == 2


def test_a_refused_connection_is_a_plain_failure(crm, ctx):
    with pytest.raises(CallFailed, match="nothing was sent"):
        crm(url=f"http://127.0.0.1:{free_port()}").invoke(ctx, {"id": 7})


def test_a_timeout_fails_a_read_and_leaves_a_write_in_doubt(crm, endpoint, ctx):
    endpoint.script, hurried = [HANG, HANG], replace(ctx, timeout=0.5)
    with pytest.raises(OutcomeUnknown):
        crm().invoke(hurried, {"id": 7})
    with pytest.raises(CallFailed) as failure:
        crm("GET", "read").invoke(hurried, {"id": 7})
    assert failure.value.code == "timeout"


def test_an_abort_ends_a_read_but_a_write_is_heard_out(crm, endpoint, ctx):
    endpoint.script = [HANG]
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(crm("GET", "read").invoke, ctx, {"id": 7})
        wait_for(lambda: endpoint.requests, "the request")
        ctx.cancelled.set()
        assert isinstance(reading.exception(), OutcomeUnknown)
    assert crm().invoke(ctx, {"id": 7}) == {"ok": True}


def test_an_answer_becomes_json_text_a_file_or_null(crm, endpoint, ctx):
    endpoint.script = [
        reply("é".encode("latin-1"), content_type="text/plain; charset=latin-1"),
        reply(b"{NaN", content_type="application/json"),
        reply(b"", 204),
        reply(b"%PDF\xff", content_type="application/pdf"),
    ]
    *plain, file = [crm().invoke(ctx, {"id": 7}) for _ in range(4)]
    assert plain == ["é", "{NaN", None]
    assert (file.read_bytes(), file.media_type) == (b"%PDF\xff", "application/pdf")


def test_a_secret_is_masked_before_a_long_error_is_cut(crm, endpoint, ctx):
    endpoint.script = [reply(b"x" * 490 + TOKEN.encode(), 401)]
    with pytest.raises(CallFailed, match=r"401 Unauthorized: x+\[secret:"):
        crm().invoke(ctx, {"id": 7})


def test_a_process_without_the_secret_has_the_same_facts_and_sends_nothing(crm, endpoint, ctx, monkeypatch):
    with_secret = crm().facts
    monkeypatch.delenv("CRM_TOKEN")
    assert crm().facts == with_secret
    with pytest.raises(CallFailed, match="CRM_TOKEN is not set"):
        crm().invoke(ctx, {"id": 7})
    assert not endpoint.requests
