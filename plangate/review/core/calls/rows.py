"""The rows of a table of calls: one call to a tool, with everything that may be shown beside it."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from plangate.common.jsontext import Json, JsonObject
from plangate.plans.core.amounts import UNBOUNDED
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.review.core.prose.arguments import Argument

Tone: TypeAlias = Literal["good", "warn", "bad", "info", "plain"]  # a badge's color


class Mark(NamedTuple):
    """A badge beside a call, such as "Changed" or "Failed"."""

    label: str
    tone: Tone
    is_notable: bool = True
    """Whether the call goes before those that have no such mark."""


class LaterValue(NamedTuple):
    """An argument that is known only during the run. `bound` says what it may be, and `why` where it comes from."""

    name: str
    bound: tuple[str, ...]
    tone: Tone
    why: tuple[str, ...]
    is_all_arguments: bool = False
    """Whether it stands for all the arguments, because one expression gives them."""


class SourceRecord(NamedTuple):
    """Where a call's arguments came from: `value` is what `tool` returned for `args`, or one record in that."""

    tool: str
    args: Json
    value: Json
    is_model: bool = False


@dataclass(slots=True)
class CallRow:
    """A call to a tool or a model. Only the first two fields are needed."""

    tool: str
    args: JsonObject
    node: str = ""
    """The id of the plan's step that makes it."""
    mark: Mark | None = None
    link: str = ""
    """The address of a page with more about this call."""
    notes: tuple[str, ...] = ()
    """Whole sentences, such as the error that it ended with."""
    records: tuple[SourceRecord, ...] = ()
    defaults: tuple[Argument, ...] = ()
    """What the tool fills in for the arguments that are left out."""
    later: tuple[LaterValue, ...] = ()  # the arguments that `args` lacks, because only the run will know them
    when: tuple[str, ...] = ()
    """A phrase that says under which condition it is made."""
    sends_data: bool = False
    """Whether it only reads, but is given what another call returned."""
    times: int = 1
    """The most calls that it stands for."""
    is_certain: bool = True
    """False if it may be made fewer `times`, or not at all."""
    max_amount: Decimal = UNBOUNDED
    """The bound on one call's amount, where that depends on a `later` argument."""

    @property
    def later_names(self) -> list[str]:
        """The names of the `later` arguments, with ALL_ARGUMENTS for one that stands for them all."""
        return [ALL_ARGUMENTS if each.is_all_arguments else each.name for each in self.later]
