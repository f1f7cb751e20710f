"""Tools that take a moment on each side of their effect, so that faults land in calls as well as between them."""

import random
import time

from plangate import CallContext, tool
from tests.support import tools


def _slowly(ctx, value):
    pauses = random.Random(ctx.idempotency_key)
    time.sleep(pauses.uniform(0, 0.1))
    result = tools.send(ctx, value)
    time.sleep(pauses.uniform(0, 0.1))
    if value < 0:
        raise ValueError("It was refused.")
    return result


@tool(name="chaos.pay", effect="write")
def pay(ctx: CallContext, value: int) -> dict:
    """Must never be repeated. It refuses a negative value."""
    return _slowly(ctx, value)


@tool(name="chaos.probe", effect="read")
def probe(ctx: CallContext, value: int) -> dict:
    """Counts up to `value`, by one with each attempt."""
    _slowly(ctx, value)
    return {"value": min(ctx.attempt, value)}


@tool(name="chaos.sync", effect="write", replay_safe=True)
def sync(ctx: CallContext, value: int) -> dict:
    """May be repeated."""
    return _slowly(ctx, value)
