"""The tools that test plans call. Each invocation is noted in a ledger that Plangate knows nothing of."""

import json
import os
import time
from pathlib import Path
from typing import Any

from plangate import Artifact, CallContext, OutcomeUnknown, tool


def ledger_folder():
    return Path(os.environ.get("TEST_LEDGER") or os.environ["PLANGATE_HOME"])


def invocations(plan_id, folder=None):
    path = (folder or ledger_folder()) / f"{plan_id}.ledger"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def open_gate(name, folder=None):
    """Lets every call with `gate=name` return."""
    ((folder or ledger_folder()) / f"{name}.gate").touch()


ENDINGS = {"fail": RuntimeError, "unknown": OutcomeUnknown, "drop": ConnectionResetError, "timeout": TimeoutError}


def _perform(ctx, value, script=(), gate=None):
    """`script` says how each attempt ends; attempts past its end succeed."""
    line = {"node": ctx.node, "value": value, "attempt": ctx.attempt, "key": ctx.idempotency_key, "pid": os.getpid()}
    with (ledger_folder() / f"{ctx.plan_id}.ledger").open("a") as ledger:
        ledger.write(json.dumps(line) + "\n")
    while gate and not (ledger_folder() / f"{gate}.gate").exists():
        time.sleep(0.005)
    ending, *then = (script[ctx.attempt - 1] if ctx.attempt <= len(script) else "ok").split()
    if ending == "cancelled":
        ctx.cancelled.wait(60)
        (ending,) = then
    if ending != "ok":
        raise ENDINGS[ending](f"scripted {ending}")
    return {"value": value}


def _scripted(**facts):
    @tool(**facts)
    def scripted(ctx: CallContext, value: Any = None, script: list[str] = (), gate: str | None = None) -> dict:
        """Notes its invocation, and gives `value` back."""
        return _perform(ctx, value, script, gate)

    return scripted


look = _scripted(name="test.look", effect="read")
send = _scripted(name="test.send", effect="write")
store = _scripted(name="test.store", effect="write", replay_safe=True)
erase = _scripted(name="test.erase", effect="destructive")


@tool(name="test.charge", effect="write", version=os.environ.get("TEST_CHARGE_VERSION", "1"))
def charge(ctx: CallContext, cents: int) -> dict:
    """Charges an amount."""
    return _perform(ctx, cents)


@tool(name="test.pay", effect="write", says="Pay ${cents / 100:,.2f}", amount="cents / 100", unit="USD")
def pay(ctx: CallContext, cents: int) -> dict:
    """Pays an amount that totals and budgets count."""
    return _perform(ctx, cents)


@tool(name="test.peek", effect="read", gated=False)
def peek(value: Any = None) -> Any:
    """Gives `value` back, also to a preview."""
    return value


@tool(name="test.make_file", effect="write")
def make_file(ctx: CallContext, text: str, tag: str = "file") -> Artifact:
    """Gives text as an artifact."""
    _perform(ctx, text)
    return Artifact.from_text(text, name="note.txt", tag=tag)


@tool(name="test.read_file", effect="read")
def read_file(ctx: CallContext, file: Artifact) -> dict:
    """Gives an artifact's text."""
    return _perform(ctx, file.read_text())
