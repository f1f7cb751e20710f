"""`{% load console %}`: users' text and values, times, icons, and the parts of every page's frame."""

from datetime import datetime
from typing import Any

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.timesince import timesince

from plangate.accounts.models import Role
from plangate.common.hidden import reveal
from plangate.console import markup
from plangate.review.core.phrases import counted

register = template.Library()

for shown in (markup.text, markup.passage, markup.code, markup.value, markup.phrase, markup.sentence, counted, reveal):
    register.filter(shown)

_SECTIONS = {"inbox": "Plans", "runs": "Runs", "attention": "Needs a person", "catalog": "Tools", "people": "People"}


def _named(moment: datetime, pattern: str) -> str:
    local = timezone.localtime(moment)
    zone = f"{local:%Z}"
    return f"{local.day} {local:%b %Y}, {local:{pattern}} {zone if zone.isalpha() else f'UTC{zone}'}"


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


@register.inclusion_tag("parts/navigation.html", takes_context=True)
def navigation(context: template.RequestContext) -> dict[str, Any]:
    user, path = context["user"], context.request.path
    sections = {
        label: reverse(name) for name, label in _SECTIONS.items() if name != "people" or user.has_role(Role.ADMIN)
    }
    current = "/" if path.startswith("/plans/") else f"/{path.split('/')[1]}/".replace("//", "/")
    links = [{"label": label, "url": url, "current": url == current} for label, url in sections.items()]
    return {"links": links, "user": user, "csrf_token": context.get("csrf_token")}
