"""The client can send every request that a token may, and its types name every field of the answers."""

import asyncio
import inspect
import io
import json
from contextlib import suppress
from datetime import date
from functools import cache
from typing import get_args, get_origin, get_type_hints, is_typeddict

import httpx2
import pytest

from plangate import AsyncClient, Client, Refusal
from plangate.api.root import api
from tests.permissions.table import AGENTS, API

pytestmark = pytest.mark.one_database

DESCRIPTION = api.get_openapi_schema()
ROUTES = {f"{verb.upper()} {path}": each for path, item in DESCRIPTION["paths"].items() for verb, each in item.items()}
FOR_PEOPLE = ("approve", "reject", "confirm", "resolve", "erase", "hold", "release")
FOR_TOKENS = [route for route in ROUTES if not route.endswith(FOR_PEOPLE)]
METHODS = {name: method for name, method in vars(AsyncClient).items() if not name.startswith("_")}
EXAMPLES = {"offset": 1, "limit": 1, "seconds": 0, "wait_seconds": 1, "file": io.BytesIO()}
EXAMPLES |= dict.fromkeys(("since", "until"), date(2026, 1, 1))


@cache
def first_requests():
    """Each method's route and the fields that it sends there, when it is given all of its arguments."""
    found = {}

    async def send(name, method):
        def refuse(request):
            fields = {*request.url.params, *json.loads(request.content or "{}")}
            found[name] = f"{request.method} {request.url.path}", fields
            return httpx2.Response(404)

        _, *parameters = inspect.signature(method).parameters
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(refuse), base_url="http://127.0.0.1")
        work = method(AsyncClient(http=http), **{each: EXAMPLES.get(each, "{plan_id}") for each in parameters})
        with suppress(Refusal):
            await (anext(work) if inspect.isasyncgen(work) else work)

    for name, method in METHODS.items():
        asyncio.run(send(name, method))
    return found


def fields_in(schema):
    """The fields of an object, which may be given by reference or be optional."""
    if "$ref" in schema:
        return fields_in(DESCRIPTION["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    return set(schema.get("properties", ())).union(*map(fields_in, schema.get("anyOf", ())))


@pytest.mark.parametrize("route", FOR_TOKENS)
def test_a_method_sends_every_field_that_the_route_takes(route):
    taken = {each["name"] for each in ROUTES[route]["parameters"] if each["in"] == "query"}
    if body := ROUTES[route].get("requestBody"):
        taken |= fields_in(body["content"]["application/json"]["schema"])
    assert (route, taken) in first_requests().values()


def test_no_token_may_use_the_routes_that_have_no_method():
    rows = [row for row in API if row.request.endswith(FOR_PEOPLE)]
    assert (len(rows), [row for row in rows if row.allowed & AGENTS]) == (len(ROUTES) - len(FOR_TOKENS), [])


def differences(hint, schema):
    """The fields that only the type or only the schema has, at any depth."""
    if "anyOf" in schema:
        return [found for each in schema["anyOf"] for found in differences(hint, each)]
    if get_origin(hint) is list:
        return differences(*get_args(hint), schema.get("items", {}))
    if not is_typeddict(hint):
        return [found for each in get_args(hint) for found in differences(each, schema)]
    hints, fields = get_type_hints(hint), schema.get("properties")
    # Of a record that comes in many kinds, the type has only what clients read.
    if not fields or hint.__name__ == "Decision":
        return []
    inner = [found for name in hints.keys() & fields for found in differences(hints[name], fields[name])]
    return [f"{hint.__name__}.{name}" for name in hints.keys() ^ fields] + inner


def test_the_types_of_the_answers_have_the_fields_that_the_api_describes():
    found = set()
    for name, (route, _) in first_requests().items():
        hint = get_type_hints(METHODS[name])["return"]
        [success, *_] = ROUTES[route]["responses"].values()
        schema = success["content"].get("application/json", {}).get("schema", {})
        if get_origin(hint) is list or is_typeddict(hint):
            found.update(differences(hint, schema["properties"].get("items", schema)))
    assert found == set()


def test_the_blocking_client_has_each_method_with_its_signature_and_its_words():
    blocking = {name: method.__wrapped__ for name, method in vars(Client).items() if not name.startswith("_")}
    assert blocking == METHODS
    assert all(getattr(Client, name).__doc__ for name in METHODS)
