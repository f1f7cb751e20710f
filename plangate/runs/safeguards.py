"""Loads a run's *safeguards*: what each call is checked against, to decide whether a person must confirm it first.

They are the operator's *policy* (rules about tools), the *preview* (the dry run that the approver saw), and the calls
already made by the plan's *family* (an original plan and all its clones).
"""

from datetime import timedelta
from functools import partial

from plangate.plans.models import Plan
from plangate.plans.policy import policy
from plangate.plans.previews import preview_at
from plangate.plans.selectors import approval_of, frozen_at
from plangate.plans.totals import totals_of
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.events import CallRef
from plangate.runs.core.family_calls import Family, calls_of
from plangate.runs.core.history import History
from plangate.runs.core.holds import Safeguards
from plangate.runs.core.state import RunState
from plangate.runs.journal import Journal
from plangate.runs.models import Run
from plangate.runs.store.contract import RunStore
from plangate.runs.store.pool import StorePool


def safeguards_of(state: RunState, stores: StorePool) -> Safeguards:
    """The run's safeguards. Most runs need no database read for them."""
    family = stores.with_store(partial(_load_family_calls, state, stores)) if state.started.relatives else None
    preview = stores.with_orm(partial(preview_at, state.started.preview)) if state.started.preview else None
    return Safeguards(
        family, _tools_to_confirm(state, stores), preview=preview, time_to_answer=_time_to_answer(state, stores)
    )


def _tools_to_confirm(state: RunState, stores: StorePool) -> frozenset[str]:
    """The names of the tools whose every call needs a person's confirmation, by the policy."""
    frozen = state.program.frozen  # the approved plan
    # A rule may apply only `above` a total, such as of dollars refunded. With no totals given, every such rule applies.
    candidates = policy().confirmed_tools(frozen.tools.values(), {})
    if not (candidates and any(rule.confirm and rule.above is not None for rule in policy().rules)):
        return candidates
    totals = stores.with_orm(lambda: totals_of(Plan.objects.get(pk=frozen.plan)))
    return policy().confirmed_tools(frozen.tools.values(), totals)


def _time_to_answer(state: RunState, stores: StorePool) -> timedelta:
    """How long a call waits for a person: as long as an approval lasts.

    A plan made from a *routine*, a template approved once for many runs, takes the routine's lifetime instead.
    """
    if state.aborts or not (routine := state.program.frozen.routine):  # An aborted run's routine may be erased.
        return policy().approval_lifetime
    limits = stores.with_orm(partial(frozen_at, routine.digest)).document.routine
    assert limits
    return limits.lifetime


def _load_family_calls(state: RunState, stores: StorePool, store: RunStore) -> Family:
    started = state.started
    with store.as_default_connection():
        approval = approval_of(Plan.objects.get(pk=state.program.frozen.plan))
        runs = Run.objects.filter(plan__in=started.relatives).order_by("pk").values_list("pk", flat=True)
        journals = [Journal(run_id, History).catch_up(store) for run_id in runs]
        family = Family(
            (call for journal in journals for call in calls_of(journal.state, ARTIFACT_STORE)),
            started.unreadable_relatives,
            [CallRef(plan, frame) for plan, frames in approval.acknowledged.items() for frame in frames],
        )
    for journal in journals:
        journal.read_values_through(stores.retry_on_db_error)
    return family
