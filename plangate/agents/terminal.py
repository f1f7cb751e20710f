"""How the client commands show plans and runs."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal

from rich.console import Console
from rich.text import Text

from plangate.agents.summaries import votes_missing
from plangate.client import Client
from plangate.client.responses import (
    WAITS_FOR,
    Effects,
    Event,
    Issue,
    ItemLeft,
    PlanStatus,
    Routine,
    RunDetail,
    ShownCall,
    Waiting,
)
from plangate.common import jsontext
from plangate.common.errors import Refusal
from plangate.common.hidden import reveal
from plangate.common.jsontext import Json
from plangate.common.wording import counted, joined, listed, one_line, timestamp
from plangate.plans.core import document
from plangate.plans.core.amounts import amount_words

_VALUE_CHARACTERS = 100
_ARGUMENT_CHARACTERS = 300
_MOST_LINES = 50
_STYLES = {"ok": "green", "failed": "red", "skipped": "yellow", "reused": "cyan"}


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
        if plan["decisions"] and (last := plan["decisions"][-1])["type"] == "authorized":
            voters = " and ".join(voter["name"] for voter in last["voters"])
            self.say(f"It is an instance of the routine {last['routine']['id']}, which {voters} approved.")
        elif plan["decisions"] and last["type"] != "froze":
            who = f" by {last['by']['name']}" if "by" in last else ""
            what = {"unfroze": "Unfrozen", "voted": "One vote"}.get(last["type"], last["type"].capitalize())
            self.say(f"{what}{who}{': ' + one_line(last['comment']) if last.get('comment') else '.'}")
        if missing := votes_missing(plan):
            self.say(f"It needs {one_line(missing)}.")

    def routine(self, routine: Routine) -> None:
        limits, used = routine["limits"], routine["used"]
        uses = [f"{used['runs']:,} of {limits['runs_per_day']:,} runs"]
        uses += [
            f"{used['amounts'].get(unit, 0)} of {most} {unit}"
            for unit, most in limits.get("amount_per_day", {}).items()
        ]
        ends_at = datetime.fromisoformat(routine["ends_at"]).astimezone()
        end = f"{'Live until' if routine['is_live'] else 'Ended at'} {ends_at:%Y-%m-%d %H:%M %Z}"
        self.say(f"{routine['id']}  {one_line(routine['title'])}")
        self.say(f"    {end}. Used in the last 24 hours: {one_line(', '.join(uses))}.")
        for name, schema in routine["fields"].items():
            self.say(f"    Input {one_line(name)}: {_brief(schema, _ARGUMENT_CHARACTERS)}")

    def routine_limits(self, terms: document.Routine) -> None:
        amounts = [amount_words(most, one_line(unit)) for unit, most in terms.budget.items()]
        limits = joined([counted(terms.runs_per_day, "run"), *amounts])
        who = f"Its author and {listed(terms.callers)}" if terms.callers else "Only its author"
        days = counted(terms.days, "day")
        self.say(f"It is a routine. One approval lasts {days}, for at most {limits} a day. {who} may use it.")

    def preview(self, effects: Effects) -> None:
        lookups = [
            f"{one_line(each['tool'])} {_brief(each['args'])} {'gave' if each['status'] == 'ok' else 'failed:'} "
            f"{_brief(each['value'], _ARGUMENT_CHARACTERS)}"
            for each in effects["lookups"]
        ]
        self._list("Looked up:", lookups)
        self._list("It would call:", list(map(_call, sorted(effects["calls"], key=lambda call: call["on_failure"]))))
        self._list(
            "It would fail at:", [f"{each['node']}: {one_line(each['message'])}" for each in effects["failures"]]
        )
        if stop := effects["expected_stop"]:
            self.say(f"The run is expected to stop before it is done. {one_line(stop['message'])}")
        if effects["reused"]:
            self.say(f"Calls that are reused, and so not made: {len(effects['reused']):,}.")
        if totals := [amount_words(Decimal(total), one_line(unit)) for unit, total in effects["totals"].items()]:
            self.say(f"Total of the known amounts: {', '.join(totals)}")
        if effects["cut_short"]:
            self.say(f"The preview reached its limit of {effects['cut_short']}, so the rest is known only later.")

    def _list(self, heading: str, lines: Sequence[str], count: int = 0) -> None:
        if lines:
            more = max(count, len(lines)) - len(lines[:_MOST_LINES])
            self.say("\n  ".join([heading, *lines[:_MOST_LINES], *[f"and {more:,} more: see --json"] * bool(more)]))

    def outcome(self, run: RunDetail, items_left: Sequence[ItemLeft]) -> None:
        handled = f" Handled failures: {run['handled_failures']}." if run["handled_failures"] else ""
        self.say(f"Run: {run['outcome']}. Steps: {run['steps']}.{handled}")
        if stop := run["interruption"]:
            self.say(f"{stop['kind']} ({stop['class']}): {one_line(stop['message'])}")
        failed, unattempted = run["failed_items"], run["unattempted_items"]
        heading = f"Failed items: {failed:,}. Items not attempted: {unattempted:,}."
        self._list(heading, list(map(_item, items_left)), failed + unattempted)
        for wait in run["waiting"]:
            self.say(_wait(wait, run))
        if doubled := [place["node"] for place in run["possible_double_effects"]]:
            self.say(f"Possible double effect: a late result shows that {listed(doubled)} happened after all.")
        if run["indeterminate"]:
            self.say(f"An admin must answer for {listed([place['node'] for place in run['indeterminate']])}.")

    def await_decision(self, client: Client, plan_id: str) -> None:
        with self._console.status("Waiting for a decision"):
            client.wait(plan_id)

    def follow(self, client: Client, plan_id: str) -> RunDetail:
        told: set[tuple[int, str]] = set()
        with self._console.status("Starting") as spinner:
            for run, events in client.follow(plan_id):
                if lines := [_step(event) for event in events if event["type"] == "node_settled"]:
                    self._console.print(Text("\n").join(lines))
                waits = {(wait["frame"], wait["reason"]): wait for wait in run["waiting"]}
                for wait in (waits[key] for key in waits if key not in told):
                    self._tell(_wait(wait, run))
                told |= waits.keys()
                if nodes := [place["node"] for place in run["frontier"]]:
                    doing = "Waiting at" if len(waits) == len(nodes) else "Running"
                    spinner.update(Text(f"{doing} {listed(nodes, 5)}"))
        return run

    def _tell(self, text: str) -> None:
        """Says it also with `as_json`, then on stderr, since someone may have to act before the command can end."""
        print(reveal(text), file=sys.stderr if self._as_json else sys.stdout, flush=True)


def _brief(value: Json, most: int | None = _VALUE_CHARACTERS) -> str:
    text = jsontext.encode(value).decode()
    return one_line(text[:most]) + "…" * (len(text) > len(text[:most]))


def _step(event: Event) -> Text:
    status = "reused" if event.get("reused_from") else event["status"]
    shown = _brief(event["value"], None if status == "failed" else _VALUE_CHARACTERS)
    return Text.assemble((f"{status:8}", _STYLES[status]), f"{event['node']}  ", (shown, "dim"))


def _call(call: ShownCall) -> str:
    notes = (
        call["on_failure"] and "only if a step fails",
        not (call["certain"] or call["on_failure"]) and "only on some routes",
        call["times"] > 1 and f"up to {call['times']:,} times",
        call["list_later"] and "for each item of a list that is known only later",
        bool(call["later"]) and f"known only later: {listed(call['later'])}",
    )
    sentence, said = f"{one_line(call['says'])}: " if call["says"] else "", "; ".join(note for note in notes if note)
    return f"{sentence}{one_line(call['tool'])} {_brief(call['args'], _ARGUMENT_CHARACTERS)}{said and f' ({said})'}"


def _item(item: ItemLeft) -> str:
    what = _brief(item["item"] if item["args"] is None else item["args"], _ARGUMENT_CHARACTERS)
    ending = f"failed: {one_line(item['error']['message'])}" if item["error"] else "was not attempted"
    return f"{item['node']}[{item['index']}] {what} {ending}"


def _wait(wait: Waiting, run: RunDetail) -> str:
    end = wait["until"] and timestamp(datetime.fromisoformat(wait["until"]).astimezone())
    line = f"{wait['node']} waits{f' until {end}' if end else ''} for {WAITS_FOR[wait['reason']]}."
    if not (calls := wait["calls"]):
        return line
    more = f" and {len(calls) - 1:,} more" * (len(calls) > 1)
    return f"{line}\n  {_brief(calls[0], _ARGUMENT_CHARACTERS)}{more}\n  An approver answers at {run['url']}"
