"""Tools with nested parameters. Each gives back what it was handed."""

import dataclasses
import enum
import uuid

from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from plangate import tool


class Options(BaseModel):
    table: str
    dry_run: bool = False


@dataclasses.dataclass
class Line:
    table: str
    quantity: int = 1


class Filter(TypedDict):
    table: str


class Loose(BaseModel, alias_generator=to_camel, extra="allow"):
    dry_run: bool = False


class Retention(BaseModel):
    days: int = 30
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    after: "Retention | None" = None


class Medium(enum.Enum):
    DISK = "disk"
    TAPE = "tape"


class Policy(BaseModel):
    force: bool = True
    medium: Medium = Field(Medium.DISK, description="Where it is <kept>.")


@tool(name="db.purge", effect="destructive")
def purge(
    options: Options | None = None,
    lines: list[Line] = (),
    filters: dict[str, Filter] | None = None,
    either: tuple[Options | Line, int] | None = None,
    loose: Loose | None = None,
    limit: int = 100,
):
    return repr([each for each in (options, lines, filters, either, loose) if each])


@tool(name="db.archive", effect="write")
def archive(retention: Retention, policy: Policy = Field(default_factory=Policy)):  # noqa: B008
    return None


@tool(name="db.set", effect="write")
def set_value(options: Options | dict[str, str | bool]):
    return repr(options)
