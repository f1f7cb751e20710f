"""`{% load console %}`: users' text and values, times, icons, and the parts of every page's frame."""

import secrets
from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.timesince import timesince

from plangate.accounts.models import Role
from plangate.common.hidden import reveal
from plangate.console import markup
from plangate.plans.models import Plan
from plangate.review.core.phrases import EFFECTS, capitalised, counted
from plangate.review.core.steps import times
from plangate.runs.presence import workers_alive

register = template.Library()

for shown in (markup.text, markup.passage, markup.code, markup.value, markup.phrase, markup.sentence):
    register.filter(shown)
for worded in (capitalised, counted, reveal, times):
    register.filter(worded)

_SECTIONS = {"/": "Plans", "/runs/": "Runs", "/attention/": "Needs a person", "/tools/": "Tools", "/people/": "People"}


def _named(moment: datetime, pattern: str) -> str:
    local = timezone.localtime(moment)
    zone = f"{local:%Z}"
    return f"{local.day} {local:%b %Y}, {local:{pattern}} {zone if zone.isalpha() else f'UTC{zone}'}"


@register.filter
def in_words(effect: str) -> str:
    return EFFECTS[effect]


@register.filter
def when(moment: datetime, pattern: str = "%H:%M") -> SafeString:
    """2 Jan 2027, 15:10 IST. `|when:"%H:%M:%S"` adds the seconds."""
    return format_html('<time class="nowrap" datetime="{}">{}</time>', moment.isoformat(), _named(moment, pattern))


@register.filter
def age(moment: datetime) -> str:
    span = timesince(moment, timezone.now(), depth=1)
    return "just now" if span.startswith("0") else f"{span} ago"


@register.filter
def ago(moment: datetime) -> SafeString:
    html = '<time class="nowrap" datetime="{}" title="{}">{}</time>'
    return format_html(html, moment.isoformat(), _named(moment, "%H:%M:%S"), age(moment))


@register.simple_tag
def icon(name: str) -> SafeString:
    """One of those in parts/icons.html."""
    return format_html('<svg class="icon" aria-hidden="true"><use href="#icon-{}"/></svg>', name)


@register.simple_tag
def clone_id(plan: Plan) -> str:
    """An id that shows the family, and that no other form has."""
    return f"{plan.family[:55]}-{secrets.token_hex(4)}"


@register.inclusion_tag("parts/workers.html")
def worker_banner() -> dict[str, Any]:
    return {"alive": workers_alive()}


@register.inclusion_tag("parts/navigation.html", takes_context=True)
def navigation(context: template.RequestContext) -> dict[str, Any]:
    user, path = context["user"], context.request.path
    current = max(filter(path.startswith, _SECTIONS), key=len)
    links = [
        {"label": label, "url": url, "current": url == current and not path.startswith("/accounts/")}
        for url, label in _SECTIONS.items()
        if url != "/people/" or user.has_role(Role.ADMIN)
    ]
    return {"links": links, "user": user, "csrf_token": context.get("csrf_token")}
