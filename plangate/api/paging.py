"""Lists that come one page at a time."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from django.db.models import QuerySet
from pydantic import BaseModel, Field

from plangate.api.wire import MOST_INTEGER

Item = TypeVar("Item")


class Page(msgspec.Struct, Generic[Item]):
    """`next_offset` is the `offset` of the next page, or null on the last one."""

    items: list[Item]
    next_offset: int | None


class Paging(BaseModel):
    offset: int = Field(0, ge=0, le=MOST_INTEGER)
    limit: int = Field(100, ge=1, le=1000)

    def page(self, rows: Sequence[Any] | QuerySet[Any], show: Callable[[Any], Item]) -> Page[Item]:
        # One row more tells whether there is a next page, without counting them all.
        end = self.offset + self.limit
        found = list(rows[self.offset : end + 1])
        return Page([show(row) for row in found[: self.limit]], end if len(found) > self.limit else None)
