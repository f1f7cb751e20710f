"""What an author needs before writing a plan: the tools, the models and the document's schema."""

import msgspec
from ninja import Query, Router

from plangate.api.paging import Page, Paging
from plangate.api.wire import Request, answer
from plangate.catalog.core.facts import ModelFacts, ToolFacts
from plangate.catalog.entries import Tool
from plangate.catalog.registry import catalog
from plangate.common.jsontext import JsonObject
from plangate.plans.core.schema import document_schema
from plangate.plans.policy import policy

router = Router(tags=["catalog"])


class DescribedTool(ToolFacts, frozen=True, kw_only=True):
    description: str
    gated: bool


class DescribedModel(ModelFacts, frozen=True, kw_only=True):
    gated: bool


def _described(tool: Tool) -> DescribedTool:
    return DescribedTool(**msgspec.structs.asdict(tool.facts), description=tool.description, gated=tool.gated)


def _described_model(model: ModelFacts) -> DescribedModel:
    return DescribedModel(**msgspec.structs.asdict(model), gated=model.name not in catalog().facts().ungated)


@router.get("/tools", response=answer(Page[DescribedTool]))
def list_tools(request: Request, paging: Query[Paging]) -> Page[DescribedTool]:
    """The tools that the caller may use."""
    usable = [tool for tool in catalog().tools() if policy().may_use(request.auth.groups, tool.facts.name)]
    return paging.page(usable, _described)


@router.get("/models", response=answer(Page[DescribedModel]))
def list_models(request: Request, paging: Query[Paging]) -> Page[DescribedModel]:
    """The models that `reason` nodes may ask."""
    return paging.page(list(catalog().facts().models.values()), _described_model)


@router.get("/schema", response=answer(JsonObject))
def get_document_schema(request: Request) -> JsonObject:
    """The JSON Schema of a plan document, with every kind of node."""
    return document_schema()
