"""Checks the steps that wait: each `wait` node, and each call that polls."""

from collections.abc import Iterator
from datetime import datetime

from plangate.common.wording import quoted
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.analysis.parsing import read_node
from plangate.plans.core.checks.tools import known_calls
from plangate.plans.core.document import Document
from plangate.plans.core.issues import Issue, blocking
from plangate.plans.core.nodes import LONGEST_WAIT, MOST_POLLS, Wait, class_of

_EXAMPLE = "`2031-05-04T09:00:00+02:00`"


def unusable_waits(plan: Analysis) -> Iterator[Issue]:
    for name, node in plan.nodes.items():
        if isinstance(node, Wait) and name not in plan.parsed.field_errors and (found := _problem(node)):
            problem, fix = found
            issue = blocking("invalid_node", f"The wait {quoted(name)} {problem}.", fix, name)
            yield issue if node.until is None else issue.at("until")


def _problem(wait: Wait) -> tuple[str, str] | None:
    """What keeps the wait from having one end, and the fix."""
    if wait.until is None:
        fix = f"Add `seconds`, or `until` with a time such as {_EXAMPLE}."
        return ("does not say how long it lasts", fix) if wait.seconds is None else None
    if wait.seconds is not None:
        return "has both `seconds` and `until`", "Remove one of them."
    try:
        has_zone = wait.time.tzinfo is not None
    except ValueError:
        fix = f"Write a date, a time and a zone, such as {_EXAMPLE}. It can't be an expression."
        return f"lasts until {quoted(wait.until)}, which is not a time", fix
    fix = f"End the time with `Z` for UTC, or with its offset from UTC, as in {_EXAMPLE}."
    return None if has_zone else (f"lasts until {quoted(wait.until)}, which has no time zone", fix)


def distant_waits(document: Document, now: datetime) -> Iterator[Issue]:
    """Finds waits until a time that is too far off. It is the only check whose answer changes as time passes."""
    for name, definition in document.nodes.items():
        wait = read_node(definition)[0] if class_of(definition) is Wait else None
        if isinstance(wait, Wait) and wait.until and not _problem(wait) and wait.time > now + LONGEST_WAIT:
            message = f"The wait {quoted(name)} lasts until {quoted(wait.until)}, which is too far off."
            fix = f"Name a time within {LONGEST_WAIT.days} days, or freeze the plan nearer to that date."
            yield blocking("invalid_node", message, fix, name).at("until")


def unusable_polls(plan: Analysis) -> Iterator[Issue]:
    for name, call, tool in known_calls(plan):
        if not call.poll:
            continue
        if tool.has_effect:
            message = f"{quoted(name)} polls the {tool.effect} tool {quoted(tool.name)}, which would repeat its effect."
            fix = "Remove `poll` here, and follow this call with one that polls a `read` tool for the outcome."
            yield blocking("invalid_node", message, fix, name).at("poll")
        elif call.poll.every < (shortest := call.poll.max_seconds / MOST_POLLS):
            message = f"{quoted(name)} could poll more than {MOST_POLLS:,} times, and each answer is kept."
            fix = f"Raise `poll.every` to {shortest} or more, or lower `poll.max_seconds`."
            yield blocking("invalid_node", message, fix, name).at("poll", "every")
