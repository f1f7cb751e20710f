"""How the client commands show plans and runs."""

import json
import sys
from collections.abc import Callable, Iterable

from rich.console import Console
from rich.text import Text

from plangate.agents.client import Client
from plangate.agents.responses import Event, Issue, PlanStatus, RunDetail
from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.hidden import reveal
from plangate.common.jsontext import Json
from plangate.common.wording import listed, one_line

_VALUE_CHARACTERS = 100
_STYLES = {"ok": "green", "failed": "red", "skipped": "yellow"}


class Terminal:
    """Prints plans and runs. With `as_json` it prints one JSON value at the end, and nothing else."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=as_json)

    def say(self, text: str) -> None:
        if not self._as_json:
            print(reveal(text), flush=True)

    def result(self, value: Json) -> None:
        if self._as_json:
            print(json.dumps(value))  # All ASCII, so no hidden character reaches the terminal.

    def refusal(self, refusal: Refusal) -> None:
        self.result(refusal.body())
        self.issues(refusal.details.get("issues", ()))
        print(reveal(f"Error: {refusal.message}\n{refusal.fix}"), file=sys.stderr)

    def issues(self, issues: Iterable[Issue], place: Callable[[Issue], str] = lambda _: "") -> None:
        for issue in issues:
            self.say(f"{place(issue)}{issue['severity']} {issue['code']}: {issue['message']}\n    {issue['fix']}")

    def plan_status(self, plan: PlanStatus) -> None:
        state = "has had its run" if plan["has_run"] else f"is {plan['state']}"
        self.say(f"Plan {plan['id']} {state}: {plan['url']}")
        if plan["decisions"] and (last := plan["decisions"][-1])["type"] != "froze":
            who = f" by {last['by']['name']}" if "by" in last else ""
            what = {"unfroze": "Unfrozen", "voted": "One vote"}.get(last["type"], last["type"].capitalize())
            self.say(f"{what}{who}{': ' + one_line(last['comment']) if last.get('comment') else '.'}")

    def outcome(self, run: RunDetail) -> None:
        handled = f" Handled failures: {run['handled_failures']}." if run["handled_failures"] else ""
        self.say(f"Run: {run['outcome']}. Steps: {run['steps']}.{handled}")
        if stop := run["interruption"]:
            self.say(f"{stop['kind']} ({stop['class']}): {one_line(stop['message'])}")
        if doubled := [place["node"] for place in run["possible_double_effects"]]:
            self.say(f"Possible double effect: a late result shows that {listed(doubled)} happened after all.")
        if run["indeterminate"]:
            self.say(f"An admin must answer for {listed([place['node'] for place in run['indeterminate']])}.")

    async def await_decision(self, client: Client, plan_id: str) -> PlanStatus:
        with self._console.status("Waiting for a decision"):
            return await client.decided(plan_id)

    async def follow(self, client: Client, plan_id: str) -> RunDetail:
        with self._console.status("Starting") as spinner:
            async for run, events in client.follow(plan_id):
                if lines := [_step(event) for event in events if event["type"] == "node_settled"]:
                    self._console.print(Text("\n").join(lines))
                if nodes := [place["node"] for place in run["frontier"]]:
                    spinner.update(Text(f"Running {listed(nodes, 5)}"))
        return run


def _step(event: Event) -> Text:
    value = jsontext.encode(event["value"]).decode()
    most = len(value) if event["status"] == "failed" else _VALUE_CHARACTERS
    shown = one_line(value[:most]) + "…" * (len(value) > most)
    return Text.assemble((f"{event['status']:8}", _STYLES[event["status"]]), f"{event['node']}  ", (shown, "dim"))
