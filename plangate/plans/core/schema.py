"""The published JSON Schema of a plan document, made from the types that read one."""

import msgspec
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from plangate.common.jsontext import JsonObject
from plangate.common.limits import EDGES, NODES
from plangate.plans.core.authored_schemas import DIALECT
from plangate.plans.core.document import Limits, Routine, WrittenEdge
from plangate.plans.core.nodes import CASE, KINDS, NODE_ID, RESERVED_IDS


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def document_schema() -> JsonObject:
    """For editors and structured output. It describes the shape; the freeze checks find the rest."""
    _, nodes = models_json_schema(
        [(model, "validation") for model in KINDS.values()], schema_generator=_WithoutFieldTitles
    )
    (limits, routine, edge), others = msgspec.json.schema_components([Limits, Routine, WrittenEdge])
    handles = dict.fromkeys(handle for kind in KINDS.values() for handle in kind.handles)
    others[WrittenEdge.__name__]["properties"]["handle"]["pattern"] = rf"^({'|'.join(handles)}|{CASE}[\s\S]*)$"
    return {
        "$schema": DIALECT,
        "title": "Plangate plan",
        "description": "A graph of tool calls, with one entry and no cycle, that a person approves before it runs.",
        "type": "object",
        "properties": {
            "title": {"type": "string"},
            "goal": {"type": "string", "description": "Why it should run. The approver sees it as the author's claim."},
            "limits": limits,
            "routine": routine,
            "nodes": {
                "type": "object",
                "description": "Id → node. Expressions read a node's value by its id.",
                "propertyNames": {"pattern": f"^{NODE_ID}$", "not": {"enum": sorted(RESERVED_IDS)}},
                "additionalProperties": {"anyOf": [{"$ref": f"#/$defs/{model.__name__}"} for model in KINDS.values()]},
                "maxProperties": NODES.most,
            },
            "edges": {"type": "array", "items": edge, "maxItems": EDGES.most},
        },
        "required": ["nodes"],
        "additionalProperties": False,
        "$defs": nodes["$defs"] | others,
    }
