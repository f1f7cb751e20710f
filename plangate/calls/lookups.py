"""Makes a single call to an ungated tool, on a thread of its own, so that a slow tool holds no web thread."""

from concurrent.futures import Future
from functools import cache

from django.db import OperationalError

from plangate.calls.answers import Answer
from plangate.calls.core import standing
from plangate.calls.core.plan import NODE
from plangate.calls.core.standing import Standing
from plangate.calls.placing import PendingLookup
from plangate.catalog.core.facts import Facts
from plangate.common.config import limits
from plangate.common.errors import Refusal, database_is_down
from plangate.common.jsontext import decode, encode
from plangate.plans.core.nodes import Call
from plangate.runs import tasks
from plangate.runs.core.evaluation import Arguments
from plangate.runs.core.program import Step
from plangate.runs.executor.slots import CallSlots
from plangate.runs.executor.threads import Threads
from plangate.runs.lookups import look_up
from plangate.runs.store.pool import StorePool

_STALL_SECONDS = 30
_threads = Threads("single-call")


def start_lookup(wanted: PendingLookup) -> Future[Answer]:
    answer: Future[Answer] = Future()

    def work() -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(_look_up(wanted))
            except OperationalError:
                answer.set_exception(database_is_down())
            except Exception as error:
                answer.set_exception(error)

    _threads.submit(work)
    return answer


def _look_up(wanted: PendingLookup) -> Answer:
    tool = wanted.tool
    step = Step(NODE, Call(kind="call", tool=tool.name), {}, Facts({tool.name: tool}))
    step.is_only_call = True
    slots, stores = tasks.local_workers[0].shared_with_lookups if tasks.local_workers else _own_slots_and_stores()
    try:
        ending = look_up(
            wanted.caller, step, Arguments(encode(wanted.args), frozenset()), slots=slots, stores=stores
        ).attempt
    except TimeoutError:
        message = f"`{tool.name}` has had as many calls as `[limits]` allow for {step.timeout:g} s, so none was made."
        raise Refusal("unavailable", message, "Try again later.") from None
    stands = standing.of_failure(ending.error) if ending.error else Standing("done", result=ending.result)
    return Answer.of(stands._replace(layout=decode(ending.exchange) if ending.exchange else None))


@cache
def _own_slots_and_stores() -> tuple[CallSlots, StorePool]:
    """For a process that has no worker to share them with."""
    return CallSlots(limits().calls, limits().calls_by_tool), StorePool(_STALL_SECONDS)
