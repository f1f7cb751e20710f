"""The webhooks and notices that their receivers have not taken."""

from django.http import HttpResponse
from django.shortcuts import render

from plangate.common.wording import counted
from plangate.console.submissions import Done, number_in, page_with_forms
from plangate.console.views import Request, slice_of
from plangate.notices import outbox


def _show(request: Request) -> HttpResponse:
    backlogs = outbox.backlogs(request.user)
    found = slice_of(request, outbox.in_trouble().order_by("-pk"))
    by_key = {backlog.key: backlog for backlog in backlogs}
    rows = [(delivery, by_key[delivery.receiver]) for delivery in found.rows if delivery.receiver in by_key]
    return render(request, "deliveries.html", {"backlogs": backlogs, "found": found, "rows": rows})


def _send_again(request: Request) -> Done:
    count = outbox.send_again(request.user, request.typed.get("receiver", ""))
    return Done(f"Sending {counted(count, 'message')} again." if count else "Nothing was left to send again.")


def _discard(request: Request) -> Done:
    count = outbox.discard(request.user, request.typed.get("receiver", ""), number_in(request.typed, "seen"))
    return Done(f"Discarded {counted(count, 'message')}." if count else "Nothing was left to discard.")


deliveries = page_with_forms(_show, {"send_again": _send_again, "discard": _discard})
