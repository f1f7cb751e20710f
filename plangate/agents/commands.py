"""What `plangate submit`, `run` and the other client commands do. Each gives its exit code."""

from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

import msgspec

from plangate.agents.terminal import Terminal
from plangate.client import Client
from plangate.client.responses import Effects, Issue, Plan, RunDetail, has_items_left, is_preview_pending
from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.common.wording import listed, one_line
from plangate.plans.core import issues
from plangate.plans.core.document import Routine
from plangate.plans.core.reading import read_document


class Exit(IntEnum):
    DONE = 0
    BLOCKING_ISSUES = 1
    REFUSED = 2
    NOT_APPROVED = 3
    RUN_PAUSED = 4
    RUN_FAILED = 5
    ITEMS_LEFT = 6


@dataclass(frozen=True)
class Commands:
    client: Client
    terminal: Terminal

    def submit(self, file: BinaryIO, plan_id: str | None, *, replace: bool, wait: bool) -> Exit:
        if replace and plan_id is None:
            raise Refusal("invalid_request", "--replace needs to know which plan.", "Add --id.")
        source = read_document(file)
        source.document()  # The server would refuse a wrong shape too, but could not name the line.
        client, document = self.client, source.value

        def place(issue: Issue) -> str:
            line, column = source.position_of(msgspec.convert(issue, issues.Issue))
            return f"{one_line(file.name)}:{line}:{column}: "

        plan = client.replace(plan_id, document) if replace and plan_id else client.create(document, plan_id)
        is_blocked = any(issue["severity"] == "blocking" for issue in plan["issues"])
        # The same file under the same id again finds its plan where the first attempt left it.
        if plan["state"] == "editable" and not is_blocked:
            plan = client.freeze(plan["id"], plan["digest"])
        plan["issues"] += msgspec.to_builtins(source.issues)
        self.terminal.issues(plan["issues"], place)
        if not is_blocked:
            return self._in_review(plan, wait)
        self.terminal.plan_status(plan)
        self.terminal.say(f"Correct the file, and submit it with --id {plan['id']} --replace.")
        self.terminal.result(plan)
        return Exit.BLOCKING_ISSUES

    def freeze(self, plan_id: str, *, wait: bool) -> Exit:
        try:
            plan = self.client.freeze(plan_id)
        except Refusal as refusal:
            if "issues" not in refusal.details:
                raise
            self.terminal.refusal(refusal)
            return Exit.BLOCKING_ISSUES
        self.terminal.issues(plan["issues"])
        return self._in_review(plan, wait)

    def _in_review(self, plan: Plan, wait: bool) -> Exit:
        """Shows a frozen plan's preview, and with `wait` the decision on it."""
        plan |= self.client.wait_for_preview(plan["id"])  # type: ignore[typeddict-item]
        effects = self._preview(plan)
        if plan["is_routine"]:
            self.terminal.routine_limits(msgspec.convert(plan["document"]["routine"], Routine))
        self.terminal.plan_status(plan)
        if wait and plan["state"] == "reviewable":
            self.terminal.await_decision(self.client, plan["id"])
            plan = self.client.plan(plan["id"])
            self.terminal.plan_status(plan)
        self.terminal.result({**plan, "effects": effects})
        return Exit.NOT_APPROVED if wait and plan["state"] != "executable" else Exit.DONE

    def _preview(self, plan: Plan) -> Effects | None:
        if is_preview_pending(plan):
            self.terminal.say(f"No worker has made its preview yet. `plangate show {plan['id']}` gives it later.")
        elif plan["state"] != "editable" and not plan["has_run"]:
            self.terminal.preview(effects := self.client.effects(plan["id"]))
            return effects
        return None

    def show(self, plan_id: str) -> Exit:
        plan, prose = self.client.plan(plan_id), self.client.prose(plan_id)
        self.terminal.say(f"{prose.rstrip()}\n")
        effects = self._preview(plan)
        self.terminal.issues(plan["issues"])
        self.terminal.plan_status(plan)
        run = self._outcome(plan_id, self.client.run_status(plan_id)) if plan["has_run"] else None
        self.terminal.result({**plan, "prose": prose, "effects": effects, "run": run})
        return Exit.DONE

    def clone(self, plan_id: str, clone_id: str | None) -> Exit:
        return self._draft(self.client.clone(plan_id, clone_id))

    def keep(self, plan_id: str, nodes: list[str]) -> Exit:
        plan = self.client.keep(plan_id, nodes or None)
        kept = [
            name for name, node in plan["document"]["nodes"].items() if isinstance(node, dict) and node.get("reuse")
        ]
        self.terminal.say(f"These nodes reuse what the plan's family has completed: {listed(kept)}.")
        return self._draft(plan)

    def _draft(self, plan: Plan) -> Exit:
        self.terminal.issues(plan["issues"])
        self.terminal.plan_status(plan)
        self.terminal.result(plan)
        return Exit.DONE

    def run(self, plan_id: str, run_input: str, detach: bool) -> Exit:
        run = self.client.start(plan_id, _parsed_input(run_input))
        return self._report(plan_id, run) if detach else self.follow(plan_id)

    def routines(self) -> Exit:
        for routine in (found := self.client.routines()):
            self.terminal.routine(routine)
        if not found:
            self.terminal.say("There is no live routine that you may use.")
        self.terminal.result({"routines": found})
        return Exit.DONE

    def routine(self, routine_id: str) -> Exit:
        routine = self.client.routine(routine_id)
        self.terminal.say(f"{routine['prose'].rstrip()}\n")
        self.terminal.routine(routine)
        self.terminal.result(routine)
        return Exit.DONE

    def use(self, routine_id: str, run_input: str, instance_id: str | None, detach: bool) -> Exit:
        instance = self.client.use(routine_id, _parsed_input(run_input), instance_id)
        plan_id = instance["id"]
        self.terminal.say(f"Instance {plan_id}: {instance['url']}")
        return self._report(plan_id, self.client.run_status(plan_id)) if detach else self.follow(plan_id)

    def follow(self, plan_id: str) -> Exit:
        return self._report(plan_id, self.terminal.follow(self.client, plan_id))

    def _report(self, plan_id: str, run: RunDetail) -> Exit:
        self.terminal.result(self._outcome(plan_id, run))
        if run["interruption"]:
            return Exit.RUN_FAILED if run["interruption"]["class"] == "halting" else Exit.RUN_PAUSED
        return Exit.ITEMS_LEFT if has_items_left(run) else Exit.DONE

    def _outcome(self, plan_id: str, run: RunDetail) -> JsonObject:
        """Shows how the run stands, and gives it with the items that it has left."""
        items = self.client.items_left(plan_id) if has_items_left(run) else []
        self.terminal.outcome(run, items)
        return {**run, "items_left": items}


def _parsed_input(text: str) -> Json:
    try:
        run_input = jsontext.read(text)
    except ValueError as error:
        fix = """Write it like --input '{"percent": 50}'."""
        raise Refusal("invalid_input", f"--input is not JSON: {error}.", fix) from None
    jsontext.ensure_json(run_input, "invalid_input")
    return run_input
