"""Models behind the chat-completions API. A model is asked for one JSON value, and is given no tools."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import msgspec

from plangate.catalog import http_client, remote
from plangate.catalog.core.facts import ModelFacts
from plangate.catalog.entries import Answer, CallFailed, Model, NothingSent
from plangate.catalog.settings import ModelSettings
from plangate.common import jsontext
from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import Schema
from plangate.toolkit import CallContext

FIRST_PAUSE_SECONDS = 0.5
_PASSING_STATUSES = (408, 409, 429)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: _Usage | None = None


class _TryAgain(Exception):
    def __init__(self, problem: str, pause: float | None = None) -> None:
        super().__init__(problem)
        self.pause = pause


def chat_model(name: str, settings: ModelSettings, default: bool, mask: Callable[[str], str]) -> Model:
    def ask(ctx: CallContext, prompt: str, args: JsonObject, output: Json) -> Answer:
        conversation = _Conversation(settings, mask, output, ctx.timeout)
        try:
            return remote.wait(conversation.answer(prompt, args), ctx, harmless=True)
        except NothingSent:
            raise
        except TimeoutError:
            message, code = f"The model `{name}` gave no valid answer within {ctx.timeout:g} s.", "timeout"
        except CallFailed as failure:
            message, code = f"The model `{name}` failed. {failure}", "model_failed"
        raise CallFailed(message, code, conversation.exchange(settings.model))

    return Model(ModelFacts(name, settings.model, settings.url, default), ask)


@dataclass
class _Conversation:
    settings: ModelSettings
    mask: Callable[[str], str]
    output: Json
    timeout: float
    messages: list[JsonObject] = field(default_factory=list)
    tokens: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Many endpoints take only an object at the root, so any other value is asked for inside one.
        self.wrapped = not (isinstance(self.output, dict) and self.output.get("type") == "object")
        self.asked_for = _inside_an_object(self.output) if self.wrapped else self.output

    async def answer(self, prompt: str, args: JsonObject) -> Answer:
        self._say("system", f"Answer with only a JSON object that fits this JSON Schema: {_json(self.asked_for)}")
        self._say("user", f"{prompt}\n\nData:\n{_json(args)}" if args else prompt)
        attempt = 1
        while True:
            try:
                completion = await self._completion()
                value = self._value(completion.choices[0])
            except _TryAgain as setback:
                if attempt == self.settings.attempts:
                    raise CallFailed(f"Attempt {attempt} of {attempt}: {setback}") from None
                await asyncio.sleep(
                    FIRST_PAUSE_SECONDS * 2 ** (attempt - 1) if setback.pause is None else setback.pause
                )
                attempt += 1
            else:
                return Answer(value, self.exchange(completion.model or self.settings.model))

    def exchange(self, model: str) -> JsonObject:
        return {"model": model, "messages": self.messages, "tokens": self.tokens}

    def _say(self, role: str, content: str) -> None:
        self.messages.append({"role": role, "content": content})

    def _request(self) -> JsonObject:
        formats = {
            "json_schema": {"type": "json_schema", "json_schema": {"name": "answer", "schema": self.asked_for}},
            "json_object": {"type": "json_object"},
        }
        body: JsonObject = self.settings.parameters | {"model": self.settings.model}
        if response_format := formats.get(self.settings.response_format):
            body["response_format"] = response_format
        return body | {"messages": self.messages}

    async def _completion(self) -> _Completion:
        base = urlsplit(self.settings.url)
        url = base._replace(path=f"{base.path.rstrip('/')}/chat/completions").geturl()
        key = {"Authorization": f"Bearer {self.settings.api_key}"} if self.settings.api_key else {}
        try:
            response = await http_client.send("POST", url, key | self.settings.headers, self._request(), self.timeout)
        except remote.NoAnswer as error:
            raise _TryAgain(str(error)) from None
        if not response.is_success:
            problem = http_client.complaint(response, self.mask)
            if response.status_code < 500 and response.status_code not in _PASSING_STATUSES:
                raise CallFailed(problem)
            pause = response.headers.get("Retry-After", "")
            raise _TryAgain(problem, float(pause) if pause.isdecimal() else None)
        try:
            completion = msgspec.json.decode(response.content, type=_Completion)
        except (ValueError, RecursionError) as error:
            raise _TryAgain(f"What came back is not a chat completion: {error}.") from None
        for kind, count in msgspec.structs.asdict(completion.usage or _Usage()).items():
            if count is not None:
                self.tokens[kind] = self.tokens.get(kind, 0) + count
        if not completion.choices:
            raise _TryAgain("The completion holds no answer.")
        return completion

    def _value(self, choice: _Choice) -> Json:
        if choice.message.refusal:
            raise CallFailed(f"It refused: {choice.message.refusal}")
        text = self.mask(choice.message.content or "").strip()
        self._say("assistant", text)
        try:
            value = jsontext.decode(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text)
            problem = Schema(self.asked_for).problem(value)
        except (ValueError, RecursionError) as error:
            problem = "it was cut off at the token limit" if choice.finish_reason == "length" else str(error)
        if problem:
            self._say("user", f"That answer is not valid: {problem}. Send a corrected one, as JSON only.")
            raise _TryAgain(f"The answer is not valid: {problem}.", pause=0)
        return value["answer"] if self.wrapped else value


def _inside_an_object(schema: Json) -> JsonObject:
    properties = {"answer": {} if schema is True else _moved(schema, "#/properties/answer")}
    return {"type": "object", "properties": properties, "required": ["answer"], "additionalProperties": False}


def _moved(schema: Json, root: str) -> Json:
    """The schema with its references to its own parts starting at `root`."""
    if isinstance(schema, list):
        return [_moved(part, root) for part in schema]
    if not isinstance(schema, dict) or "$id" in schema:
        return schema
    moved = {key: part if key in ("const", "enum") else _moved(part, root) for key, part in schema.items()}
    if isinstance(reference := schema.get("$ref"), str) and reference[:2] in ("#", "#/"):
        moved["$ref"] = root + reference[1:]
    return moved


def _json(value: Json) -> str:
    return jsontext.encode(value).decode()
