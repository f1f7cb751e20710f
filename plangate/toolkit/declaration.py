"""The `@tool` decorator. It only marks a function; the catalog finds the marks in the operator's modules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
MARK = "__plangate_tool__"
IDEMPOTENCY_HOURS = 24.0
"""How long a service is taken to remember an idempotency key, unless the operator says otherwise."""


@dataclass(frozen=True, slots=True)
class Declaration:
    name: str
    effect: Literal["read", "write", "destructive"]
    replay_safe: bool
    version: str
    idempotency_hours: float


def tool(
    *,
    name: str,
    effect: Literal["read", "write", "destructive"],
    replay_safe: bool | None = None,
    version: str = "1",
    idempotency_hours: float = IDEMPOTENCY_HOURS,
) -> Callable[[Function], Function]:
    """Offer a function to plans. Its type hints are its argument schema, and its docstring its description."""

    def mark(function: Function) -> Function:
        safe = effect == "read" if replay_safe is None else replay_safe
        setattr(function, MARK, Declaration(name, effect, safe, version, idempotency_hours))
        return function

    return mark
