"""Finds the plans whose content or history holds a text. It reads the logs themselves, so no index keeps a copy."""

import io
import logging
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from django.db.models import Q, QuerySet

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, require
from plangate.audit.artifacts import artifacts_in, events_in, spilled_in
from plangate.audit.phrase import Phrase
from plangate.common.limits import MIB
from plangate.plans.models import Plan, PlanRecord
from plangate.runs.artifacts.storage import open_masked
from plangate.runs.core.handles import MARKER, Handle
from plangate.runs.core.stops import RunBlocked
from plangate.runs.models import Batch, Lookup, Run

logger = logging.getLogger(__name__)

_PLANS_A_READ = 500
_ROWS_A_READ = 100


class Mention(NamedTuple):
    plan: Plan
    place: str
    excerpt: str


def find_mentions(reader: Account, text: str, plans: QuerySet[Plan], most: int) -> list[Mention]:
    """The first `most` of these plans that hold the text, in their order. It reads no further than it must."""
    require(reader, Action.SEARCH_CONTENT)
    phrase, ids = Phrase(text), iter(list(plans.values_list("pk", flat=True)))
    found: list[Mention] = []
    while len(found) < most and (some := list(islice(ids, _PLANS_A_READ))):
        if places := _search(phrase, some):
            found += [Mention(plan, *places[plan.pk]) for plan in plans.filter(pk__in=places)]
    return found[:most]


def find_mentions_in_lookups(reader: Account, text: str, most: int) -> list[tuple[Lookup, str]]:
    """The newest `most` look-ups whose arguments or files hold the text, each with an excerpt."""
    require(reader, Action.SEARCH_CONTENT)
    return list(islice(_matching_lookups(Phrase(text), Lookup.objects.select_related("account").order_by("-pk")), most))


def _matching_lookups(phrase: Phrase, lookups: QuerySet[Lookup]) -> Iterator[tuple[Lookup, str]]:
    for lookup in lookups.filter(phrase.may_be_in("args") | ~Q(artifacts="")).iterator(_ROWS_A_READ):
        in_files = (phrase.excerpt_of_stream(_text_of(handle)) for handle in lookup.handles if handle.tag == "file")
        if excerpt := phrase.excerpt(lookup.args) or next(filter(None, in_files), None):
            yield lookup, excerpt


def _search(phrase: Phrase, plan_ids: list[str]) -> dict[str, tuple[str, str]]:
    """For each of these plans that holds the phrase, one place where it does, and an excerpt."""
    found: dict[str, tuple[str, str]] = {}
    # A frozen text says nothing that the ops in the log do not.
    records = PlanRecord.objects.filter(phrase.may_be_in("text"), plan__in=plan_ids)
    for plan_id, text in records.values_list("plan", "text").iterator(_ROWS_A_READ):
        if plan_id not in found and (excerpt := phrase.excerpt(text)):
            found[plan_id] = "the plan", excerpt

    for lookup, excerpt in _matching_lookups(phrase, Lookup.objects.filter(plan__in=plan_ids)):
        found.setdefault(str(lookup.plan_id), ("a look-up of its preview", excerpt))

    plan_of = dict(Run.objects.filter(plan__in=plan_ids).exclude(plan__in=found).values_list("pk", "plan"))
    batches = Batch.objects.filter(phrase.may_be_in("text") | Q(text__contains=MARKER), run__in=plan_of)
    for run_id, text in batches.values_list("run", "text").iterator(_ROWS_A_READ):
        if plan_of[run_id] not in found and (place := _search_batch(phrase, text)):
            found[plan_of[run_id]] = place
    return found


def _search_batch(phrase: Phrase, text: str) -> tuple[str, str] | None:
    if excerpt := phrase.excerpt(text):
        return "its run", excerpt
    for event in events_in(text) if MARKER in text else ():
        for handle in artifacts_in(event):
            is_value = handle == spilled_in(event)
            # Files that other resolvers keep would have to be downloaded for every search.
            if (is_value or handle.tag == "file") and (excerpt := phrase.excerpt_of_stream(_text_of(handle))):
                return "a large value of its run" if is_value else "a file of its run", excerpt
    return None


def _text_of(handle: Handle) -> Iterator[str]:
    """With secrets masked, or a search could spell one out."""
    try:
        with io.TextIOWrapper(open_masked(handle), "utf-8", "replace", newline="") as reader:
            yield from iter(partial(reader.read, MIB), "")
    except RunBlocked as unreadable:
        logger.warning("A search passed over an artifact. %s", unreadable.message)
