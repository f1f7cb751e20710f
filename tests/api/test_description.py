"""The OpenAPI description and the manual say what the API does."""

import re
from pathlib import Path

import hypothesis
import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from django.test import Client
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from plangate.api.root import api
from tests.support.api import Api
from tests.support.documents import plan, send
from tests.support.plans import approved, drafted, frozen

ROOT = Path(__file__).parents[2]
ROUTES = [(method.upper(), path) for path, item in api.get_openapi_schema()["paths"].items() for method in item]
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture
def description(db):
    return schemathesis.openapi.from_wsgi("/api/openapi.json", get_wsgi_application())


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_generated_requests_get_described_answers_and_never_a_500(cast, description, method, path):
    cast.admin.roles.append("approver")
    cast.admin.save()
    person = Api(cast.admin)
    cookies = {name: cookie.value for name, cookie in person.client.cookies.items()}
    plans = [reached(cast, plan("start>a", a=send()), by=cast.author) for reached in (drafted, frozen, approved)]
    operation = description[path][method]
    cases = hypothesis.strategies.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)

    @hypothesis.settings(max_examples=20, suppress_health_check=list(hypothesis.HealthCheck))
    @hypothesis.given(cases, hypothesis.strategies.sampled_from([*plans, None]))
    def try_one(case, existing):
        if existing and "{plan_id}" in path:
            case.path_parameters["plan_id"] = existing.pk
        case.headers, case.cookies = {}, {}
        response = case.call(headers=person.headers, cookies=cookies)
        assert response.status_code != 401
        case.validate_response(response, checks=CHECKS)

    try_one()


def test_the_openapi_page_loads_nothing_from_elsewhere(db):
    page = Client().get("/api/docs").text
    assert "/static/ninja/swagger-ui-bundle.js" in page
    assert "://" not in page


def test_the_manual_lists_every_route_and_error_code():
    manual = (ROOT / "docs/api.md").read_text()
    routes = {f"{method} {path.removeprefix('/api').replace('plan_id', 'id')}" for method, path in ROUTES}
    layers = ("api", "plans", "review", "runs")
    source = "".join(file.read_text() for layer in layers for file in (ROOT / "plangate" / layer).rglob("*.py"))
    codes = set(re.findall(r'(?:Refusal|malformed|_wrong_state)\(\s*"(\w+)"', source))
    assert {name for name in routes | codes if f"`{name}`" not in manual} == set()
