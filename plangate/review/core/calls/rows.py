"""The rows of a table that shows tool calls to a person. A row is one call, with all that may be shown beside it."""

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
    """Whether a call with this badge is listed ahead of ordinary calls."""


class LaterValue(NamedTuple):
    """An argument whose value is known only during the run."""

    name: str
    bound: tuple[str, ...]  # the parts of a phrase that says which values it may take
    tone: Tone
    why: tuple[str, ...]  # the parts of a phrase that says where the value comes from
    is_all_arguments: bool = False
    """Whether it stands for all the arguments, because one expression gives them."""


class SourceRecord(NamedTuple):
    """Where a call's arguments came from: `value` is what `tool` returned for `args`, or one record in that."""

    tool: str
    args: Json
    value: Json
    is_model: bool = False  # whether `tool` names a language model


@dataclass(slots=True)
class CallRow:
    """One call to a tool or a language model, planned or already made."""

    tool: str
    args: JsonObject
    node: str = ""
    """The id of the plan's node that makes the call."""
    mark: Mark | None = None
    link: str = ""
    """The address of a page with more about this call."""
    notes: tuple[str, ...] = ()
    """Whole sentences, such as the error that the call ended with."""
    records: tuple[SourceRecord, ...] = ()
    defaults: tuple[Argument, ...] = ()
    """What the tool fills in for the arguments that are left out."""
    later: tuple[LaterValue, ...] = ()  # the arguments that `args` lacks, because only the run will know them
    when: tuple[str, ...] = ()
    """The parts of a phrase such as "Only if an earlier step fails". Empty if the call has no condition."""
    may_leak_data: bool = False
    """Whether the call changes nothing, but could leak data: its arguments hold what another call returned."""
    max_calls: int = 1
    """The most calls that this row stands for, as when a list's length is not yet known."""
    is_certain: bool = True
    """False if the run may make fewer than `max_calls` of them, or none."""
    max_amount: Decimal = UNBOUNDED
    """The largest amount (of money, say) that one call can have, where a `later` argument decides the amount."""

    @property
    def later_names(self) -> list[str]:
        """The names of the `later` arguments, with ALL_ARGUMENTS for one that stands for them all."""
        return [ALL_ARGUMENTS if each.is_all_arguments else each.name for each in self.later]
