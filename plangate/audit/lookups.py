"""Searches the record of look-ups: the calls to ungated tools and models that were made outside any run."""

from django.db.models import Q, QuerySet

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, require
from plangate.audit.search import Search, accounts_named
from plangate.common.jsontext import encode
from plangate.plans.listing import NameFilter
from plangate.runs.models import Lookup


def find_lookups(reader: Account, search: Search, text: str = "") -> QuerySet[Lookup]:
    """The look-ups that match, newest first. `text` is a part of their arguments, a result's hash or a plan's id."""
    require(reader, Action.READ_LOOKUPS)
    found = Lookup.objects.all()
    if search.tool:
        found = found.filter(search.tool_filter.on("tool"))
    if search.person:
        named = accounts_named(NameFilter.typed(search.person))
        found = found.filter(Q(account__in=named) | Q(account__owner__in=named))
    if search.since:
        found = found.filter(at__gte=search.since)
    if search.before:
        found = found.filter(at__lt=search.before)
    if text:
        in_json = encode(text).decode()[1:-1]
        found = found.filter(
            Q(args__icontains=text) | Q(args__icontains=in_json) | Q(result_sha256=text) | Q(plan=text)
        )
    return found.select_related("account", "erased_by").order_by("-pk")
