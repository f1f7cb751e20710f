"""What every route shares: how a body is read, how an answer is written, and how both are described."""

from typing import Annotated, Any

import msgspec
from django.http import HttpRequest
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from pydantic import BaseModel, ConfigDict, WithJsonSchema

from plangate.accounts.models import Account
from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json

MOST_INTEGER = 2**31 - 1
"""The bound for a number in a query that reaches the database."""

_CHECKED_BY_SERVICES = ("document", "ops")
_SEND_AN_OBJECT = "Send one JSON object, in UTF-8."


class Request(HttpRequest):
    """The type of a route's first parameter."""

    auth: Account


class Body(BaseModel):
    """A request's body. Write `body: Shape | None = None` where the whole body may be left out."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


def schema_of(shape: Any) -> WithJsonSchema:
    """Describes a field of type Any by a msgspec type."""
    [schema], definitions = msgspec.json.schema_components([shape], ref_template="{name}")

    def inlined(part: Json) -> Json:
        if isinstance(part, list):
            return [inlined(item) for item in part]
        if not isinstance(part, dict):
            return part
        own = {key: inlined(value) for key, value in part.items() if key not in ("$ref", "discriminator")}
        return inlined(definitions[part["$ref"]]) | own if "$ref" in part else own

    return WithJsonSchema(inlined(schema))


def answer(shape: Any) -> Any:
    """Declares, for `response=`, that a route returns this msgspec type. It is encoded without validation."""
    return Annotated[Any, schema_of(shape)]


class Renderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return jsontext.encode(data)


class BodyParser(Parser):
    """Refuses a body that is not plain JSON. Documents and ops are checked by their own parsers, which say more."""

    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        try:
            body = jsontext.read(request.body)
        except ValueError as error:
            raise Refusal("invalid_request", f"The body is not JSON: {error}.", _SEND_AN_OBJECT) from None
        if not isinstance(body, dict):
            jsontext.ensure_json(body, "invalid_request")
            raise Refusal("invalid_request", "The body is not a JSON object.", _SEND_AN_OBJECT)
        rest = {key: value for key, value in body.items() if key not in _CHECKED_BY_SERVICES}
        jsontext.ensure_json(rest, "invalid_request", depth=-1)
        return body
