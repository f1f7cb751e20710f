"""A shop whose data a test can change, with a look-up and a refund."""

from typing import Any

from plangate import Artifact, CallContext, tool
from tests.support.tools import _perform

data = {}
calls = []


@tool(name="s.look", effect="read", gated=False)
def look(ctx: CallContext, key: str) -> Any:
    calls.append(("look", key))
    return data[key](ctx) if callable(data[key]) else data[key]


@tool(name="s.held_look", effect="read", gated=False)
def held_look(ctx: CallContext) -> dict:
    """For real processes: it is noted in the ledger, and returns once the gate `held` is open."""
    return _perform(ctx, {"id": 7, "cents": 100}, gate="held")["value"]


@tool(name="s.report", effect="read", gated=False)
def report(key: str) -> Artifact:
    return Artifact.from_text(data[key], name="report.txt")


@tool(name="s.refund", effect="write", says="Refund ${cents / 100:,.2f} on {order}", amount="cents / 100", unit="USD")
def refund(order: Any, cents: int) -> str:
    calls.append(("refund", order, cents))
    return data["receipts"][order] if "receipts" in data else "done"
