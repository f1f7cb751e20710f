"""Runs a worker inside this process, with Celery's consumer on a thread if there is a broker."""

import threading
from collections.abc import Collection

from celery.worker import state

from plangate.catalog.registry import catalog
from plangate.common.environment import environment
from plangate.common.limits import DEFAULT_CONCURRENCY
from plangate.notices import delivering  # noqa: F401  # which registers its task
from plangate.runs.executor.worker import Worker
from plangate.runs.tasks import DEFAULT_QUEUE, Pool, app, local_workers

_BROKER_WAIT_SECONDS = 3


class EmbeddedWorker:
    def __init__(self, concurrency: int = DEFAULT_CONCURRENCY, queues: Collection[str] | None = None) -> None:
        """With no `queues`, it serves all of them."""
        self._worker = Worker(environment().lease_seconds, concurrency, queues)
        self._concurrency, self._queues = concurrency, queues

    def start(self) -> None:
        """Returns once it takes work. It does so even while the broker is down, through its sweep."""
        self._worker.start()
        local_workers.append(self._worker)
        if not environment().broker_url:
            return
        app.finalize()
        app.set_default()
        state.should_stop, ready = None, threading.Event()
        controller = app.WorkController(
            hostname=self._worker.name,
            pool_cls=Pool,
            concurrency=self._concurrency,
            queues=sorted(self._queues or {DEFAULT_QUEUE, *catalog().queues(catalog().facts())}),
            ready_callback=lambda _: ready.set(),
            without_gossip=True,
            without_mingle=True,
        )
        threading.Thread(target=controller.start, name="plangate-celery", daemon=True).start()
        ready.wait(_BROKER_WAIT_SECONDS)

    def stop(self) -> None:
        """Lets calls finish within the grace period, and hands every run over. `celery inspect` answers meanwhile."""
        local_workers.remove(self._worker)
        self._worker.stop(environment().grace_seconds)
        state.should_stop = 0  # type: ignore[assignment]  # an exit status
