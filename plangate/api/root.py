"""The API as a whole: its routers, its authentication and its OpenAPI description."""

from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.urls import URLPattern, URLResolver
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from plangate.api import calls, catalog, erasure, plans, previews, review, routines, run_search, runs
from plangate.api.auth import SignIn, Token
from plangate.api.errors import Refused, answer_exception, refusing_other_methods
from plangate.api.wire import BodyParser, Renderer, schema_of
from plangate.common.errors import Refusal


class _Api(NinjaAPI):
    def _get_urls(self) -> list[URLResolver | URLPattern]:
        urls = super()._get_urls()
        for url in urls:
            if isinstance(url, URLPattern):
                url.callback = refusing_other_methods(url.callback)
        return urls

    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        description = super().get_openapi_schema(**options)
        description["components"]["schemas"]["Refused"] = schema_of(Refused).json_schema
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/Refused"}}}
        for operations in description["paths"].values():
            for operation in operations.values():
                operation["responses"]["4XX"] = {"description": "Refused", "content": content}
        return description


api = _Api(
    title="Plangate",
    version="1",
    description="Write a plan, freeze it, have a person approve it, and run it once.",
    urls_namespace="api",
    auth=[Token(), SignIn()],
    parser=BodyParser(),
    renderer=Renderer(),
    # Swagger UI would otherwise send the description's address to an online validator.
    docs=Swagger({"validatorUrl": None}),
)

for kind in (Refusal, HttpError, ValidationError, RequestDataTooBig):
    api.add_exception_handler(kind, answer_exception)

for module in (plans, previews, review, routines, calls, run_search, runs, erasure, catalog):
    api.add_router("", module.router)
