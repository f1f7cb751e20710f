"""Shortens the API's responses to fit a model's context. What is left out is counted, and can be fetched."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from plangate.agents.responses import Plan, PlanStatus, RunDetail, Tool
from plangate.common import jsontext
from plangate.common.jsontext import Json, JsonObject

Item = TypeVar("Item")

PAGE_BYTES = 16_000
_VALUE_BYTES = 2_000
_MOST_NODES = 20


def fits(value: Json, size: int = PAGE_BYTES) -> bool:
    return len(jsontext.encode(value)) <= size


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
        if fixed := last.get("input"):
            answer["input_fixed_by_approver"] = abridged(fixed)
    return answer | {"next": _next_for_plan(plan)}


def _next_for_plan(plan: PlanStatus) -> str:
    if plan["has_run"]:
        return "It has had its one run: see get_run. To do more, clone_plan."
    return {
        "editable": "Use edit_plan for any blocking issue or approver's comment, and then freeze_plan.",
        "reviewable": "A person must decide. Give your user the url, and wait_for_decision.",
        "executable": "It is approved: start_run.",
    }[plan["state"]]


def plan_with_issues(plan: Plan) -> JsonObject:
    """The plan's status and issues, without the document, which its author already has."""
    return with_issues(plan_status(plan) | {"issues": plan["issues"]})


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
    heading = {key: abridged(document[key]) for key in ("title", "goal", "limits", "routine") if key in document}
    return heading | paged("outline", [{key: abridged(part) for key, part in line.items()} for line in lines], offset)


def run_status(run: RunDetail) -> JsonObject:
    answer = pick(run, "outcome", "interruption", "steps", "handled_failures")
    for name in ("frontier", "indeterminate", "possible_double_effects"):
        if places := run[name]:
            answer[name] = {"count": len(places), "nodes": [place["node"] for place in places[:_MOST_NODES]]}
    warning = "Tell your user that a call may have had its effect twice. " if run["possible_double_effects"] else ""
    return answer | {"next": warning + _next_for_run(run)}


def _next_for_run(run: RunDetail) -> str:
    if run["outcome"] == "running":
        return "Follow it with get_run."
    if not run["interruption"]:
        return "It is done. Check the steps for failures that the plan handled."
    if run["interruption"]["class"] == "halting":
        return "It can't go on. Use clone_plan, take out what has already happened, and have the clone approved."
    if run["indeterminate"]:
        return "A call may or may not have happened. An admin must answer for it in the console; do not repeat it."
    return "Once the cause is gone, resume_run."
