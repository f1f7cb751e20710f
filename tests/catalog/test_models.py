from dataclasses import replace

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


def test_a_silent_model_times_out(ask):
    with pytest.raises(CallFailed) as failure:
        ask(HANG, timeout=0.2)
    assert failure.value.code == "timeout"


def test_the_only_model_is_the_default_and_that_is_no_fact_to_change(models):
    now = models.facts().model_for(None)
    assert models.changed(Facts(models={"small": msgspec.structs.replace(now, default=False)})) is None
    assert "its model was 'big'" in models.changed(Facts(models={"small": msgspec.structs.replace(now, model="big")}))
