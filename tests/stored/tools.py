"""The tools of the stored installs. Their facts are under those plans' digests, so they must not change."""

import os
import threading

from plangate import Artifact, CallContext, OutcomeUnknown, tool


@tool(name="stored.draft", effect="write")
def draft(text: str) -> Artifact:
    return Artifact.from_text(text, name="draft.txt")


@tool(name="stored.send", effect="write")
def send(ctx: CallContext, number: int, drops: bool = False) -> dict:
    if drops and ctx.attempt == 1:
        raise OutcomeUnknown("The line dropped.")
    return {"number": number, "key": ctx.idempotency_key}


@tool(name="stored.sync", effect="write", replay_safe=True)
def sync(ctx: CallContext) -> str:
    if os.environ.get("TEST_SYNC_HANGS"):
        threading.Event().wait()
    return ctx.idempotency_key


@tool(name="stored.price", effect="read", gated=False)
def price() -> int:
    return 1200


@tool(name="stored.pay", effect="write", says="Pay {cents} cents", amount="cents / 100", unit="USD")
def pay(cents: int) -> int:
    return cents
