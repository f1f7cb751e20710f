"""Caches each draft as its edits leave it (their *fold*). An entry has the log's last hash, so none is used stale."""

from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from plangate.common.caches import on_erasure
from plangate.common.limits import MIB
from plangate.common.weighted_cache import text_weight
from plangate.plans.core.fold import Folded, fold
from plangate.plans.core.ops import LoggedOp
from plangate.plans.core.records import ops_of, read_record
from plangate.plans.models import Plan
from plangate.plans.selectors import log_of

_CAPACITY = 12 * MIB


class Draft(NamedTuple):
    """A cached fold. Callers share it, and must not change it."""

    head: str
    folded: Folded
    characters: int
    """The total length of the edits in the log."""


_drafts: LRUCache[str, Draft] = LRUCache(_CAPACITY, lambda draft: text_weight(draft.characters, _CAPACITY // 2))
_lock = Lock()


def draft_of(plan: Plan) -> Draft:
    with _lock:
        draft = _drafts.get(plan.pk)
    if draft is None or draft.head != plan.head:
        edits = _edits(plan)
        draft = keep(plan, fold(ops_of(map(read_record, edits))), sum(map(len, edits)))
    return draft


def keep(plan: Plan, folded: Folded, characters: int) -> Draft:
    """Caches `folded`, which must be the fold of the log that ends at the plan's `head`."""
    with _lock:
        draft = _drafts[plan.pk] = Draft(plan.head, folded, characters)
    return draft


def forget(plan: Plan) -> None:
    with _lock:
        _drafts.pop(plan.pk, None)


@on_erasure
def _forget_all() -> None:
    with _lock:
        _drafts.clear()


def logged_ops(plan: Plan) -> list[LoggedOp]:
    return ops_of(map(read_record, _edits(plan)))


def _edits(plan: Plan) -> list[str]:
    return list(log_of(plan).filter(type="edited").values_list("text", flat=True))
