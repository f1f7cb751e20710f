"""One call, with all that a table may show beside it."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from plangate.common.jsontext import Json, JsonObject
from plangate.plans.core.amounts import UNBOUNDED
from plangate.plans.core.analysis import ALL_ARGUMENTS
from plangate.review.core.prose.arguments import Argument

Tone: TypeAlias = Literal["good", "warn", "bad", "info", "plain"]


class Mark(NamedTuple):
    """A badge beside a call, such as "Changed" or "Failed"."""

    label: str
    tone: Tone
    is_notable: bool = True
    """Whether the call goes before those that have no such mark."""


class LaterValue(NamedTuple):
    """An argument that is known only during the run. `bound` and `why` are phrases."""

    name: str
    bound: tuple[str, ...]
    tone: Literal["info", "warn", "bad"]
    why: tuple[str, ...]
    is_all_arguments: bool = False
    """Whether it stands for all the arguments, because one expression gives them."""


class SourceRecord(NamedTuple):
    """What a call's values came from: the result of a look-up, or one record in it."""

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
    mark: Mark | None = None
    link: str = ""
    """The address of a page with more about this call."""
    notes: tuple[str, ...] = ()
    """Whole sentences, such as the error that it ended with."""
    records: tuple[SourceRecord, ...] = ()
    defaults: tuple[Argument, ...] = ()
    """What the tool fills in for the arguments that are left out."""
    later: tuple[LaterValue, ...] = ()
    when: tuple[str, ...] = ()
    """A phrase that says under which condition it is made."""
    sends_data: bool = False
    """Whether it only reads, but is given what another call returned."""
    times: int = 1
    """The most calls that it stands for."""
    is_certain: bool = True
    most: Decimal = UNBOUNDED
    """The bound on one call's amount, where that depends on a `later` argument."""

    @property
    def later_names(self) -> list[str]:
        """The `later` arguments, as a preview names them."""
        return [ALL_ARGUMENTS if each.is_all_arguments else each.name for each in self.later]
