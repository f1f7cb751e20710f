"""The state of one evaluation, and the limits on its work and its result.

Work and size are counted roughly in bytes. An operation is charged before it allocates, and the count never depends on
the machine, so an expression that fails once fails everywhere.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Protocol, TypeAlias

from plangate.common.jsontext import Json
from plangate.common.limits import INTEGER_BOUND, MIB, MOST_DIGITS, NESTING

MAX_WORK = 256 * MIB
MAX_SIZE = 64 * MIB
UNIT = 16
"""The cost of one operation, and the size of one element."""
TOO_LARGE = f"a number is too large: integers have at most {MOST_DIGITS:,} digits, and others end near 1e308"


class ExpressionFailed(Exception):
    pass


class MissingValue(ExpressionFailed):
    """A node, key or index is absent. These are the failures that `default(…)` catches."""


class Scope(Protocol):
    """What an expression can read."""

    def value(self, name: str) -> Json:
        """The node's value. Raises KeyError if that node did not run on this route."""

    def read_artifact(self, handle: Json, max_bytes: int) -> bytes:
        """Raises ExpressionFailed for a file's handle that this step may not open, or for more than `max_bytes`."""


class Evaluation:
    """One evaluation: its scope, its loop variables, and the work that it may still do."""

    __slots__ = ("scope", "variables", "work_left")

    def __init__(self, scope: Scope, work: int = MAX_WORK) -> None:
        self.scope = scope
        self.work_left = work
        self.variables: dict[int, Json] = {}

    def spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0:
            raise ExpressionFailed("it takes too much work; let a tool do it, or work on less data")

    def spend_on_text(self, text: str, times: int = 1) -> None:
        """Charges for making this text. One wide character makes Python store all of it at up to 4 bytes each."""
        self.spend(len(text) * times * (1 if text.isascii() else 4))

    def check_size(self, value: Json) -> Json:
        """Returns the value if it is small and shallow enough to be stored, and fails otherwise."""
        size = _measure(value, 0, {})[0]
        if size > MAX_SIZE:
            raise ExpressionFailed(f"its result is larger than {MAX_SIZE // MIB} MiB")
        self.spend(size)
        return value


Compiled: TypeAlias = Callable[[Evaluation], Json]
"""A compiled piece of an expression."""


def check_number(number: Json) -> Json:
    if not (abs(number) < INTEGER_BOUND if type(number) is int else math.isfinite(number)):
        raise ExpressionFailed(TOO_LARGE)
    return number


def _measure(value: Json, depth: int, seen: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """The value's size and depth. A shared part counts each time, as it is stored, but a large one is walked once."""
    kind = type(value)
    if kind is str:
        return len(value), 0
    if kind is int:
        return check_number(value).bit_length() // 3, 0
    if kind is not list and kind is not dict:
        return 0, 0
    size, height = seen.get(id(value), (0, 1))
    if depth + height > NESTING.most:
        raise ExpressionFailed(f"its result is nested more than {NESTING.most} levels deep")
    if not size:
        size = UNIT * (len(value) + 1) + (sum(map(len, value)) if kind is dict else 0)
        for element in value.values() if kind is dict else value:
            if type(element) is str:
                size += len(element)
            else:
                element_size, element_height = _measure(element, depth + 1, seen)
                size += element_size
                if element_height >= height:
                    height = element_height + 1
                if size > MAX_SIZE:
                    break
        if size > 16 * UNIT:
            seen[id(value)] = size, height
    return size, height


_TYPE_NAMES = {
    type(None): "null",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    Decimal: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}


def type_name(value: Json) -> str:
    return _TYPE_NAMES[type(value)]


def expect(value: Json, needed_by: str, *kinds: type) -> Json:
    """Returns the value if it has exactly one of these types, and fails otherwise. A boolean is no integer."""
    if type(value) not in kinds:
        wanted = " or ".join({_TYPE_NAMES[kind]: None for kind in kinds if not (kind is int and float in kinds)})
        raise ExpressionFailed(f"{needed_by} needs {wanted}, not {type_name(value)}")
    return value
