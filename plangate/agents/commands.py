"""What `plangate submit`, `show` and `run` do. Each gives its exit code."""

from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

import msgspec

from plangate.agents.client import Client
from plangate.agents.responses import Issue, RunDetail
from plangate.agents.terminal import Terminal
from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json
from plangate.common.limits import REQUEST
from plangate.common.wording import one_line
from plangate.plans.core import issues
from plangate.plans.core.reading import read_document


class Exit(IntEnum):
    DONE = 0
    BLOCKING_ISSUES = 1
    REFUSED = 2
    NOT_APPROVED = 3
    RUN_PAUSED = 4
    RUN_FAILED = 5


@dataclass(frozen=True)
class Commands:
    client: Client
    terminal: Terminal

    async def submit(self, file: BinaryIO, plan_id: str | None, *, replace: bool, wait: bool) -> Exit:
        if replace and plan_id is None:
            raise Refusal("invalid_request", "--replace needs to know which plan.", "Add --id.")
        source = read_document(file.read(REQUEST.most + 1))
        source.document()  # The server would refuse a wrong shape too, but could not name the line.
        client, document = self.client, source.value

        def place(issue: Issue) -> str:
            line, column = source.position_of(msgspec.convert(issue, issues.Issue))
            return f"{one_line(file.name)}:{line}:{column}: "

        plan = await (client.replace(plan_id, document) if replace and plan_id else client.create(document, plan_id))
        is_blocked = any(issue["severity"] == "blocking" for issue in plan["issues"])
        # The same file under the same id again finds its plan where the first attempt left it.
        if plan["state"] == "editable" and not is_blocked:
            plan = await client.freeze(plan["id"], plan["digest"])
        plan["issues"] += msgspec.to_builtins(source.issues)
        self.terminal.issues(plan["issues"], place)
        self.terminal.plan_status(plan)
        if is_blocked:
            self.terminal.say(f"Correct the file, and submit it with --id {plan['id']} --replace.")
        elif wait and plan["state"] == "reviewable":
            await self.terminal.await_decision(client, plan["id"])
            plan = await client.plan(plan["id"])
            self.terminal.plan_status(plan)
        self.terminal.result(plan)
        if is_blocked:
            return Exit.BLOCKING_ISSUES
        return Exit.NOT_APPROVED if wait and plan["state"] != "executable" else Exit.DONE

    async def show(self, plan_id: str) -> Exit:
        plan, prose = await self.client.plan(plan_id), await self.client.prose(plan_id)
        run = await self.client.run(plan_id) if plan["has_run"] else None
        self.terminal.say(f"{prose.rstrip()}\n")
        self.terminal.issues(plan["issues"])
        self.terminal.plan_status(plan)
        if run:
            self.terminal.outcome(run)
        self.terminal.result({**plan, "prose": prose, "run": run})
        return Exit.DONE

    async def run(self, plan_id: str, run_input: str, detach: bool) -> Exit:
        run = await self.client.start(plan_id, _parsed_input(run_input))
        return self._report(run) if detach else await self.follow(plan_id)

    async def follow(self, plan_id: str) -> Exit:
        return self._report(await self.terminal.follow(self.client, plan_id))

    def _report(self, run: RunDetail) -> Exit:
        self.terminal.outcome(run)
        self.terminal.result(run)
        if not run["interruption"]:
            return Exit.DONE
        return Exit.RUN_FAILED if run["interruption"]["class"] == "halting" else Exit.RUN_PAUSED


def _parsed_input(text: str) -> Json:
    try:
        run_input = jsontext.read(text)
    except ValueError as error:
        fix = """Write it like --input '{"percent": 50}'."""
        raise Refusal("invalid_input", f"--input is not JSON: {error}.", fix) from None
    jsontext.ensure_json(run_input, "invalid_input")
    return run_input
