"""Opt-in. Start any OpenAI-compatible server, such as llama.cpp's with SmolLM2-135M-Instruct, and name it:

llama-server --model SmolLM2-135M-Instruct.gguf --port 8080
TEST_MODEL_URL=http://127.0.0.1:8080/v1 uv run pytest -m real_model -s
"""

import os

import pytest

from tests.support.documents import expr, plan, send

MOOD = {"enum": ["happy", "angry"]}


@pytest.mark.real_model
def test_a_real_model_gives_valid_answers_that_the_next_call_gets(install):
    own, url, name = install(), os.environ["TEST_MODEL_URL"], os.environ.get("TEST_MODEL", "SmolLM2-135M-Instruct")
    own.configure(f'[models.small]\nurl = "{url}"\nmodel = "{name}"\nparameters = {{temperature = 0, max_tokens = 60}}')
    own.serve()
    asking = {"kind": "reason", "prompt": "Is the customer happy or angry?", "args": {"mail": "I love my new kettle!"}}
    output = {"type": "object", "properties": {"mood": MOOD}, "required": ["mood"], "additionalProperties": False}
    nodes = {"whole": asking | {"output": output}, "bare": asking | {"output": MOOD}}
    remote = own.start(plan("start>whole>bare>tell", **nodes, tell=send(expr("[whole.mood, bare]"))))
    assert remote.ends(150)["outcome"] == "completed"
    exchanges = [event["exchange"] for event in remote.events("node_settled") if "exchange" in event]
    print(exchanges)
    assert [mood in MOOD["enum"] for mood in remote.invocations()[0]["value"]] == [True, True]
    assert [exchange["tokens"]["completion_tokens"] > 0 for exchange in exchanges] == [True, True]
