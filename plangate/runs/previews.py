"""Makes a plan's preview: the list of calls that its run would make, for an approver to read.

A `Walk` is a dry run of the plan. This module makes its *look-ups*: the calls that need no approval (`ungated`).
A `Program` is the compiled plan, and `Frozen` is its fixed text. A slow expression is *offloaded* to a child process.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from django.utils import timezone
from msgspec.structs import replace

from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.plans import quotas
from plangate.plans.core.frozen import Frozen
from plangate.plans.core.preview import MOST_BYTES, MOST_SECONDS, Preview
from plangate.plans.models import Plan
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.core.evaluation import DeferToNextBatch
from plangate.runs.core.events import Error
from plangate.runs.core.family_calls import Family
from plangate.runs.core.heavy import Job
from plangate.runs.core.holds import Safeguards
from plangate.runs.core.preview.stopping import ExpectedStop, expected_stop
from plangate.runs.core.preview.unknowns import LimitReached
from plangate.runs.core.preview.walk import Walk
from plangate.runs.core.program import Program
from plangate.runs.core.scheduler import AttemptResult, Invocation
from plangate.runs.executor.invoking import timed_out
from plangate.runs.executor.pauses import Pauses
from plangate.runs.executor.slots import CallSlots
from plangate.runs.executor.threads import Threads
from plangate.runs.family import family_of
from plangate.runs.journal import program_at
from plangate.runs.lookups import look_up
from plangate.runs.offloading import evaluate_in_child
from plangate.runs.store.pool import StorePool

_SECONDS_WITHOUT_LOOKUPS = 5
"""The time limit for slow expressions in a dry run that calls nothing, since an HTTP request may be waiting for it."""
_LOOKUPS_AT_ONCE = 16
_POLL_SECONDS = 0.05

_threads = Threads("plangate-preview")


def family_to_reuse(plan: Plan, frozen: Frozen) -> Family | None:
    """The calls of the plan's family (an original and its clones), if any of its nodes asks to `reuse` a result."""
    return family_of(plan) if any(node.get("reuse") for node in frozen.document.nodes.values()) else None


def walk_without_lookups(program: Program, ungated: frozenset[str], family: Family | None = None) -> Preview:
    """A preview made without calling anything, so only results that the `family` recorded are known."""
    offload = partial(_evaluate_before, time.monotonic() + _SECONDS_WITHOUT_LOOKUPS)
    walk = Walk(program, ungated, ARTIFACT_STORE, offload, family, may_look_up=False)
    while not walk.is_over:
        walk.state.now = timezone.now()
        walk.decide([])
    return walk.preview()


def rehearse(program: Program, preview: Preview, safeguards: Safeguards) -> ExpectedStop | None:
    """Where a run is sure to stop, going by this preview of it. It calls nothing."""
    offload = partial(_evaluate_before, time.monotonic() + _SECONDS_WITHOUT_LOOKUPS)
    return expected_stop(preview, program, ARTIFACT_STORE, offload, timezone.now(), safeguards)


def make_preview(plan: Plan, stores: StorePool, slots: CallSlots, is_wanted: Callable[[], bool]) -> Preview | None:
    """Dry-runs the plan, and makes its look-ups as the plan's author. Returns None once `is_wanted` turns false.

    `stores` are the worker's pooled database connections, and `slots` limit its concurrent calls.
    """
    program, author, deadline = program_at(plan.digest), plan.author, time.monotonic() + MOST_SECONDS
    offload, most_bytes = partial(_evaluate_before, deadline), min(quotas.bytes_left(author.pk), MOST_BYTES)
    ungated = catalog().facts().ungated
    walk = Walk(program, ungated, ARTIFACT_STORE, offload, family_to_reuse(plan, program.frozen), most_bytes=most_bytes)
    ended: SimpleQueue[AttemptResult | Exception] = SimpleQueue()

    def make_lookup(call: Invocation) -> None:
        try:
            seconds = deadline - time.monotonic()
            found = look_up(
                author, call.step, call.arguments, plan_id=plan.pk, seconds=seconds, slots=slots, stores=stores
            )
            # A read changes nothing, so an unknown outcome counts as a failure.
            ended.put(replace(found.attempt, invocation=call, status="failed" if found.attempt.error else "ok"))
        except TimeoutError:
            if time.monotonic() < deadline:  # The look-up waited for a slot for all of its node's timeout.
                ended.put(timed_out(call))
        except Refusal as refusal:
            ended.put(AttemptResult(call, "failed", error=Error(refusal.code, refusal.message), is_final=True))
        except Exception as error:
            ended.put(error)

    results: list[AttemptResult] = []
    pauses, in_flight = Pauses(), walk.state.in_flight
    while is_wanted():
        walk.state.now = timezone.now()
        if time.monotonic() >= deadline:
            walk.run_out_of_time()
            results = []
        decision = walk.decide(
            results, is_paused=pauses.is_paused, may_call=lambda _: len(in_flight) < _LOOKUPS_AT_ONCE
        )
        if walk.is_over:
            return walk.preview()
        for call in decision.invocations:
            _threads.submit(partial(make_lookup, call))
        results = _take_all(ended, 0 if decision.has_more else _POLL_SECONDS)
    # Wait for the look-ups in flight, so that repeated requests for a preview can't pile them up.
    while len(results) < len(in_flight) and time.monotonic() < deadline:
        results += _take_all(ended, _POLL_SECONDS)
    return None


def _take_all(ended: SimpleQueue[AttemptResult | Exception], seconds: float) -> list[AttemptResult]:
    """Drains the queue, waiting up to `seconds` for the first result. Raises any exception that it finds there."""
    results: list[AttemptResult] = []
    with suppress(Empty):
        while True:
            if isinstance(result := ended.get(timeout=0 if results else seconds), Exception):
                raise result
            results.append(result)
    return results


def _evaluate_before(deadline: float, job: Job) -> bytes:
    """Evaluates a slow expression in a child process, and raises LimitReached if the deadline comes first."""
    with suppress(DeferToNextBatch):
        if time.monotonic() < deadline:
            return evaluate_in_child(job, lambda: time.monotonic() >= deadline)
    raise LimitReached("seconds")
