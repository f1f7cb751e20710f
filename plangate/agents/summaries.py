"""Shortens the API's responses to fit a model's context. What is left out is counted, and can be fetched."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import msgspec

from plangate.client.responses import (
    WAITS_FOR,
    Effects,
    ItemLeft,
    Plan,
    PlanStatus,
    RunDetail,
    ShownCall,
    Tool,
    Waiting,
    has_items_left,
)
from plangate.common import jsontext
from plangate.common.jsontext import Json, JsonObject
from plangate.plans.core.quorum import Quorum, Requirement

Item = TypeVar("Item")

PAGE_BYTES = 16_000
_VALUE_BYTES = 2_000
_MOST_NODES = 20
_MOST_HELD_CALLS = 3
_FIRST_LOOKUPS = 3


def fits(value: Json) -> bool:
    return len(jsontext.encode(value)) <= PAGE_BYTES


def first_page(items: Iterable[Item], size: int = PAGE_BYTES) -> list[Item]:
    """As many of the items as fit in `size` bytes, and at least one."""
    page: list[Item] = []
    for item in items:
        size -= len(jsontext.encode(item))
        if size < 0 and page:
            break
        page.append(item)
    return page


def paged(name: str, items: Sequence[Json], offset: int) -> JsonObject:
    page = first_page(items[offset:])
    end = offset + len(page)
    return {name: page} | ({"next_offset": end, "total": len(items)} if end < len(items) else {})


def abridged(value: Json) -> Json:
    text = jsontext.encode(value).decode()
    return value if len(text) <= _VALUE_BYTES else {"$abridged": text[: _VALUE_BYTES // 4], "characters": len(text)}


def pick(source: Any, *keys: str) -> JsonObject:
    return {key: source[key] for key in keys if source.get(key) is not None}


def tool_line(tool: Tool) -> JsonObject:
    return pick(tool, "name", "effect", "gated") | {"description": tool["description"].strip().partition("\n")[0][:120]}


def with_issues(answer: JsonObject) -> JsonObject:
    """The answer with one page of its issues, the blocking ones first."""
    issues = sorted(answer["issues"], key=lambda issue: issue["severity"] != "blocking")
    shown = first_page(pick(issue, *issue) for issue in issues)
    return answer | {"issues": shown} | ({"more_issues": len(issues) - len(shown)} if issues[len(shown) :] else {})


def plan_status(plan: PlanStatus) -> JsonObject:
    answer = pick(plan, "id", "state", "revision", "url")
    if plan["decisions"] and (last := plan["decisions"][-1])["type"] != "froze":
        answer["decision"] = pick(last, "type", "comment") | ({"by": last["by"]["name"]} if "by" in last else {})
        if routine := last.get("routine"):
            answer["routine"] = routine["id"]
        elif fixed := last.get("input"):
            answer["input_fixed_by_approver"] = abridged(fixed)
    if missing := votes_missing(plan):
        answer["needs"] = missing
    return answer | {"next": _next_for_plan(plan)}


def votes_missing(plan: PlanStatus) -> str:
    """Whose votes a waiting plan still needs, in words. Empty where one approval by anyone will do."""
    missing = Quorum(msgspec.convert(plan["votes"]["missing"] if plan["votes"] else [], tuple[Requirement, ...]))
    return "" if missing.after([frozenset()]).is_met else str(missing)


def _next_for_plan(plan: PlanStatus) -> str:
    if plan["has_run"]:
        return "It has had its one run: see get_run. To do more, clone_plan."
    if plan["is_routine"] and plan["state"] == "executable":
        return "It is an approved routine: use_routine, once for each use."
    return {
        "editable": "Use edit_plan for any blocking issue or approver's comment, and then freeze_plan.",
        "reviewable": "A person must decide. Give your user the url, and wait_for_decision.",
        "executable": "It is approved: start_run.",
    }[plan["state"]]


def plan_with_issues(plan: Plan) -> JsonObject:
    """The plan's status and issues, without the document, which its author already has."""
    return with_issues(plan_status(plan) | {"issues": plan["issues"]})


def preview(effects: Effects, offset: int = 0) -> JsonObject:
    """The totals and one page of the rest. The first few look-ups go before the calls, which may fill many pages."""
    lookups = [
        ("lookups", abridged_fields(each, "node", "tool", "args", "status", "value")) for each in effects["lookups"]
    ]
    rows = [
        *(("failures", pick(failure, "node", "code", "message")) for failure in effects["failures"]),
        *lookups[:_FIRST_LOOKUPS],
        *(("calls", _shown_call(call)) for call in effects["calls"]),
        *lookups[_FIRST_LOOKUPS:],
    ]
    answer = paged("rows", rows, offset)
    for section, row in answer.pop("rows"):
        answer.setdefault(section, []).append(row)
    counts = {"call_count": len(effects["calls"])} | ({"reused": len(effects["reused"])} if effects["reused"] else {})
    return pick(effects, "totals", "expected_stop", "cut_short") | counts | answer


def _shown_call(call: ShownCall) -> JsonObject:
    unusual = {key: value for key, value in pick(call, "later", "list_later", "on_failure").items() if value}
    unusual |= ({} if call["certain"] else {"certain": False}) | ({"times": call["times"]} if call["times"] > 1 else {})
    return abridged_fields(call, "node", "item", "tool", "says", "args") | unusual


def abridged_fields(source: Any, *keys: str) -> JsonObject:
    return {key: abridged(value) for key, value in pick(source, *keys).items()}


def items_left(items: Iterable[ItemLeft], size: int = PAGE_BYTES) -> list[JsonObject]:
    return first_page(
        (abridged_fields(item, "node", "index", "status", "item", "args", "error") for item in items), size
    )


def document_or_outline(plan: Plan, offset: int) -> JsonObject:
    document = plan["document"]
    if fits(document):
        return {"document": document}
    targets: dict[str, list[str]] = {}
    for edge in document["edges"]:
        targets.setdefault(edge["from"], []).append(f"{edge['to']}/{edge['handle']}")
    lines = [
        {"id": node_id}
        | (pick(node, "kind", "tool") if isinstance(node, dict) else {})
        | {"to": targets.get(node_id, [])}
        for node_id, node in document["nodes"].items()
    ]
    heading = abridged_fields(document, "title", "goal", "limits", "routine")
    return heading | paged("outline", [abridged_fields(line, *line) for line in lines], offset)


def run_status(run: RunDetail) -> JsonObject:
    answer = pick(
        run, "outcome", "interruption", "steps", "handled_failures", "failed_items", "unattempted_items", "url"
    )
    if waits := sorted(run["waiting"], key=lambda wait: wait["reason"] == "time"):
        answer["waiting"] = {"count": len(waits), "steps": first_page(map(_wait, waits), PAGE_BYTES // 4)}
    for name in ("frontier", "indeterminate", "possible_double_effects"):
        if places := run[name]:
            answer[name] = {"count": len(places), "nodes": [place["node"] for place in places[:_MOST_NODES]]}
    warning = "Tell your user that a call may have had its effect twice. " if run["possible_double_effects"] else ""
    return answer | {"next": warning + _next_for_run(run)}


def _wait(wait: Waiting) -> JsonObject:
    line = pick(wait, "node", "reason", "until") | {"for": WAITS_FOR[wait["reason"]]}
    calls = wait["calls"] or []
    return line | ({"call_count": len(calls), "calls": list(map(abridged, calls[:_MOST_HELD_CALLS]))} if calls else {})


def _next_for_run(run: RunDetail) -> str:
    if any(wait["reason"] != "time" for wait in run["waiting"]):
        return (
            "A person must confirm or decline by `until`, or the step fails; you can't. Give your user the url, and "
            "come back with get_run."
        )
    if run["waiting"]:
        return "It goes on by itself, also after a restart. Come back with get_run once `until` has passed."
    if run["outcome"] == "running":
        return "Follow it with get_run."
    if not run["interruption"] and has_items_left(run):
        return "Some items were NOT done: tell your user which. To do only those, clone_plan and then keep_results."
    if not run["interruption"]:
        return "It is done. Check the steps for failures that the plan handled."
    if run["interruption"]["class"] == "halting":
        return "It can't go on. Use clone_plan, then keep_results so that nothing happens twice, then freeze_plan."
    if run["indeterminate"]:
        return "A call may or may not have happened. An admin must answer for it in the console; do not repeat it."
    return "Once the cause is gone, resume_run."
