"""Celery's part. A message is only a wake-up that carries a run's id: the sweep makes up for any that is lost."""

import logging

from celery import Celery
from django.db import transaction

from plangate.common import broker_url
from plangate.common.environment import environment
from plangate.runs.executor.worker import Worker

logger = logging.getLogger(__name__)

# The in-process transport ignores its host, but Kombu warns when there is none.
_broker = broker_url.parse(environment().broker_url) if environment().broker_url else broker_url.Broker("localhost")

# Without Celery's Django fix-up, which would close and reopen connections around every task.
app = Celery("plangate", fixups=[], set_as_current=False)
app.conf.update(
    # Not `broker_url`, which Celery would replace with the variable as it was written.
    broker_read_url=_broker.url,
    broker_write_url=_broker.url,
    broker_use_ssl=_broker.tls,
    task_default_queue="plangate",
    task_ignore_result=True,
    task_publish_retry=False,
    task_protocol=1,
    broker_connection_max_retries=None,
    broker_connection_timeout=1,
    broker_transport_options={"max_retries": 0, "socket_connect_timeout": 1, "socket_timeout": 5},
    broker_transport=None if environment().broker_url else "plangate.runs.broker:Transport",
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=0,
)

local_workers: list[Worker] = []


@app.task(name="plangate.drive")
def drive(run_id: int) -> None:
    """Returns at once, so that no call, however long, keeps a message unacknowledged."""
    for worker in local_workers:
        worker.wake(run_id)


def wake_after_commit(run_id: int) -> None:
    def publish() -> None:
        try:
            drive.delay(run_id)
        except Exception as error:
            logger.warning("The broker took no wake-up, so a sweep will find the run: %s", error, extra={"run": run_id})

    # An in-process broker with no worker in this process would only pile messages up.
    if environment().broker_url or local_workers:
        transaction.on_commit(publish)
