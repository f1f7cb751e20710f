"""A tombstone's page, which every address of an erased plan shows, and what the console itself kept of the plan."""

from collections.abc import Collection
from typing import Any, cast

import msgspec
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.utils.http import content_disposition_header

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, allows
from plangate.audit.erasure import cleanup
from plangate.audit.evidence.tombstone import Tombstone
from plangate.common.errors import Refusal
from plangate.console.submissions import forget_unsent
from plangate.console.views import Request, file_page
from plangate.plans import access

_MOST_LISTED = 50


def tombstone_page(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    tombstone, reader = msgspec.convert(refusal.details["tombstone"], Tombstone), cast(Account, request.user)
    relatives = access.visible_or_erased(reader).filter(family=tombstone.family).exclude(pk=tombstone.plan)
    context = {
        "tombstone": tombstone,
        "relatives": relatives.order_by("created_at").values_list("pk", flat=True),
        **(pending_steps(tombstone.family) if allows(reader, Action.ERASE) else {}),
    }
    response = render(request, "erasure/tombstone.html", context, status=refusal.status)
    response["HX-Refresh"] = "true"  # a page that is still open must stop showing the plan
    add_never_cache_headers(response)
    return response


def pending_steps(subject: str) -> dict[str, object]:
    """The context of erasure/pending.html. It is only for admins, since a locator may be content."""
    pending = cleanup.pending_for(subject)
    return {"pending": pending.order_by("tag", "pk")[:_MOST_LISTED], "pending_count": pending.count()}


@file_page
def download(request: Request, plan_id: str) -> HttpResponse:
    plan = access.readable_or_erased(request.user, plan_id)
    if not plan.is_erased:
        raise Refusal("not_found", f"`{plan.pk}` has no tombstone, since it was not erased.", "Open the plan itself.")
    disposition = content_disposition_header(True, f"{plan.pk}.tombstone.json") or ""
    return HttpResponse(plan.tombstone.text, "application/json", headers={"Content-Disposition": disposition})


def forget_copies(plan_ids: Collection[str], **_: Any) -> None:
    """Removes from the database the forms and the messages that may quote these erased plans."""
    forget_unsent(set(plan_ids))
    now = timezone.now().replace(microsecond=0)
    with connection.cursor() as cursor:
        # The cache keeps an expired entry until it is full. One that is still alive for a double click is encrypted.
        cursor.execute("DELETE FROM plangate_cache WHERE expires < %s", [connection.ops.adapt_datetimefield_value(now)])
    # A message that is too long for its cookie waits in the session, and does not say which plan it is about.
    store = SessionStore()
    for key, stored in Session.objects.values_list("pk", "session_data"):
        if (session := store.decode(stored)).pop("_messages", None):
            Session.objects.filter(pk=key, session_data=stored).update(session_data=store.encode(session))
