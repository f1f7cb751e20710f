"""The plan document. Its outer shape is always right; a draft's nodes may hold anything."""

from typing import Annotated

import msgspec

from plangate.common.jsontext import Json

Count = Annotated[int, msgspec.Meta(ge=1)]


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    max_steps: Count = 10_000
    max_parallel: Count = 16


class Edge(msgspec.Struct, frozen=True, rename={"source": "from", "target": "to"}):
    id: str
    source: str
    target: str
    handle: str


class Document(msgspec.Struct, frozen=True):
    title: str = ""
    goal: str = ""
    limits: Limits = Limits()
    nodes: dict[str, Json] = {}
    edges: list[Edge] = []
