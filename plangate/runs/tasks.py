"""The Celery app, its tasks that *drive* (execute) a run and make a *preview* (a plan's dry run), and their pool.

A message only names its work, and a lease (a time-limited claim) in the database decides which worker does it. Each
worker also *sweeps* the database for waiting work, so a lost message does no harm.
"""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from celery import Celery, Task
from celery.concurrency.base import BasePool, apply_target
from celery.worker.request import Request
from django.db import transaction
from kombu.message import Message

from plangate.catalog.core.facts import Facts
from plangate.catalog.registry import catalog
from plangate.common import broker_url
from plangate.common.environment import environment
from plangate.common.offload import in_parent
from plangate.plans.selectors import frozen_facts
from plangate.runs.executor.threads import Threads

if TYPE_CHECKING:
    from plangate.runs.executor.worker import Worker

logger = logging.getLogger(__name__)

DEFAULT_QUEUE = "plangate"
"""The queue of a run whose tools name none."""

_broker = broker_url.parse(environment().broker_url) if environment().broker_url else broker_url.Broker("memory://")

# Without Celery's Django fix-up, which would close and reopen connections around every task.
app = Celery("plangate", fixups=[], set_as_current=False)
app.conf.update(
    # Not `broker_url`, which Celery would override with the unparsed environment variable.
    broker_read_url=_broker.url,
    broker_write_url=_broker.url,
    broker_use_ssl=_broker.tls,
    task_default_queue=DEFAULT_QUEUE,
    task_ignore_result=True,
    task_publish_retry=False,
    task_protocol=1,
    broker_connection_max_retries=None,
    broker_connection_timeout=1,
    broker_transport_options={"max_retries": 0, "socket_connect_timeout": 1, "socket_timeout": 5},
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=0,
)

_skip_broker_until = float("-inf")
"""No task is sent before this monotonic time, so that a hung broker does not delay every request.

A failed send sets it to ten times the send's duration ahead. Until then, workers find new work by their sweeps.
"""

local_workers: list["Worker"] = []
"""This process's worker, as a list that is empty if the process runs none."""


@app.task(name="plangate.drive", bind=True, shared=False)
def drive(task: "Task[[int], None]", run_id: int) -> None:
    """Drives a run until it stops. The message is acknowledged first, so a long run is not delivered again."""
    for worker in getattr(task.request, "workers", local_workers):
        worker.drive(run_id)


@app.task(name="plangate.preview", bind=True, shared=False)
def preview(task: "Task[[str], None]", preview_id: str) -> None:
    """Makes a preview that is pending."""
    for worker in getattr(task.request, "workers", local_workers):
        worker.previewer.make(preview_id)


def queues_for_run(facts: Facts) -> dict[str, str]:
    """The queues that a run with these tools needs, each with a tool or model that names it, if any does."""
    return catalog().queues(facts) or {DEFAULT_QUEUE: ""}


def queues_for_preview(digest: str) -> set[str]:
    """The queues needed to preview the plan with this content hash: those of its *ungated* (approval-free) calls."""
    frozen, offered = frozen_facts(digest), catalog().facts()
    tools = {name: tool for name, tool in frozen.tools.items() if name in offered.ungated}
    models = {name: model for name, model in frozen.models.items() if name in offered.ungated}
    if not (tools or models):  # It has a preview, so something is ungated: a read that this process lacks.
        tools = {name: it for name, it in frozen.tools.items() if it.effect == "read" and name not in offered.tools}
    return set(queues_for_run(Facts(tools, models)))


def preview_after_commit(preview_id: str, digest: str) -> None:
    """Asks a worker to make the preview, once this transaction has committed."""
    transaction.on_commit(lambda: send(preview.name, [preview_id], min(queues_for_preview(digest))), robust=True)


def wake_after_commit(run_id: int, facts: Facts) -> None:
    """Asks a worker to drive the run, once this transaction has committed. `facts` describe its plan's tools."""
    # A worker must serve all of the run's queues, so any one of them reaches it.
    queue = min(queues_for_run(facts))
    transaction.on_commit(lambda: send(drive.name, [run_id], queue))


def local_worker_for(facts: Facts) -> "Worker | None":
    """This process's worker, if a run with these tools can go straight to it. That saves a commit and a log read."""
    workers = () if environment().broker_url else local_workers
    return next((worker for worker in workers if worker.can_take_at_once(facts)), None)


@in_parent  # A child process that answers a request leaves the sending to the server's own process.
def send(name: str, args: list[Any], queue: str = DEFAULT_QUEUE) -> None:
    """Publishes a task. With no broker, it goes straight to this process's worker, if there is one."""
    global _skip_broker_until
    began = time.monotonic()
    try:
        if not environment().broker_url:
            for worker in local_workers:
                worker.pool.run(name, args, worker)
        elif began >= _skip_broker_until:
            app.tasks[name].apply_async(tuple(args), queue=queue)
    except Exception as error:
        _skip_broker_until = began + 10 * (time.monotonic() - began)
        logger.warning("The task %s%s was not sent, so it waits for a sweep: %s", name, args, error)


class Pool(BasePool):
    """Celery's pool, on daemon threads, so that a hung call can't keep the process from ending.

    It queues nothing, since a queue here would be first come, first served. A run that finds the worker at capacity
    ends its task at once and waits in the database, where the sweep chooses fairly between plans' authors.
    """

    # Celery's own thread pool sets these two likewise.
    body_can_be_buffer = True
    signal_safe = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._threads = Threads("plangate-task")

    def on_apply(self, target: Callable[..., object], args: Any, kwargs: Any, **options: Any) -> None:
        def run() -> None:
            app.set_current()
            apply_target(target, args, kwargs, options["callback"], options["accept_callback"])

        with suppress(RuntimeError):  # no thread could be started, so the next sweep tries again
            self._threads.submit(run)

    def run(self, name: str, args: list[Any], worker: "Worker") -> None:
        """Runs a task on `worker` directly, with no broker. Celery still lists it like any other task."""
        headers: dict[str, Any] = {"id": str(uuid.uuid4()), "task": name, "workers": [worker]}
        request = Request(Message(), app=app, hostname=worker.name, headers=headers, body=(args, {}, {}), decoded=True)
        request.execute_using_pool(self)
