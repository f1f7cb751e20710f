"""The part of the review page that says what the plan's family has done, and what this plan would do again."""

from typing import Any

from plangate.accounts.models import Account
from plangate.accounts.permissions import Action
from plangate.catalog.core.facts import Facts
from plangate.console.runs.tables import family_row
from plangate.plans import access
from plangate.plans.core.frozen import Frozen
from plangate.plans.models import Plan, State
from plangate.review.core.calls.tables import tables_of
from plangate.review.core.prose.clones import clone_opening, counts_in_words
from plangate.review.core.repeats import Repeats, visible_calls
from plangate.runs.family import unreadable_to

_MOST_NODES = 100


def clone_context(reader: Account, plan: Plan, frozen: Frozen, repeats: Repeats) -> dict[str, Any]:
    context: dict[str, Any] = {
        "repeats": repeats,
        "warning": clone_opening(frozen, repeats),
        "has_family": bool(plan.parent_id) or plan.clones.exists(),
    }
    if not repeats.family.calls:
        return context
    unreadable = set(unreadable_to(reader, plan))
    effects = [call for call in repeats.family.calls if call.frame.step.has_effect or call.ref in repeats.listed]
    shown = [call for call in effects if call.ref.plan not in unreadable]
    facts = Facts({tool.name: tool for call in shown if (tool := call.frame.step.tool)}, summaries=frozen.summaries)
    may_keep = plan.state == State.EDITABLE and access.may(reader, Action.EDIT, plan)
    to_keep = [each for each in repeats.nodes if may_keep and each.can_keep]
    return context | {
        "counts": counts_in_words(repeats),
        "repeated_tables": tables_of([family_row(call) for call in shown if call.ref in repeats.listed], facts),
        "past_tables": tables_of([family_row(call) for call in shown if call.ref not in repeats.listed], facts),
        "unreadable_calls": len(effects) - len(shown),
        "to_keep": [(each, visible_calls(each.earlier, unreadable).readable[-3:]) for each in to_keep[:_MOST_NODES]],
        "more_to_keep": len(to_keep[_MOST_NODES:]),
        "can_keep_all": any(not each.is_poll for each in to_keep),
    }
