"""Models behind the chat-completions API. A model is asked for one JSON value, and is given no tools."""

import asyncio
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

import httpx2
import msgspec

from plangate.catalog import answer_schemas, http_client, remote
from plangate.catalog.core.facts import ModelFacts
from plangate.catalog.entries import Answer, CallFailed, Model, NothingSent
from plangate.catalog.retry_after import retry_after
from plangate.catalog.settings import ModelSettings
from plangate.catalog.targets import model_target
from plangate.common import jsontext
from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import Schema
from plangate.toolkit import CallContext, CallError, OutcomeUnknown

FIRST_PAUSE_SECONDS = 0.5
_MARGIN_SECONDS = 0.25
_TEMPORARY_STATUSES = (408, 409, 429)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
# The opening tag is missing where the chat template has put it at the end of the prompt.
_THINKING = re.compile(r"\A(?![{`]).*?</think>\s*", re.DOTALL)
_ASKS_FOR_STRICT = re.compile(r"\bstrict\b|additionalProperties")


class _Part(msgspec.Struct):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None

    @property
    def parts(self) -> list[_Part]:
        listed = self.content if isinstance(self.content, list) else [_Part(text=self.content)]
        return [*listed, _Part("refusal", refusal=self.refusal)]


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: _Usage | None = None


class _TryAgain(CallError):
    """Another request may do better."""


class _InvalidAnswer(_TryAgain):
    def __init__(self, problem: str) -> None:
        super().__init__(f"The answer is not valid: {problem}.", retry_after=0)
        self.correction = f"That answer is not valid: {problem}. Send a corrected one, as JSON only."


def chat_model(name: str, settings: ModelSettings, default: bool, mask: Callable[[str], str]) -> Model:
    needs_strict = threading.Event()

    def ask(ctx: CallContext, prompt: str, args: JsonObject, output: Json) -> Answer:
        # It ends just before the run would stop waiting, since the run's own timeout records no exchange.
        shortened = replace(ctx, timeout=ctx.timeout - min(_MARGIN_SECONDS, ctx.timeout / 10))
        conversation = _Conversation(settings, mask, output, shortened.timeout, needs_strict)
        try:
            return remote.wait(conversation.answer(prompt, args), shortened, harmless=True)
        except NothingSent:
            raise
        except TimeoutError:
            failure = CallFailed(f"The model `{name}` gave no valid answer within {ctx.timeout:g} s.", "timeout")
        except OutcomeUnknown as stop:
            failure = CallFailed(str(stop), "cancelled")
        except CallFailed as cause:
            message = f"The model `{name}` failed. {cause}"
            failure = CallFailed(message, "model_failed", retry_after=cause.retry_after, final=cause.final)
        failure.exchange = conversation.exchange(settings.model)
        raise failure

    in_format_1 = ModelFacts(name, settings.model, settings.url, default)
    facts = msgspec.structs.replace(in_format_1, target=model_target(settings), format=2)
    return Model(facts, ask, in_format_1, settings.gated)


@dataclass
class _Conversation:
    settings: ModelSettings
    mask: Callable[[str], str]
    output: Json
    timeout: float
    needs_strict: threading.Event
    """Set once the endpoint has refused a request that was not strict, and accepted one that was."""
    messages: list[JsonObject] = field(default_factory=list)
    tokens: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.wrapped = not (isinstance(self.output, dict) and self.output.get("type") == "object")
        self.asked_for = answer_schemas.inside_an_object(self.output) if self.wrapped else self.output
        self.sends_schema = self.settings.response_format == "json_schema"
        self.is_strict = self.sends_schema and (self.settings.strict or self.needs_strict.is_set())

    async def answer(self, prompt: str, args: JsonObject) -> Answer:
        self._add_message(
            "system", f"Answer with only a JSON object that fits this JSON Schema: {_json(self.asked_for)}"
        )
        self._add_message("user", f"{prompt}\n\nData:\n{_json(args)}" if args else prompt)
        attempt, deadline = 1, time.monotonic() + self.timeout
        while True:
            try:
                completion = await self._completion()
                value = self._value(completion.choices[0])
            except _TryAgain as error:
                asked = error.retry_after
                pause = FIRST_PAUSE_SECONDS * 2 ** (attempt - 1) if asked is None else asked
                if attempt == self.settings.attempts or time.monotonic() + pause >= deadline:
                    wait = f" It asks for a pause of {asked:g} s." if asked else ""
                    message = f"Attempt {attempt} of {self.settings.attempts}: {error}{wait}"
                    raise CallFailed(message, retry_after=asked) from None
                if isinstance(error, _InvalidAnswer):
                    self._add_message("user", error.correction)
                await asyncio.sleep(pause)
                attempt += 1
            else:
                return Answer(value, self.exchange(completion.model or self.settings.model))

    def exchange(self, model: str) -> JsonObject:
        return {"model": model, "messages": self.messages, "tokens": self.tokens}

    def _add_message(self, role: str, content: str) -> None:
        self.messages.append({"role": role, "content": content})

    def _request(self) -> JsonObject:
        body: JsonObject = self.settings.parameters | {"model": self.settings.model}
        if self.sends_schema:
            strictly = {"schema": answer_schemas.strict(self.asked_for), "strict": True} if self.is_strict else {}
            schema = {"name": "answer", "schema": self.asked_for} | strictly
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif self.settings.response_format == "json_object":
            body["response_format"] = {"type": "json_object"}
        return body | {"messages": self.messages}

    async def _response(self) -> httpx2.Response:
        base = urlsplit(self.settings.url)
        url = base._replace(path=f"{base.path.rstrip('/')}/chat/completions").geturl()
        body = http_client.Body.of_json(self._request())
        try:
            response = await http_client.send("POST", url, self.settings.all_headers, body, self.timeout)
        except remote.NoAnswer as error:
            raise _TryAgain(str(error)) from None
        may_be_stricter = self.sends_schema and not self.is_strict
        if may_be_stricter and response.status_code in (400, 422) and _ASKS_FOR_STRICT.search(response.text):
            self.is_strict = True
            if (response := await self._response()).is_success:
                self.needs_strict.set()
        return response

    async def _completion(self) -> _Completion:
        response = await self._response()
        if not response.is_success:
            problem = http_client.error_message(response, self.mask)
            if response.status_code < 500 and response.status_code not in _TEMPORARY_STATUSES:
                raise CallFailed(problem, final="content_filter" in response.text)  # Azure refuses a prompt so.
            raise _TryAgain(problem, retry_after=retry_after(response.headers))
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
        parts = choice.message.parts
        if refusal := "".join(part.refusal or "" for part in parts):
            raise CallFailed(f"It refused: {refusal}")
        text = self.mask("".join(part.text or "" for part in parts if part.type in ("text", "output_text"))).strip()
        self._add_message("assistant", text)
        if choice.finish_reason == "content_filter":
            raise CallFailed("The endpoint's content filter stopped the answer (`content_filter`).", final=True)
        try:
            text = _THINKING.sub("", text)
            value = jsontext.decode(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text)
        except (ValueError, RecursionError) as error:
            if choice.finish_reason == "length":
                fix = "Ask for less, or raise the limit under the model's `parameters`."
                raise CallFailed(f"The answer was cut off at the token limit (`length`). {fix}", final=True) from None
            raise _InvalidAnswer(str(error)) from None
        try:
            if self.is_strict:
                value = answer_schemas.without_stand_in_nulls(value, self.asked_for)
            problem = Schema(self.asked_for).problem(value)
        except (ValueError, RecursionError) as error:
            problem = str(error)
        if problem:
            raise _InvalidAnswer(problem)
        return value["answer"] if self.wrapped else value


def _json(value: Json) -> str:
    return jsontext.encode(value).decode()
