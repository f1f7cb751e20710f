"""Rewrites a `reason` node's output schema into the shapes that model endpoints accept."""

from collections.abc import Iterator
from urllib.parse import unquote

from plangate.common.jsontext import Json, JsonObject

_ALTERNATIVES = ("anyOf", "oneOf")


def inside_an_object(schema: Json) -> JsonObject:
    """Wraps the schema in an object with the key `answer`, since many endpoints take only an object at the root."""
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


def strict(schema: Json) -> Json:
    """The schema for strict mode: objects are closed, and an optional property is required but may be null."""
    if not isinstance(schema, dict):
        return schema
    rewritten = dict(schema)
    for keyword in schema.keys() & ("properties", "$defs", "definitions"):
        rewritten[keyword] = {name: strict(part) for name, part in schema[keyword].items()}
    for keyword in schema.keys() & _ALTERNATIVES:
        rewritten[keyword] = [strict(part) for part in schema[keyword]]
    if "items" in schema:
        rewritten["items"] = strict(schema["items"])
    if "properties" in schema:
        required = schema.get("required", [])
        properties = {name: {} for name in required} | rewritten["properties"]
        rewritten["properties"] = {
            name: properties[name] if name in required else {"anyOf": [properties[name], {"type": "null"}]}
            # In the author's order, which is the order in which the model will write them.
            for name in schema["properties"] | properties
        }
        rewritten |= {"required": list(rewritten["properties"]), "additionalProperties": False}
    return rewritten


def without_stand_in_nulls(value: Json, schema: Json) -> Json:
    """An answer to `strict(schema)`, without the nulls that stand for absent properties."""

    def pruned(value: Json, schemas: list[Json]) -> Json:
        applying = list(_expanded(schemas, schema))
        if isinstance(value, list):
            return [pruned(each, [part.get("items") for part in applying]) for each in value]
        if not isinstance(value, dict):
            return value
        # The alternative that the model chose names every property of its answer.
        chosen = [part for part in applying if value.keys() <= {*part.get("properties", ()), *part.get("required", ())}]
        return {
            name: pruned(each, [part.get("properties", {}).get(name) for part in chosen])
            for name, each in value.items()
            if each is not None or not chosen or any(name in part.get("required", []) for part in chosen)
        }

    return pruned(value, [schema])


def _expanded(schemas: list[Json], root: Json) -> Iterator[JsonObject]:
    """These schemas, their alternatives, and the parts of `root` that they refer to."""
    pending, seen = list(schemas), set()
    while pending:
        if isinstance(schema := pending.pop(), dict) and id(schema) not in seen:
            seen.add(id(schema))
            yield schema
            pending += [part for keyword in _ALTERNATIVES for part in schema.get(keyword, [])]
            if "$ref" in schema:
                pending.append(_referred(schema["$ref"], root))


def _referred(reference: str, root: Json) -> Json:
    for step in unquote(reference).split("/")[1:]:
        root = root.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(root, dict) else None
    return root
