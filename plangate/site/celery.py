"""A Celery worker in a thread of this process. `plangate serve` and `plangate worker` both run one."""

import threading

from celery.worker import state

from plangate.common.environment import environment
from plangate.runs.executor.worker import Worker
from plangate.runs.tasks import app, local_workers

_BROKER_WAIT_SECONDS = 3


class EmbeddedWorker:
    def __init__(self) -> None:
        self._worker = Worker(environment().lease_seconds)

    def start(self) -> None:
        """Returns once it takes work. It does so even while the broker is down, through its sweep."""
        self._worker.start()
        local_workers.append(self._worker)
        app.finalize()
        app.set_default()
        state.should_stop, ready = None, threading.Event()
        controller = app.WorkController(
            pool="solo",  # the task only hands its run to one of the worker's own threads
            ready_callback=lambda _: ready.set(),
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        threading.Thread(target=controller.start, name="plangate-celery", daemon=True).start()
        ready.wait(_BROKER_WAIT_SECONDS)

    def stop(self) -> None:
        """Lets calls finish within the grace period, and hands every run over."""
        state.should_stop = 0  # type: ignore[assignment]  # an exit status
        local_workers.remove(self._worker)
        self._worker.stop(environment().grace_seconds)
