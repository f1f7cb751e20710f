"""Finds the plans whose content or history holds a text. It reads the logs themselves, so no index keeps a copy."""

import io
import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import NamedTuple

from django.db.models import Q, QuerySet

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action, require
from plangate.audit.artifacts import artifacts_in, events_in, spilled_in
from plangate.audit.phrase import Phrase
from plangate.common.limits import MIB
from plangate.plans.models import Plan, PlanRecord, PreviewText
from plangate.runs.artifacts.storage import open_masked
from plangate.runs.core.handles import MARKER, Handle
from plangate.runs.core.stops import RunBlocked
from plangate.runs.models import Batch, Lookup, Run

logger = logging.getLogger(__name__)

_PLANS_A_READ = 500
_ROWS_PER_READ = 100


class Mention(NamedTuple):
    """A plan that holds the text, where it does so in words, and the text around it."""

    plan: Plan
    place: str
    excerpt: str


def find_mentions(reader: Account, text: str, plans: QuerySet[Plan], most: int) -> list[Mention]:
    """The first `most` of these plans that hold the text, in their order."""
    require(reader, Action.SEARCH_CONTENT)
    phrase = Phrase(text)
    # 1. One pass of the database over each table, which brings back only ids.
    runs = Run.objects.filter(pk__in=_batches(phrase).values("run"))
    candidates = {
        plan_id
        for rows in (_records(phrase), _previews(phrase), _lookups(phrase), runs)
        for plan_id in rows.values_list("plan", flat=True)
    }
    # 2. A closer look at those plans, until there are enough.
    ids = (plan_id for plan_id in plans.values_list("pk", flat=True) if plan_id in candidates)
    found: list[Mention] = []
    while len(found) < most and (some := list(islice(ids, _PLANS_A_READ))):
        places = _places(phrase, some)
        found += [Mention(plan, *places[plan.pk]) for plan in plans.filter(pk__in=places)]
    return found[:most]


def find_mentions_in_lookups(reader: Account, text: str, most: int) -> list[tuple[Lookup, str]]:
    """The newest `most` look-ups whose arguments or files hold the text, each with an excerpt."""
    require(reader, Action.SEARCH_CONTENT)
    phrase = Phrase(text)
    lookups = _lookups(phrase).filter(erased_at=None).select_related("account").order_by("-pk")
    with closing(_search_lookups(phrase, lookups)) as found:
        return list(islice(found, most))


def _records(phrase: Phrase) -> QuerySet[PlanRecord]:
    """A frozen text needs no search: it says nothing that the ops in these records do not."""
    return PlanRecord.objects.filter(phrase.may_be_in("text"))


def _previews(phrase: Phrase) -> QuerySet[PreviewText]:
    return PreviewText.objects.filter(phrase.may_be_in("text"))


def _lookups(phrase: Phrase) -> QuerySet[Lookup]:
    return Lookup.objects.filter(phrase.may_be_in("args") | ~Q(artifacts=""))


def _batches(phrase: Phrase) -> QuerySet[Batch]:
    return Batch.objects.filter(phrase.may_be_in("text") | Q(text__contains=MARKER))


def _places(phrase: Phrase, plan_ids: list[str]) -> dict[str, tuple[str, str]]:
    """For each of these plans that holds the phrase, one place where it does, and an excerpt."""
    found: dict[str, tuple[str, str]] = {}
    for plan_id, text in (
        _records(phrase).filter(plan__in=plan_ids).values_list("plan", "text").iterator(_ROWS_PER_READ)
    ):
        if plan_id not in found and (excerpt := phrase.excerpt_of_json(text)):
            found[plan_id] = "the plan", excerpt
    for plan_id, text in _previews(phrase).filter(plan__in=plan_ids).values_list("plan", "text").iterator(1):
        if plan_id not in found and (excerpt := phrase.excerpt_of_json(text)):
            found[plan_id] = "its preview", excerpt
    for lookup, excerpt in _search_lookups(phrase, _lookups(phrase).filter(plan__in=plan_ids)):
        found.setdefault(str(lookup.plan_id), ("a look-up of its preview", excerpt))
    batches = _batches(phrase).filter(run__plan__in=set(plan_ids) - found.keys())
    for plan_id, text in batches.values_list("run__plan", "text").iterator(_ROWS_PER_READ):
        if plan_id not in found and (place := _search_batch(phrase, text)):
            found[plan_id] = place
    return found


def _search_lookups(phrase: Phrase, lookups: QuerySet[Lookup]) -> Generator[tuple[Lookup, str], None, None]:
    for lookup in lookups.iterator(_ROWS_PER_READ):
        in_files = (phrase.excerpt_of_stream(_text_of(handle)) for handle in lookup.handles if handle.tag == "file")
        if excerpt := phrase.excerpt_of_json(lookup.args) or next(filter(None, in_files), None):
            yield lookup, excerpt


def _search_batch(phrase: Phrase, text: str) -> tuple[str, str] | None:
    if excerpt := phrase.excerpt_of_json(text):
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
