"""Tools that are ungated, or have an amount."""

import os

from plangate import CallContext, tool

paid = []
looked = []


@tool(name="t.pay", effect="write", says="Pay ${cents / 100:,.2f}", amount="cents / 100 * count", unit="USD")
def pay(cents: int, count: int = 2) -> None:
    paid.append(abs(cents * count))


@tool(name="t.peek", effect="read", gated=False)
def peek(ctx: CallContext, key: str) -> str:
    looked.append(key)
    if key == "slow":
        ctx.cancelled.wait(60)
    return os.environ[key]
