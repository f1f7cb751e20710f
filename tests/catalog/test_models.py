from copy import deepcopy
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import msgspec
import pytest

from plangate.catalog import chat_models
from plangate.catalog.core.facts import Facts
from plangate.catalog.entries import CallFailed
from tests.catalog.endpoint import DROP, HANG, completion, reply

MOOD = {"type": "object", "properties": {"mood": {"enum": ["glad", "cross"]}}, "required": ["mood"]}
GLAD = completion('{"mood": "glad"}')


@pytest.fixture
def models(load, endpoint, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "key-0123456789")
    monkeypatch.setattr(chat_models, "FIRST_PAUSE_SECONDS", 0)
    return load(f"""
        [models.small]
        url = "{endpoint.url}/v1/"
        model = "small"
        api_key = "${{MODEL_KEY}}"
        parameters.temperature = 0
    """)


@pytest.fixture
def ask(models, endpoint, ctx):
    def ask(*script, output=MOOD, timeout=30):
        endpoint.script = list(script)
        return models.model("small").ask(replace(ctx, timeout=timeout), "Which mood?", {"mail": "Thanks!"}, output)

    return ask


def test_a_model_is_asked_for_structured_output_and_the_exchange_is_kept(ask, endpoint):
    answer = ask(GLAD)
    (sent,) = endpoint.requests
    assert (sent.path, sent.headers["Authorization"]) == ("/v1/chat/completions", "Bearer key-0123456789")
    assert sent.body.keys() == {"model", "messages", "response_format", "temperature"}
    assert sent.body["response_format"]["json_schema"]["schema"] == MOOD
    assert sent.body["messages"][1]["content"] == 'Which mood?\n\nData:\n{"mail":"Thanks!"}'
    assert answer.value == {"mood": "glad"}
    assert answer.exchange == {
        "model": "small-1",
        "messages": [*sent.body["messages"], {"role": "assistant", "content": '{"mood": "glad"}'}],
        "tokens": {"prompt_tokens": 10, "completion_tokens": 3},
    }


def test_an_invalid_answer_goes_back_with_its_fault(ask, endpoint):
    answer = ask(completion("Glad!"), completion('{"mood": 1}'), completion('```json\n{"mood": "glad"}\n```'))
    assert "1 is not one of" in endpoint.requests[2].body["messages"][-1]["content"]
    assert (answer.value, answer.exchange["tokens"]["prompt_tokens"]) == ({"mood": "glad"}, 30)


def test_a_value_that_is_no_object_is_asked_for_inside_one(ask):
    output = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}
    assert ask(completion('{"answer": ["1"]}'), completion('{"answer": [1]}'), output=output).value == [1]
    assert ask(completion('{"answer": null}'), output=True).value is None


@pytest.mark.parametrize(
    "fault", [DROP, reply("busy", 429, retry_after="0"), reply("oops", 500), reply(b"<html>"), reply({"choices": []})]
)
def test_a_passing_fault_is_tried_again(ask, fault):
    assert ask(fault, GLAD).value == {"mood": "glad"}


@pytest.mark.parametrize(
    ("fault", "requests", "message"),
    [
        (reply("bad key", 401), 1, "401 Unauthorized"),
        (completion(None, refusal="I won't."), 1, "It refused: I won't."),
        (completion('{"mo', "length"), 1, "cut off at the token limit"),
        (completion("<think>The mail says", "length"), 1, "cut off at the token limit"),
        (completion(None, "length"), 1, "cut off at the token limit"),
        (completion('{"mood": "glad"}', "content_filter"), 1, "content filter stopped the answer"),
        (reply({"choices": [{"finish_reason": "content_filter"}]}), 1, "content filter stopped the answer"),
        (completion([{"type": "refusal", "refusal": "No."}]), 1, "It refused: No."),
        (completion('{"mood": "glad", "x": "\\ud800"}'), 3, "not valid"),
        (DROP, 3, "broke"),
    ],
)
def test_a_lasting_fault_fails_after_a_bounded_number_of_requests(ask, endpoint, fault, requests, message):
    with pytest.raises(CallFailed, match=message) as failure:
        ask(*[fault] * 5)
    assert (failure.value.code, len(endpoint.requests)) == ("model_failed", requests)


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "text", "text": '{"mood": '}, {"type": "text", "text": '"glad"}'}],
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
            {"type": "text", "text": '{"mood": "glad"}'},
        ],
        [{"type": "reasoning", "text": "Hm."}, {"type": "text", "text": '{"mood": "glad"}'}],
        '\n<think>Not {"mood": "cross"}.\n</think>\n\n{"mood": "glad"}',
        '<think></think>```json\n{"mood": "glad"}\n```',
        'They say thanks.</think>{"mood": "glad"}',
    ],
)
def test_an_answer_is_found_among_parts_and_after_thoughts(ask, endpoint, content):
    assert (ask(completion(content)).value, len(endpoint.requests)) == ({"mood": "glad"}, 1)


@pytest.mark.parametrize("thoughts", ["", "<think>Hm.</think>"])
def test_thoughts_stay_in_the_history_and_a_tag_in_an_answer_stays_in_the_answer(ask, thoughts):
    content = thoughts + '{"answer": "<think>a</think>b"}'
    answer = ask(completion(content), output={"type": "string"})
    assert (answer.value, answer.exchange["messages"][-1]["content"]) == ("<think>a</think>b", content)


def test_a_whole_answer_counts_though_it_reached_the_token_limit(ask):
    assert ask(completion('{"mood": "glad"}\n\n', "length")).value == {"mood": "glad"}


ORDER = {
    "type": "object",
    "properties": {
        "note": {"type": "string"},
        "coupon": {"type": ["string", "null"]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
    },
    "required": ["coupon", "lines"],
    "$defs": {"line": {"type": "object", "properties": {"id": {"type": "integer"}, "coupon": {"type": "string"}}}},
}
NOT_STRICT = reply({"error": {"message": "response_format.json_schema.strict: Input should be True"}}, 400)


def formats(endpoint):
    return [sent.body["response_format"]["json_schema"] for sent in endpoint.requests]


def test_an_endpoint_that_needs_strict_gets_it_from_then_on(ask, endpoint):
    from agents.strict_schema import ensure_strict_json_schema  # slow to load

    given = completion('{"note": null, "coupon": null, "lines": [{"id": 1, "coupon": null}]}')
    assert ask(NOT_STRICT, given, output=ORDER).value == {"coupon": None, "lines": [{"id": 1}]}
    ask(GLAD)
    assert [each.get("strict") for each in formats(endpoint)] == [None, True, True]
    schema = formats(endpoint)[1]["schema"]
    assert ensure_strict_json_schema(deepcopy(schema)) == schema  # OpenAI's own library finds nothing to change.
    assert schema["properties"]["note"] == {"anyOf": [{"type": "string"}, {"type": "null"}]}


def test_strict_is_tried_once_and_not_kept_if_it_does_not_help(ask, endpoint):
    with pytest.raises(CallFailed, match="400 Bad Request"):
        ask(*[NOT_STRICT] * 5)
    ask(GLAD)
    assert [each.get("strict") for each in formats(endpoint)] == [None, True, None]


def test_the_operator_can_ask_for_strict_from_the_start(load, endpoint, ctx):
    endpoint.script = [completion('{"answer": {"coupon": "A", "note": null, "lines": [{"id": null, "coupon": "B"}]}}')]
    model = load(f'[models.m]\nurl = "{endpoint.url}"\nmodel = "m"\nstrict = true').model("m")
    output = ORDER | {"type": ["object", "null"]}
    assert model.ask(ctx, "Which order?", {}, output).value == {"coupon": "A", "lines": [{"coupon": "B"}]}
    assert formats(endpoint)[0]["strict"] is True


@pytest.mark.parametrize(("header", "seconds"), [("1.5", 1.5), ("Sat, 01 Jan 2050 00:00:20 GMT", 20)])
def test_the_pause_that_an_endpoint_asks_for_is_kept(ask, monkeypatch, header, seconds):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(chat_models, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(BaseHTTPRequestHandler, "date_time_string", lambda _: "Sat, 01 Jan 2050 00:00:00 GMT")
    ask(reply("busy", 429, retry_after=header), GLAD)
    assert pauses == [seconds]


def test_a_pause_longer_than_the_timeout_is_reported_at_once(ask):
    with pytest.raises(CallFailed, match=r"429 Too Many Requests.* pause of 90 s") as failure:
        ask(reply("busy", 429, retry_after="90"))
    assert (failure.value.code, failure.value.retry_after) == ("model_failed", 90)


def test_the_exchange_of_a_failure_holds_only_what_was_sent_and_received(ask, endpoint):
    with pytest.raises(CallFailed) as failure:
        ask(*[completion("Glad!")] * 3)
    last = {"role": "assistant", "content": "Glad!"}
    assert failure.value.exchange["messages"] == [*endpoint.requests[-1].body["messages"], last]


def test_a_silent_model_times_out(ask):
    with pytest.raises(CallFailed) as failure:
        ask(HANG, timeout=0.2)
    assert failure.value.code == "timeout"


def test_the_only_model_is_the_default_and_that_is_no_fact_to_change(models):
    now = models.facts().model_for(None)
    assert models.changed(Facts(models={"small": msgspec.structs.replace(now, default=False)})) is None
    assert "its model was 'big'" in models.changed(Facts(models={"small": msgspec.structs.replace(now, model="big")}))
