"""Lays a large plan out when it is frozen, so that its first reader does not wait."""

from threading import Timer

from plangate.plans.core.frozen import Frozen
from plangate.plans.core.records import Froze, Record
from plangate.plans.models import Plan
from plangate.plans.selectors import frozen_at
from plangate.review.core.drawing import figure
from plangate.review.layout import LARGE_FROM, engine

DELAY_SECONDS = 2.0
"""A plan that moves on sooner was not read by a person, and its run should have the processor."""

_pending: dict[str, Timer] = {}


def on_record(plan: Plan, record: Record, **_: object) -> None:
    if timer := _pending.pop(plan.pk, None):
        timer.cancel()
    if isinstance(record, Froze) and len((frozen := frozen_at(record.digest)).document.nodes) >= LARGE_FROM:
        timer = _pending[plan.pk] = Timer(DELAY_SECONDS, _begin, [frozen])
        timer.daemon = True
        timer.start()


def _begin(frozen: Frozen) -> None:
    _pending.pop(frozen.plan, None)
    engine.begin(figure(frozen).shape)
