import gzip
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
import stripe

from plangate import OutcomeUnknown, TryLater
from plangate.catalog import http_client
from plangate.catalog.entries import CallFailed
from plangate.catalog.registry import using
from tests.catalog.endpoint import DROP, HANG, reply
from tests.support.documents import call, expr, plan
from tests.support.plans import frozen, refused
from tests.support.programs import free_port, wait_for

TOKEN = "token-0123456789"


@pytest.fixture
def crm(load, endpoint, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", TOKEN)

    def declare(method="POST", effect="write", url=endpoint.url, more=""):
        return load(f"""
            [http."crm.account"]
            method = "{method}"
            url = "{url}/accounts/{{id}}?v=2"
            effect = "{effect}"
            headers.Authorization = "Bearer ${{CRM_TOKEN}}"
            args = {{ id = {{}}, note = {{}}, notify = {{ type = "boolean", default = true }} }}
            optional = ["note"]
            {more}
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


@pytest.mark.parametrize("escape", ["", ".", "..", "7/delete", "..\\admin", None, [], [7], {"id": 7}])
def test_an_argument_that_would_change_the_path_is_not_sent(crm, endpoint, ctx, escape):
    with pytest.raises(CallFailed) as failure:
        crm().invoke(ctx, {"id": escape})
    assert (failure.value.code, endpoint.requests) == ("invalid_args", [])


@pytest.mark.parametrize("value", [None, [], {}, {"a": 1}, [1, None], [[1]], [{"a": 1}]])
@pytest.mark.parametrize("name", ["note", "notify"])
def test_a_value_that_a_query_cannot_express_is_not_sent(crm, endpoint, ctx, name, value):
    with pytest.raises(CallFailed, match=f"`{name}.*a URL can't express") as failure:
        crm("DELETE").invoke(ctx, {"id": 7, name: value})
    assert (failure.value.code, endpoint.requests) == ("invalid_args", [])
    crm("POST").invoke(ctx, {"id": 7, name: value})
    assert endpoint.requests[0].body[name] == value


def test_null_leaves_out_only_an_optional_argument_of_a_read(crm, endpoint, ctx):
    crm("GET", "read").invoke(ctx, {"id": 7, "note": None})
    for args in ({"notify": None}, {"note": []}):
        with pytest.raises(CallFailed, match="can't express"):
            crm("GET", "read").invoke(ctx, {"id": 7} | args)
    assert [sent.path for sent in endpoint.requests] == ["/accounts/7?v=2&notify=true"]


@pytest.mark.parametrize(
    "node",
    [
        call("shop.delete", {"ids": []}),
        call("shop.delete", expr("{'ids': []}")),
        call("shop.delete", {"ids": expr("item")}, for_each={"items": [[1], []], "max_items": 2}),
    ],
)
def test_a_constant_that_a_url_cannot_express_is_refused_at_the_freeze(load, endpoint, cast, node):
    with using(load(f'[http."shop.delete"]\nmethod = "DELETE"\nurl = "{endpoint.url}/items"\nargs.ids.type = "array"')):
        with refused("blocking_issues") as refusal:
            frozen(cast, plan("start>a", a=node))
        frozen(cast, plan("start>a", a=call("shop.delete", {"ids": [1]})))
    assert "`ids` is an empty list, which a URL can't express" in refusal.value.message


@pytest.mark.parametrize("secret", ["a+b/c==&admin=1", "50% #1? é;x", "T01/B02/x:y", "already%20escaped"])
def test_a_secret_arrives_as_it_is_from_any_part_of_a_url(load, endpoint, ctx, monkeypatch, secret):
    monkeypatch.setenv("KEY", secret)
    catalog = load(f'[http.hook]\nmethod = "POST"\nurl = "{endpoint.url}/hooks/${{KEY}}/send?key=${{KEY}}&v=2"')
    catalog.tool("hook").invoke(ctx, {})
    sent = urlsplit(endpoint.requests[0].path)
    assert (unquote(sent.path), parse_qsl(sent.query)) == (f"/hooks/{secret}/send", [("key", secret), ("v", "2")])
    assert catalog.mask(endpoint.requests[0].path) == "/hooks/[secret:KEY]/send?key=[secret:KEY]&v=2"


NESTED = {
    "items": [{"price": "p_1", "quantity": 2, "tax_rates": ["t_1", "t_2"]}, {"price_data": {"recurring": {"n": 1}}}],
    "metadata": {"order id": "a&b=c+d é%", "cleared": ""},
    "grid": [[1, 2], [True]],
    "off_session": False,
    "percent": 12.5,
    "tiny": 1e-7,
    "big": 2**70,
}


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_a_form_is_what_stripes_own_library_sends(crm, endpoint, ctx, monkeypatch, method):
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    client = stripe.StripeClient("sk_test_dummy", base_addresses={"api": endpoint.url}, max_network_retries=0)
    client.raw_request(method.lower(), "/v1/accounts/7", notify=True, note=NESTED)
    crm(method, more='body = "form"').invoke(ctx, {"id": 7, "note": NESTED})
    theirs, ours = (
        parse_qsl(sent.body or urlsplit(sent.path).query.removeprefix("v=2&"), keep_blank_values=True)
        for sent in endpoint.requests
    )
    assert ours == theirs
    assert ("note[items][0][tax_rates][1]", "t_2") in ours
    assert len({sent.headers["Content-Type"] for sent in endpoint.requests}) == 1


@pytest.mark.parametrize("note", [None, [], {}, {"a": None}, [{"a": []}], {"a][b": 1}, {"": 1}])
def test_a_value_that_a_form_would_drop_or_move_is_not_sent(crm, endpoint, ctx, note):
    with pytest.raises(CallFailed) as failure:
        crm(more='body = "form"').invoke(ctx, {"id": 7, "note": note})
    assert (failure.value.code, endpoint.requests) == ("invalid_args", [])


def test_chosen_response_headers_come_beside_the_body(crm, endpoint, ctx):
    endpoint.script = [reply([1], link='</items?page=2>; rel="next"', set_cookie="session=1")]
    value = crm("GET", "read", more='response_headers = ["Link", "X-Total"]').invoke(ctx, {"id": 7})
    assert value == {"body": [1], "headers": {"Link": '</items?page=2>; rel="next"', "X-Total": None}}


@pytest.mark.parametrize(
    ("status", "of_a_write", "of_a_read"),
    [(429, TryLater, TryLater), (409, CallFailed, CallFailed), (503, OutcomeUnknown, CallFailed)],
)
def test_retry_after_is_passed_on_with_any_status(crm, endpoint, ctx, status, of_a_write, of_a_read):
    for tool, ending in ((crm(), of_a_write), (crm("GET", "read"), of_a_read)):
        endpoint.script = [reply("Wait.", status, retry_after="2.5")]
        with pytest.raises(ending) as setback:
            tool.invoke(ctx, {"id": 7})
        assert setback.value.retry_after == 2.5


def test_the_operator_sets_how_long_an_endpoint_remembers_keys(crm):
    assert (crm().idempotency_hours, crm(more="idempotency_hours = 0.5").idempotency_hours) == (24, 0.5)


@pytest.mark.parametrize(
    ("answer", "ending"),
    [
        (reply("no", 404), CallFailed),
        (reply("", 307, location="/elsewhere"), CallFailed),
        (reply("", 303, location="/elsewhere"), OutcomeUnknown),
        (reply("oops", 503), OutcomeUnknown),
        (reply("slow", 408), OutcomeUnknown),
        (reply("This Idempotency-Key is in use.", 409), OutcomeUnknown),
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


def answered(crm, endpoint, ctx, content, content_type):
    endpoint.script = [reply(content, **({"content_type": content_type} if content_type else {}))]
    return crm().invoke(ctx, {"id": 7})


@pytest.mark.parametrize(
    ("content", "content_type", "value"),
    [
        (b"", None, None),
        ("é".encode(), None, "é"),
        ("é".encode("latin-1"), 'text/plain; charset="ISO-8859-1"', "é"),
        ('["é"]'.encode("latin-1"), "application/json; charset=latin-1", ["é"]),
        ('["é"]'.encode("utf-8-sig"), "application/json", ["é"]),
        ('["é"]'.encode("utf-8-sig"), "application/problem+json; charset=utf-8", ["é"]),
        ('["é"]'.encode("utf-16"), "application/json; charset=utf-16", ["é"]),
        (b"{NaN", "application/json", "{NaN"),
    ],
)
def test_an_answer_becomes_json_text_or_null(crm, endpoint, ctx, content, content_type, value):
    assert answered(crm, endpoint, ctx, content, content_type) == value


@pytest.mark.parametrize(
    ("content", "content_type", "media_type"),
    [
        (b"%PDF\xff", "application/pdf", "application/pdf"),
        (b"%PDF\xff", None, "application/octet-stream"),
        ("é".encode("latin-1"), "text/csv", "text/csv"),
        ("é".encode("latin-1"), "text/csv; charset=utf-8", "text/csv"),
        ("é".encode(), "text/plain; charset=us-ascii", "text/plain"),
        ('["é"]'.encode("latin-1"), "application/json", "application/json"),
        (b"plain", "text/plain; charset=no-such", "text/plain"),
        (b"plain", "text/plain; charset=hex", "text/plain"),
    ],
)
def test_bytes_that_are_not_the_text_they_claim_to_be_become_a_file(
    crm, endpoint, ctx, content, content_type, media_type
):
    file = answered(crm, endpoint, ctx, content, content_type)
    assert (file.read_bytes(), file.media_type) == (content, media_type)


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


@pytest.mark.parametrize(("effect", "error"), [("read", CallFailed), ("write", OutcomeUnknown)])
@pytest.mark.parametrize(("encoding", "encode"), [("identity", bytes), ("gzip", gzip.compress)])
def test_an_answer_is_read_only_up_to_a_size(crm, endpoint, ctx, monkeypatch, effect, error, encoding, encode):
    monkeypatch.setattr(http_client, "MOST_ANSWER_BYTES", 2**20)
    endpoint.script = [reply(encode(b"a" * size), content_encoding=encoding) for size in (2**20, 2**20 + 1)]
    tool = crm(effect=effect)
    assert len(tool.invoke(ctx, {"id": 7})) == 2**20
    with pytest.raises(error, match="answered 200 OK with over 1 MiB"):
        tool.invoke(ctx, {"id": 7})
