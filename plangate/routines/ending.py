"""Ends a routine whose approval no longer holds, and cancels its unfinished instances."""

import logging
from contextlib import suppress

from django.db import transaction

from plangate.catalog.core.facts import ModelFacts, ToolFacts
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.plans.core.records import Expired, Record, Unfroze
from plangate.plans.lifecycle import end_void_routines, expire
from plangate.plans.models import Plan
from plangate.plans.selectors import frozen_facts, live_routines
from plangate.runs import control
from plangate.runs.models import IS_OVER, Run

logger = logging.getLogger(__name__)

_tools_at_start: dict[str, ToolFacts] | None = None
"""The tools as this web process found them at start-up. None in its child processes, so they end no routine for one."""


def cancel_instances(plan: Plan, record: Record, **_: object) -> None:
    """Cancels a routine's unfinished instances, in the transaction that ends it.

    That transaction holds the routine's lock, and so does one that makes an instance. So an instance is either
    found here, or refused.
    """
    if not (plan.is_routine and isinstance(record, Unfroze | Expired)):
        return
    by, why = (None, record.why) if isinstance(record, Expired) else (record.by, f"{record.by.name} stopped it")
    for run in Run.objects.filter(plan__routine=plan).exclude(IS_OVER).order_by("pk"):
        try:
            with transaction.atomic():
                control.cancel(run, by, f"Its routine `{plan.pk}` has ended: {why}.")
        except Refusal as refusal:
            # Its log is damaged, so it can't go on either. That must not keep the routine alive.
            logger.warning("%s", refusal.message, extra={"run": run.pk})


def count_votes_again(**_: object) -> None:
    """After any change to an account, ends the routines that it leaves without their votes."""
    transaction.on_commit(end_void_routines, robust=True)


def end_outdated_routines() -> None:
    """For the web process's start, which may bring another policy or other tools.

    Workers leave tools alone, since each may rightly have only some of them, or other versions.
    """
    global _tools_at_start
    _tools_at_start = {name: tool.facts for name in catalog().tool_names(0) if (tool := catalog().tool(name))}
    end_void_routines()
    for routine in live_routines():
        with suppress(Refusal):  # One damaged routine must not stop the start. Its own page says what is wrong.
            end_if_changed(routine, at_start=True)


def end_if_changed(routine: Plan, *, at_start: bool = False) -> str:
    """Ends a live routine if a tool or model is different, and says how. One that is only out of reach ends nothing.

    After the start, only a tool that has changed in this process ends it. Any other difference means that the routine
    was approved through another web process, and this may be the one that is still to be upgraded.
    """
    for facts, difference in catalog().changes(frozen_facts(routine.digest)):
        if _is_offered(facts) and (at_start or _has_changed_here(facts)):
            expire(routine, "start", f"`{facts.name}` has changed")
            return difference
    return ""


def _has_changed_here(facts: ToolFacts | ModelFacts) -> bool:
    tool = catalog().tool(facts.name) if isinstance(facts, ToolFacts) else None  # A model comes from the settings.
    return bool(tool and _tools_at_start is not None and tool.facts != _tools_at_start.get(facts.name))


def _is_offered(facts: ToolFacts | ModelFacts) -> bool:
    if isinstance(facts, ModelFacts):
        return bool(catalog().model(facts.name))
    return bool(catalog().tool(facts.name)) and not catalog().is_out_of_reach(facts.name)
