"""`{% load console %}`: users' text and values, times, icons, and the parts of every page's frame."""

import secrets
import zlib
from collections.abc import Mapping
from datetime import datetime
from typing import Any, cast

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.common.hidden import reveal
from plangate.common.wording import counted
from plangate.console import markup
from plangate.console.submissions import new_ticket
from plangate.console.times import age, full_time
from plangate.console.views import Request
from plangate.notices import outbox
from plangate.notices.receivers import has_receivers
from plangate.plans.core.nodes import CASE
from plangate.plans.models import Plan, PreviewState
from plangate.review.core.prose.node_words import HANDLE_WORDS
from plangate.review.core.prose.phrases import EFFECTS, capitalized, name_list
from plangate.review.core.prose.steps import how_often
from plangate.runs import presence
from plangate.runs.core.frames import Frame
from plangate.runs.core.history import FrameRecord
from plangate.runs.models import Run
from plangate.runs.tasks import queues_for_preview

register = template.Library()

for shown in (markup.text, markup.passage, markup.code, markup.value, markup.phrase, markup.sentence):
    register.filter(shown)
for plainly in (markup.plain, markup.brief, markup.excerpt, markup.difference, markup.variant):
    register.filter(plainly)
for worded in (capitalized, counted, name_list, reveal, how_often):
    register.filter(worded)

_SECTIONS = {
    "/": "Plans",
    "/runs/": "Runs",
    "/routines/": "Routines",
    "/attention/": "Needs a person",
    "/tools/": "Tools",
}


@register.filter
def pairs(mapping: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A mapping's items. In a template, `mapping.items` would give the value of a key named "items"."""
    return list(mapping.items())


@register.filter
def in_words(effect: str) -> str:
    return EFFECTS[effect]


@register.filter
def on_edge(handle: str) -> str:
    """When an edge is followed, such as "if it fails". A draft may have any handle."""
    return HANDLE_WORDS[handle].in_prose.rstrip(",") if handle in HANDLE_WORDS else f"for {handle.removeprefix(CASE)}"


@register.filter
def frame_name(frame: Frame | FrameRecord) -> str:
    """Its step's id, with the index if it is an item of a list: `refund[3]`."""
    return frame.step.id if frame.item is None else f"{frame.step.id}[{frame.item}]"


@register.filter
def when(moment: datetime, pattern: str = "%H:%M") -> SafeString:
    """2 Jan 2027, 15:10 IST. `|when:"%H:%M:%S"` adds the seconds."""
    return format_html('<time class="nowrap" datetime="{}">{}</time>', moment.isoformat(), full_time(moment, pattern))


@register.filter
def ago(moment: datetime) -> SafeString:
    html = '<time class="nowrap" datetime="{}" title="{}">{}</time>'
    return format_html(html, moment.isoformat(), full_time(moment, "%H:%M:%S"), age(moment))


@register.simple_tag
def icon(name: str) -> SafeString:
    """An icon from parts/icons.html."""
    return format_html('<svg class="icon" aria-hidden="true"><use href="#icon-{}"/></svg>', name)


@register.simple_tag
def clone_id(plan: Plan) -> str:
    """A new id for a clone: its family's id with a random suffix."""
    return f"{plan.family[:55]}-{secrets.token_hex(4)}"


@register.simple_tag(takes_context=True)
def erase_button(context: template.RequestContext, plan: Plan) -> str:
    """For an admin, the way to the page that erases or holds the plan's family."""
    if not allows(context["user"], Action.ERASE):
        return ""
    return format_html('<a class="button" href="{}erase/">Erase or hold…</a>', plan.console_path)


@register.inclusion_tag("parts/form_fields.html", takes_context=True)
def form_fields(context: template.RequestContext, action: str, seen: object = "", key: object = "") -> dict[str, Any]:
    """The hidden fields that begin every form. `key` tells apart the forms of one page that have the same action."""
    request, name = cast(Request, context.request), f"{action} {key}".strip()
    return {
        "action": action,
        "seen": seen,
        "name": name,
        "ticket": new_ticket(request.user.pk),
        "was_refused": request.refusal and request.typed.get("form") == name,
    }


@register.inclusion_tag("parts/workers.html")
def worker_banner() -> dict[str, Any]:
    live = presence.reports()
    overdue = presence.clogging_calls(live)
    state = f"overdue-{overdue.total()}" if overdue else "alive" if live else "none"
    return {"state": state, "overdue": overdue.total(), "tools": sorted(overdue)}


@register.inclusion_tag("parts/failed_deliveries.html")
def failed_deliveries(user: Account) -> dict[str, Any]:
    return {"has_failed": allows(user, Action.MANAGE_DELIVERIES) and has_receivers() and outbox.failed().exists()}


@register.inclusion_tag("runs/turn.html")
def run_waiting(run: Run) -> dict[str, Any]:
    # A running run that needs a person is one that no worker can read, and its page says that instead.
    why = presence.why_waiting(run.pk) if run.outcome == "running" and not run.needs_person else ""
    return _turn("run", run.plan_id, why)


@register.inclusion_tag("runs/turn.html")
def preview_waiting(plan: Plan) -> dict[str, Any]:
    is_pending = plan.preview_state == PreviewState.PENDING
    why = presence.why_no_preview(plan.preview_id, queues_for_preview(plan.digest)) if is_pending else ""
    return _turn("preview", plan.pk, why)


def _turn(subject: str, plan_id: str, why: str) -> dict[str, Any]:
    return {"subject": subject, "plan_id": plan_id, "why": why, "state": str(zlib.crc32(why.encode()))}


@register.inclusion_tag("parts/navigation.html", takes_context=True)
def navigation(context: template.RequestContext) -> dict[str, Any]:
    user, path = context["user"], context.request.path
    sections = dict(_SECTIONS)
    if allows(user, Action.SEARCH_CONTENT):
        sections["/search/"] = "Search"
    if allows(user, Action.MANAGE_DELIVERIES) and has_receivers():
        sections["/deliveries/"] = "Deliveries"
    if allows(user, Action.MANAGE_ACCOUNTS):
        sections["/people/"] = "People"
    elif allows(user, Action.READ_ACCOUNT_CHANGES):
        sections["/people/changes/"] = "Account changes"
    current = max(filter(path.startswith, sections), key=len)
    links = [
        {"label": label, "url": url, "current": url == current and not path.startswith("/accounts/")}
        for url, label in sections.items()
    ]
    return {"links": links, "user": user, "csrf_token": context.get("csrf_token")}
